"""A video classifier to train as the class that it is, with a head for other phases or clips of another shape."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from huggingface_hub.errors import StrictDataclassError
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig, PreTrainedModel

from .. import progress
from ..errors import InputError, listed, setting_name
from ..labels.names import name_key
from ..model import SurgformerVideoProcessor
from ..model.layers import resize_positions
from ..model.video_classifiers import check_clip_length, clip_length, length_field, phase_names, size_field
from ..storage.files import digest
from ..storage.ledger import checksum
from .model_files import find_file, is_cache_only, require_model, stated_normalization
from .named_models import code_digest, load_named_model, load_processor


class KeptModel(NamedTuple):
    model: PreTrainedModel
    has_trained_head: bool
    identity: str
    """Of the weights and the code that it started from."""


def load_kept_model(name: str, phases: Sequence[str], trust_remote_code: bool = False, **settings: Any) -> KeptModel:
    """Load a model for these phases. `settings` are named as in `SurgformerConfig`.

    A head for other phases starts afresh, and so does what a pretrained backbone lacks above its blocks. Any other
    weight that does not fit is an error.
    """
    require_model(name)
    source, missing = load_named_model(name, trust_remote_code)
    if source.config.model_type == "surgformer_memory":
        raise InputError("is a memory model, which is not trained on clips", name)
    is_whole = not missing and list(map(name_key, phase_names(source.config))) == list(map(name_key, phases))
    model = type(source)._from_config(_changed_config(source.config, phases, is_whole, settings))
    expected = model.state_dict()

    def is_above_backbone(key: str) -> bool:
        return not key.startswith(f"{model.base_model_prefix}.")

    def is_fresh(key: str, weight: Tensor) -> bool:
        is_for_other_phases = key.startswith("classifier.") or weight.shape != expected[key].shape
        return key in missing or (not is_whole and is_above_backbone(key) and is_for_other_phases)

    stored = source.state_dict()
    weights = {
        key: _resized(key, weight, expected[key], model.config)
        for key, weight in stored.items()
        if key in expected and not is_fresh(key, weight)
    }
    misfits = {key for key, weight in weights.items() if weight.shape != expected[key].shape}
    misfits |= stored.keys() ^ expected.keys()
    if lacking := sorted(key for key in missing if not is_above_backbone(key)):
        raise InputError(f"lacks the weights {listed(lacking, most=4)}", name)
    if misfits:
        changed = [key for key, value in settings.items() if getattr(source.config, key, value) != value]
        cause = f"its weights {listed(sorted(misfits), most=2)} do not fit another {', '.join(changed) or 'shape'}"
        raise InputError(cause, name)
    model.load_state_dict(weights, strict=False)
    return KeptModel(model.eval(), is_whole, digest(_weight_checksums(name), code_digest(model)))


def kept_processor(name: str, config: PreTrainedConfig, trust_remote_code: bool = False) -> SurgformerVideoProcessor:
    """The checkpoint's processor, for clips of this config's shape; or a new one with the model's normalisation."""
    shaped = SurgformerVideoProcessor.for_config(config)
    if saved := load_processor(name, trust_remote_code, local_files_only=is_cache_only(name)):
        return saved.with_settings(num_frames=shaped.num_frames, size=dict(shaped.size))
    if not (normalization := stated_normalization(name)):
        progress.note(f"{name}: states no normalisation, so the model is trained and run with ImageNet's normalisation")
    return shaped.with_settings(**normalization)


def _changed_config(
    source: PreTrainedConfig, phases: Sequence[str], keeps_head: bool, settings: dict[str, Any]
) -> PreTrainedConfig:
    config = copy.deepcopy(source)
    spelt = {"num_frames": length_field(config), "image_size": size_field(config)}
    for name, value in settings.items():
        if name == "attn_implementation":
            config._attn_implementation = value
        elif hasattr(config, field := spelt.get(name, name)):
            _set_field(config, field, value)
        else:
            progress.note(f"{setting_name(name)} has no effect on a {config.model_type} model")
    config.id2label = dict(enumerate(phases))
    config.label2id = {phase: index for index, phase in enumerate(phases)}
    config.problem_type, config.name_or_path = None, ""
    if not keeps_head:
        config.smoothing = None
    if hasattr(config, "num_time_embeddings"):
        config.num_time_embeddings = config.num_frames
    check_clip_length(config, clip_length(config))
    return config


def _set_field(config: PreTrainedConfig, name: str, value: Any) -> None:
    try:
        setattr(config, name, value)
    except StrictDataclassError as error:
        raise InputError(f"{setting_name(name)} cannot be {value} for a {config.model_type} model") from error


def _resized(key: str, weight: Tensor, expected: Tensor, config: PreTrainedConfig) -> Tensor:
    """Embeddings that are learnt for time and space apart can be stretched to another clip."""
    if weight.shape == expected.shape or config.model_type not in ("surgformer", "timesformer"):
        return weight
    if key.endswith(".time_embeddings"):
        return F.interpolate(weight.mT, size=expected.shape[1], mode="nearest").mT
    if key.endswith(".position_embeddings"):
        side = config.image_size // config.patch_size
        return resize_positions(weight, (side, side))
    return weight


def _weight_checksums(name: str) -> list[str | None]:
    config = find_file(name, "config.json")
    assert config is not None  # The model has just been loaded, so its files are all in this folder.
    files = (path for pattern in ("model*.safetensors", "pytorch_model*.bin") for path in config.parent.glob(pattern))
    return [checksum(path) for path in sorted(files)]
