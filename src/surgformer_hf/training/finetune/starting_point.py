"""The model and the processor that a run starts with."""

from dataclasses import asdict, fields
from typing import Any, NamedTuple

from ... import progress
from ...checkpoints.conversion import build_model, has_untrained_head
from ...checkpoints.model_files import is_cache_only
from ...checkpoints.provenance import Provenance, inherited_provenance
from ...checkpoints.sources import Source, open_source
from ...errors import setting_name
from ...labels.names import name_key
from ...labels.presets import Preset
from ...model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from ...storage.ledger import checksum
from .arguments import ModelArguments


class StartingPoint(NamedTuple):
    model: SurgformerForVideoClassification
    processor: SurgformerVideoProcessor
    provenance: Provenance
    has_trained_head: bool
    weights_identity: str | None
    """Of the file that the weights came from; None for random ones."""

    def note_origin(self, is_scored: bool) -> None:
        if self.weights_identity is None:
            progress.note(
                "training starts from random weights, which learn little from real operations; "
                f"name pretrained ones with {setting_name('model_name_or_path')}"
            )
        elif self.has_trained_head and is_scored and not self.provenance.seen_recordings:
            progress.note("the starting weights do not record what they were trained on")


def load_starting_point(arguments: ModelArguments, preset: Preset) -> StartingPoint:
    config_fields = {field.name for field in fields(SurgformerConfig)}
    settings = {key: value for key, value in asdict(arguments).items() if key in config_fields and value is not None}
    if arguments.attn_implementation:
        settings["attn_implementation"] = arguments.attn_implementation
    processing: dict[str, Any] = {"do_crop_margin": preset.crop_margin}

    if arguments.model_name_or_path is None:
        if "hidden_size" in settings:
            settings.setdefault("intermediate_size", 4 * settings["hidden_size"])
        model = SurgformerForVideoClassification(SurgformerConfig(id2label=dict(enumerate(preset.phases)), **settings))
        provenance, keep_head, identity = Provenance(starting_weights="random weights"), False, None
    else:
        source = open_source(arguments.model_name_or_path, arguments.num_attention_heads)
        source_phases = source.settings.get("id2label", {}).values()
        keep_head = list(map(name_key, source_phases)) == list(map(name_key, preset.phases))
        if source.kind == "surgformer":
            earlier = SurgformerVideoProcessor.from_pretrained(source.name, local_files_only=is_cache_only(source.name))
            inherited = ("frame_interval", "image_mean", "image_std", "do_normalize", "do_rescale", "rescale_factor")
            processing |= {key: getattr(earlier, key) for key in inherited}
            if keep_head:
                processing["do_crop_margin"] = earlier.do_crop_margin
        elif source.kind != "authors":
            paper = SurgformerConfig()
            defaults = ("num_frames", "temporal_attention", "cls_aggregation")
            # DINOv2's weights are for 518×518, ten times the work of the paper's size.
            size = min(
                source.settings["image_size"], paper.image_size - paper.image_size % source.settings["patch_size"]
            )
            settings = {key: getattr(paper, key) for key in defaults} | {"image_size": size} | settings
        model = build_model(source, preset.phases, keep_head, **settings, problem_type=None)
        keep_head = keep_head and not has_untrained_head(model, source.name)
        provenance, identity = inherited_provenance(source), checksum(source.file)
        processing |= source.normalization
        _note_other_normalization(source, arguments)

    chosen: dict[str, Any] = {"frame_interval": arguments.frame_interval, "do_crop_margin": arguments.crop_margin}
    chosen |= {"image_mean": arguments.image_mean, "image_std": arguments.image_std}
    processing |= {key: value for key, value in chosen.items() if value is not None}
    if arguments.test_num_frames is not None:
        model.config.check_clip_length(arguments.test_num_frames)
    processor = SurgformerVideoProcessor.for_config(model.config, **processing)
    return StartingPoint(model, processor, provenance, keep_head, identity)


def _note_other_normalization(source: Source, arguments: ModelArguments) -> None:
    """The paper's recipe gives TimeSformer ImageNet's on purpose, but a backbone put in its place has its own."""
    for name, own in source.normalization.items():
        if source.kind == "image" and getattr(arguments, name) not in (None, own):
            flag = f"{setting_name(name)} {' '.join(map(str, own))}"
            progress.note(f"{source.name}: was made for {flag}, which is overridden")
