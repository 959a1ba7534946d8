"""The model and the processor that a run starts with."""

from dataclasses import asdict, fields
from typing import Any, NamedTuple

from ..checkpoints.conversion import build_model
from ..checkpoints.provenance import Provenance, inherited_provenance
from ..checkpoints.sources import open_source
from ..data.names import name_key
from ..data.presets import Preset
from ..model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from .arguments import ModelArguments


class StartingPoint(NamedTuple):
    model: SurgformerForVideoClassification
    processor: SurgformerVideoProcessor
    provenance: Provenance
    has_trained_head: bool


def load_starting_point(arguments: ModelArguments, preset: Preset) -> StartingPoint:
    config_fields = {field.name for field in fields(SurgformerConfig)}
    settings = {key: value for key, value in asdict(arguments).items() if key in config_fields and value is not None}
    processing: dict[str, Any] = {"do_crop_margin": preset.crop_margin}

    if arguments.model_name_or_path is None:
        if "hidden_size" in settings:
            settings.setdefault("intermediate_size", 4 * settings["hidden_size"])
        model = SurgformerForVideoClassification(SurgformerConfig(id2label=dict(enumerate(preset.phases)), **settings))
        provenance, keep_head = Provenance(starting_weights="random weights"), False
    else:
        source = open_source(arguments.model_name_or_path, arguments.num_attention_heads)
        source_phases = source.settings.get("id2label", {}).values()
        keep_head = list(map(name_key, source_phases)) == list(map(name_key, preset.phases))
        if source.kind == "surgformer":
            earlier = SurgformerVideoProcessor.from_pretrained(source.name)
            inherited = ("frame_interval", "image_mean", "image_std", *["do_crop_margin"] * keep_head)
            processing |= {key: getattr(earlier, key) for key in inherited}
        elif source.kind != "authors":
            paper = SurgformerConfig()
            defaults = ("num_frames", "temporal_attention", "cls_aggregation")
            # DINOv2's weights are for 518×518, ten times the work of the paper's size.
            size = min(
                source.settings["image_size"], paper.image_size - paper.image_size % source.settings["patch_size"]
            )
            settings = {key: getattr(paper, key) for key in defaults} | {"image_size": size} | settings
        model = build_model(source, preset.phases, keep_head, **settings)
        provenance = inherited_provenance(source)

    chosen = {"frame_interval": arguments.frame_interval, "do_crop_margin": arguments.crop_margin}
    processing |= {key: value for key, value in chosen.items() if value is not None}
    if arguments.test_num_frames is not None:
        model.config.check_clip_length(arguments.test_num_frames)
    return StartingPoint(model, SurgformerVideoProcessor.for_config(model.config, **processing), provenance, keep_head)
