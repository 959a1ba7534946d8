"""Any backbone, or one of our checkpoints, as the encoder of a memory model whose head is yet to be trained."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub.errors import HTTPError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel, ViTConfig
from transformers.utils import logging

from .. import progress
from ..errors import InputError, setting_name
from ..model import (
    SurgformerConfig,
    SurgformerMemoryConfig,
    SurgformerMemoryForVideoClassification,
    SurgformerMemoryVideoProcessor,
    SurgformerVideoProcessor,
)
from ..model.modeling_surgformer_memory import encode_clips, without_pooler
from ..model.video_classifiers import clip_length, is_video_model, picture_size
from .model_files import is_cache_only, require_model, stated_normalization
from .remote_code import has_clip_processor, has_custom_code

# DINOv2's weights are for 518×518, which is six times the work.
_USUAL_SIZE = 224
_VIT_SETTINGS = (
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "layer_norm_eps"),
    *("image_size", "patch_size", "num_channels", "qkv_bias"),
)


class Encoder(NamedTuple):
    network: PreTrainedModel
    processor: SurgformerMemoryVideoProcessor
    feature_size: int

    def build_model(self, phases: Sequence[str], **settings: Any) -> SurgformerMemoryForVideoClassification:
        config = SurgformerMemoryConfig(
            encoder_config=copy.deepcopy(self.network.config),  # Nesting a config resets its choice of attention.
            feature_size=self.feature_size,
            id2label=dict(enumerate(phases)),
            **settings,
        )
        return SurgformerMemoryForVideoClassification(config, self.network).eval()


def load_encoder(
    name: str,
    image_size: int | None = None,
    frame_interval: int | None = None,
    crop_margin: bool | None = None,
    usual_crop_margin: bool = False,
    *,
    architecture: str | None = None,
    image_mean: Sequence[float] | None = None,
    image_std: Sequence[float] | None = None,
) -> Encoder:
    """What is None comes from the checkpoint. `usual_crop_margin` holds for a backbone, which has no say in that.

    Args:
        name: A folder, a repo on the Hub, or a file of weights. A file needs all three of the following.
        architecture: timm's name for what those weights fit.
        image_mean, image_std: The normalisation that the weights were made for, for red, green and blue, from 0 to 1.
    """
    require_model(name)
    normalization = _given_normalization(image_mean, image_std)
    try:
        if Path(name).is_file():
            network, processing = _from_weight_file(Path(name), architecture, image_size, normalization)
        elif architecture:
            raise InputError(f"states its own architecture; {setting_name('architecture')} is for a file", name)
        else:
            network, processing = _from_checkpoint(name, normalization)
    except ImportError as error:
        raise InputError("is a timm model; install timm with `pip install timm`", name) from error
    network.config.name_or_path = ""  # It would be saved with the model, and may be a local path.

    size = image_size and {"height": image_size, "width": image_size}
    chosen = {"size": size, "frame_interval": frame_interval, "do_crop_margin": crop_margin}
    settings = {"do_crop_margin": usual_crop_margin} | processing | normalization
    processor = SurgformerMemoryVideoProcessor(**settings).with_settings(**chosen)
    return Encoder(network, processor, _feature_size(name, network, processor))


def _given_normalization(mean: Sequence[float] | None, std: Sequence[float] | None) -> dict[str, list[float]]:
    if mean is None and std is None:
        return {}
    given = {"image_mean": list(mean or ()), "image_std": list(std or ())}
    for name, values in given.items():
        if len(values) != 3 or not all(0 <= value <= 1 for value in values) or (name == "image_std" and 0 in values):
            raise InputError(f"{setting_name(name)} must be three numbers from 0 to 1, for red, green and blue")
    return given


def _from_weight_file(
    path: Path, architecture: str | None, image_size: int | None, normalization: dict[str, list[float]]
) -> tuple[PreTrainedModel, dict[str, Any]]:
    if not (architecture and normalization):
        flag, mean, std = map(setting_name, ("architecture", "image_mean", "image_std"))
        raise InputError(
            f"is a bare file of weights, so it needs timm's name for its {flag}, such as vit_base_patch16_224, and the "
            f"{mean} and {std} that its authors give (ImageNet's are 0.485 0.456 0.406 and 0.229 0.224 0.225)",
            path,
        )
    from .timm_weights import load_timm_weights  # timm is optional.

    network = load_timm_weights(path, architecture, image_size)
    return network, {"size": _picture_size(network.config)}


def _from_checkpoint(name: str, normalization: dict[str, list[float]]) -> tuple[PreTrainedModel, dict[str, Any]]:
    where = {"local_files_only": is_cache_only(name)}
    try:
        if has_custom_code(name):
            raise InputError("has a class of its own, which a memory model cannot hold as its encoder", name)
        config = _image_config(AutoConfig.from_pretrained(name, trust_remote_code=False, **where))
        is_ours = isinstance(config, SurgformerConfig | SurgformerMemoryConfig)
        network = _load_network(name, config, is_ours, **where)
        if is_ours or has_clip_processor(name):
            return network, _our_processing(SurgformerVideoProcessor.from_pretrained(name, **where))
        stated = normalization or stated_normalization(name)
    except InputError:
        raise
    except (OSError, HTTPError, SafetensorError, ValueError) as error:
        raise InputError(
            f"cannot be fetched or read as an encoder ({str(error).splitlines()[0]}). Without a network, run "
            "`hf download NAME --local-dir FOLDER` on a machine that has one, and name a copy of that folder",
            name,
        ) from error
    if not stated:
        progress.note(f"{name}: states no normalisation, so the model is trained and run with ImageNet's normalisation")
    if is_video_model(config):
        return network, stated | {"size": picture_size(config), "num_frames": clip_length(config)}
    return network, stated | {"size": _picture_size(config)}


def _image_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Of a model of images and text, such as CLIP, the half for images."""
    config = getattr(config, "vision_config", config)
    if config.model_type == "timm_wrapper":
        config.num_labels = 0  # ImageNet's thousand names would be saved with the model.
        (config.model_args or {}).pop("num_classes", None)  # timm saves it there, and transformers passes its own.
    if config.model_type == "vit_mae":  # It hides patches at random. Without that, it is a plain ViT.
        return ViTConfig(**{name: getattr(config, name) for name in _VIT_SETTINGS})
    return config


def _load_network(name: str, config: PreTrainedConfig, is_ours: bool, **arguments: Any) -> PreTrainedModel:
    if not is_ours:
        arguments |= without_pooler(config)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would list the backbone's own head as unexpected.
    try:
        model, loading = AutoModel.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, **arguments
        )
    finally:
        logging.set_verbosity(verbosity)
    if loading["missing_keys"]:
        raise InputError(f"lacks the weights {', '.join(sorted(loading['missing_keys'])[:4])}", name)
    if not is_ours:
        return model
    return model.surgformer if isinstance(config, SurgformerConfig) else model.encoder


def _our_processing(processor: SurgformerVideoProcessor) -> dict[str, Any]:
    kept = ("num_frames", "frame_interval", "do_crop_margin", "image_mean", "image_std")
    switches = ("do_resize", "do_rescale", "rescale_factor", "do_normalize")
    return {key: getattr(processor, key) for key in (*kept, *switches)} | {"size": dict(processor.size)}


def _picture_size(config: PreTrainedConfig) -> dict[str, int]:
    if timm := getattr(config, "pretrained_cfg", None):
        size, is_fixed = timm["input_size"][-1], timm.get("fixed_input_size", False)
    else:
        size, is_fixed = getattr(config, "image_size", _USUAL_SIZE), not config.model_type.startswith("dinov")
    height, width = size if isinstance(size, Sequence) else (size, size)
    if not is_fixed:
        height, width = min(height, _USUAL_SIZE), min(width, _USUAL_SIZE)
    return {"height": height, "width": width}


@torch.no_grad()
def _feature_size(name: str, network: PreTrainedModel, processor: SurgformerMemoryVideoProcessor) -> int:
    """By a trial, which also refuses an encoder that gives one picture different features from run to run."""
    height, width = processor.size["height"], processor.size["width"]
    clip = torch.randn(1, processor.num_frames, 3, height, width, generator=torch.Generator().manual_seed(0))
    try:
        features = encode_clips(network, clip)
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"is no encoder of {width}×{height} pictures ({error})", name) from error
    if not features.isfinite().all():
        raise InputError("its weights are damaged: they give features that are not numbers", name)
    is_known_to_repeat = isinstance(network.config, SurgformerConfig)
    if not (is_known_to_repeat or torch.allclose(features, encode_clips(network, clip), atol=1e-5)):
        raise InputError("gives one picture other features each time, so no two runs would agree", name)
    return features.shape[-1]
