"""The model and the processor that a run starts with."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

from transformers import PreTrainedModel

from ... import progress
from ...checkpoints.conversion import build_model, has_untrained_head
from ...checkpoints.kept_architecture import kept_processor, load_kept_model
from ...checkpoints.model_files import is_cache_only, read_settings, require_model
from ...checkpoints.provenance import Provenance, inherited_provenance, provenance_from
from ...checkpoints.remote_code import has_clip_processor, has_custom_code
from ...checkpoints.sources import TIMESFORMER_LICENSE, Source, open_source
from ...errors import setting_name
from ...labels.names import name_key
from ...model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from ...model.video_classifiers import check_clip_length
from ...storage.ledger import checksum
from ..data_arguments import DataArguments
from .arguments import ModelArguments


class StartingPoint(NamedTuple):
    model: PreTrainedModel
    processor: SurgformerVideoProcessor
    provenance: Provenance
    has_trained_head: bool
    weights_identity: str | None
    """Of the files that the weights, and any code of its own, came from; None for random ones."""

    def note_origin(self, is_scored: bool) -> None:
        if self.weights_identity is None:
            progress.note(
                "training starts from random weights, which learn little from real operations; "
                f"name pretrained ones with {setting_name('model_name_or_path')}"
            )
        elif self.has_trained_head and is_scored and not self.provenance.seen_recordings:
            progress.note("the starting weights do not record what they were trained on")


def load_starting_point(arguments: ModelArguments, data: DataArguments) -> StartingPoint:
    config_fields = {"attn_implementation", *(field.name for field in fields(SurgformerConfig))}
    settings = {key: value for key, value in asdict(arguments).items() if key in config_fields and value is not None}
    if (name := arguments.model_name_or_path) is None:
        start = _from_random_weights(data, settings)
    elif arguments.keep_architecture or _names_another_class(name):
        start = _as_it_is(name, data, settings, arguments.trust_remote_code)
    else:
        start = _as_surgformer(name, arguments, data, settings)

    if arguments.test_num_frames is not None:
        check_clip_length(start.model.config, arguments.test_num_frames)
    processor = start.processor.with_settings(
        frame_interval=arguments.frame_interval,
        do_crop_margin=arguments.crop_margin,
        image_mean=arguments.image_mean,
        image_std=arguments.image_std,
    )
    return start._replace(processor=processor)


def _names_another_class(name: str) -> bool:
    """Whether it has code of its own, or is another model that was trained on our clips. Neither is converted."""
    if Path(name).is_file():
        return False
    require_model(name)
    model_type = (read_settings(name, "config.json") or {}).get("model_type", "")
    return has_custom_code(name) or (not model_type.startswith("surgformer") and has_clip_processor(name))


def _from_random_weights(data: DataArguments, settings: dict[str, Any]) -> StartingPoint:
    if "hidden_size" in settings:
        settings = {"intermediate_size": 4 * settings["hidden_size"]} | settings
    model = SurgformerForVideoClassification(SurgformerConfig(id2label=dict(enumerate(data.preset.phases)), **settings))
    processor = SurgformerVideoProcessor.for_config(model.config, do_crop_margin=data.usual_crop_margin)
    return StartingPoint(model, processor, Provenance(starting_weights="random weights"), False, None)


def _as_it_is(name: str, data: DataArguments, settings: dict[str, Any], trust_remote_code: bool) -> StartingPoint:
    model, has_trained_head, identity = load_kept_model(name, data.preset.phases, trust_remote_code, **settings)
    processor = kept_processor(name, model.config, trust_remote_code)
    if not (has_trained_head and has_clip_processor(name)):
        processor = processor.with_settings(do_crop_margin=data.usual_crop_margin)
    license = TIMESFORMER_LICENSE if model.config.model_type == "timesformer" else None
    provenance = provenance_from(name, f"a {type(model).__name__} checkpoint", license)
    return StartingPoint(model, processor, provenance, has_trained_head, identity)


def _as_surgformer(
    name: str, arguments: ModelArguments, data: DataArguments, settings: dict[str, Any]
) -> StartingPoint:
    source, phases = open_source(name, arguments.num_attention_heads), data.preset.phases
    keep_head = list(map(name_key, source.settings.get("id2label", {}).values())) == list(map(name_key, phases))
    processing: dict[str, Any] = {"do_crop_margin": data.usual_crop_margin}
    if source.kind == "surgformer":
        earlier = SurgformerVideoProcessor.from_pretrained(name, local_files_only=is_cache_only(name))
        inherited = ("frame_interval", "image_mean", "image_std", "do_normalize", "do_rescale", "rescale_factor")
        processing |= {key: getattr(earlier, key) for key in inherited}
        if keep_head:
            processing["do_crop_margin"] = earlier.do_crop_margin
    elif source.kind != "authors":
        paper = SurgformerConfig()
        defaults = ("num_frames", "temporal_attention", "cls_aggregation")
        # DINOv2's weights are for 518×518, ten times the work of the paper's size.
        size = min(source.settings["image_size"], paper.image_size - paper.image_size % source.settings["patch_size"])
        settings = {key: getattr(paper, key) for key in defaults} | {"image_size": size} | settings
    model = build_model(source, phases, keep_head, **settings, problem_type=None)
    _note_other_normalization(source, arguments)
    processor = SurgformerVideoProcessor.for_config(model.config, **processing | source.normalization)
    has_trained_head = keep_head and not has_untrained_head(model, name)
    return StartingPoint(model, processor, inherited_provenance(source), has_trained_head, checksum(source.file))


def _note_other_normalization(source: Source, arguments: ModelArguments) -> None:
    """The paper's recipe gives TimeSformer ImageNet's on purpose, but a backbone put in its place has its own."""
    for name, own in source.normalization.items():
        if source.kind == "image" and getattr(arguments, name) not in (None, own):
            flag = f"{setting_name(name)} {' '.join(map(str, own))}"
            progress.note(f"{source.name}: was made for {flag}, which is overridden")
