"""A Surgformer built from another model's weights."""

import os
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any

from torch.nn import functional as F

from .. import progress
from ..errors import InputError, listed, setting_name
from ..labels.presets import PRESETS, Preset, find_preset
from ..model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from ..model.layers import resize_positions
from .model_files import read_settings
from .provenance import FILE_NAME as PROVENANCE_FILE
from .provenance import Provenance, inherited_provenance
from .sources import EMBEDDINGS, Source, open_source
from .weight_files import Weights

_TIME, _POSITIONS = f"{EMBEDDINGS}.time_embeddings", f"{EMBEDDINGS}.position_embeddings"
_HEAD = ("classifier.weight", "classifier.bias")
_LOADING_SETTINGS = frozenset({"attn_implementation", "problem_type"})


def from_backbone(
    name: str | os.PathLike[str],
    phases: Sequence[str],
    *,
    frame_interval: int = 4,
    crop_margin: bool = False,
    **settings: Any,
) -> tuple[SurgformerForVideoClassification, SurgformerVideoProcessor]:
    """A Surgformer to train, and its processor, from the weights of a ViT, MAE, DINOv2 or TimeSformer.

    The model is the one that `surgformer convert` saves. Its head is new.

    Args:
        name: A name on the Hub, a folder or a file of weights.
        phases: The phases' names, in id order.
        frame_interval: Seconds between a clip's frames.
        crop_margin: Whether the processor cuts the black margin around the endoscope's picture.
        settings: Fields of `SurgformerConfig` that are to differ from the backbone's, such as `image_size`.

    >>> model, processor = from_backbone("surgformer-cholec80", ["Access", "Repair"], num_frames=8)
    >>> model(**processor("case.mp4", at_seconds=30)).logits.shape
    torch.Size([1, 2])
    """
    if unknown := sorted(settings.keys() - {field.name for field in fields(SurgformerConfig)} - _LOADING_SETTINGS):
        raise TypeError(f"SurgformerConfig has no field {', '.join(unknown)}")
    source = open_source(os.fspath(name), settings.get("num_attention_heads"))
    phases = find_preset(None, phases).phases
    return _model_and_processor(source, phases, False, frame_interval, crop_margin, **settings)


def convert(
    source: Source, preset: Preset | None, frame_interval: int, crop_margin: bool | None = None
) -> tuple[SurgformerForVideoClassification, SurgformerVideoProcessor, Provenance]:
    """The source as it is, with the phases of `preset` or, without one, as many unnamed ones as its head has."""
    if source.kind == "surgformer":
        raise InputError("is a Hugging Face Surgformer already", source.name)
    head = source.weights.get("classifier.weight")
    is_public_data = preset is not None and preset.name in PRESETS
    if source.kind == "authors":
        if head is None:
            raise InputError("lacks the weights head.weight", source.name)
        if preset and len(head) != len(preset.phases):
            raise InputError(f"its head has {len(head)} phases, not {len(preset.phases)}", source.name)
        if crop_margin is None and not is_public_data:
            raise InputError(
                "its weights do not show whether they were trained with the black margin cut; name the data with "
                f"{setting_name('dataset')}, or give {setting_name('crop_margin')} or {setting_name('no_crop_margin')}",
                source.name,
            )
    if preset is None:
        if head is None:
            flags = f"{setting_name('dataset')} or {setting_name('phases')}"
            raise InputError(f"has no head for phases; name them with {flags}", source.name)
        preset = Preset("custom", tuple(f"Phase {index}" for index in range(len(head))))
        progress.note("no phases were named, so they get generic names")
    keep_head = head is not None and len(head) == len(preset.phases)
    if not keep_head:
        progress.note("the head is untrained: this model is a start for `surgformer train`, and labels nothing yet")
    if source.dropped:
        progress.note(f"dropped on purpose: {', '.join(sorted({key.split('.')[0] for key in source.dropped}))}")

    crop_margin = preset.crop_margin if crop_margin is None else crop_margin
    model, processor = _model_and_processor(source, preset.phases, keep_head, frame_interval, crop_margin)
    provenance = inherited_provenance(source)
    if source.kind == "authors" and is_public_data:
        provenance = replace(provenance, dataset=preset.name)
    return model, processor, provenance


def has_untrained_head(model: SurgformerForVideoClassification, name: str) -> bool:
    """Whether it is a backbone as `convert` saved it. Any training moves the head's bias from zero."""
    if model.classifier.bias.any() or not name:
        return False
    record = read_settings(name, PROVENANCE_FILE) or {}
    was_converted = record.get("starting_weights") not in (None, Provenance.starting_weights)
    return was_converted and not record.get("training_videos")


def _model_and_processor(
    source: Source, phases: Sequence[str], keep_head: bool, frame_interval: int, crop_margin: bool, **settings: Any
) -> tuple[SurgformerForVideoClassification, SurgformerVideoProcessor]:
    if source.kind == "image":  # With the mean, an image model's own class feature comes through.
        settings.setdefault("cls_aggregation", "mean")
    model = build_model(source, phases, keep_head, **settings)
    processing = source.normalization | {"do_crop_margin": crop_margin, "frame_interval": frame_interval}
    return model, SurgformerVideoProcessor.for_config(model.config, **processing)


def build_model(
    source: Source, phases: Sequence[str], keep_head: bool, **settings: Any
) -> SurgformerForVideoClassification:
    """A classifier with the source's weights, adapted to the `settings` that differ from the source's.

    Weights that start afresh on purpose are listed below. Any other that is missing, unused or of the wrong
    shape is an error that names it.
    """
    for fixed in ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "patch_size"):
        if settings.get(fixed, source.settings[fixed]) != source.settings[fixed]:
            raise InputError(f"has {fixed} {source.settings[fixed]}, not {settings[fixed]}", source.name)
    chosen = source.settings | settings | {"id2label": dict(enumerate(phases)), "num_time_embeddings": None}
    if not keep_head:
        chosen |= {"smoothing": None, "problem_type": settings.get("problem_type")}
    model = SurgformerForVideoClassification(SurgformerConfig(**chosen))
    config, expected, weights = model.config, model.state_dict(), dict(source.weights)

    fresh: set[str] = set()
    if not keep_head:
        fresh.update(_HEAD)
        weights = {key: tensor for key, tensor in weights.items() if key not in _HEAD}
    if source.settings.get("cls_aggregation", "mean") == "mean":
        fresh.update(key for key in expected if ".cls_norm." in key)
    if source.kind == "image":
        fresh.update(key for key in expected if ".temporal.output." in key or key == _TIME)
        weights |= _temporal_from_spatial(weights)
    if source.settings.get("temporal_attention", "global") == "global":
        weights |= _copies_of_first_segment(weights, config.segment_count)

    if _TIME in weights and weights[_TIME].shape[1] != config.num_frames:
        if source.kind == "timesformer":  # The paper's recipe starts it from zero.
            fresh.add(_TIME)
            del weights[_TIME]
        else:
            weights[_TIME] = F.interpolate(weights[_TIME].mT, size=config.num_frames, mode="nearest").mT
    if config.image_size != source.settings["image_size"]:
        side = config.image_size // config.patch_size
        weights[_POSITIONS] = resize_positions(weights[_POSITIONS], (side, side))

    misshapen = [key for key in weights.keys() & expected.keys() if weights[key].shape != expected[key].shape]
    problems = {
        "lacks": expected.keys() - weights.keys() - fresh,
        "has unused": weights.keys() - expected.keys(),
        "has wrongly shaped": misshapen,
    }
    if found := [f"{problem} weights {_listing(keys)}" for problem, keys in problems.items() if keys]:
        raise InputError("; ".join(found), source.name)
    model.load_state_dict(weights, strict=False)
    return model.eval()


def _temporal_from_spatial(weights: Weights) -> Weights:
    copies = {}
    for key, tensor in weights.items():
        if ".spatial.norm." in key:
            copies[key.replace("spatial", "temporal")] = tensor
        elif ".spatial.attention." in key:
            copies[key.replace("spatial.attention", "temporal.segments.0")] = tensor
    return copies


def _copies_of_first_segment(weights: Weights, count: int) -> Weights:
    return {
        key.replace(".segments.0.", f".segments.{index}."): tensor
        for key, tensor in weights.items()
        if ".segments.0." in key
        for index in range(1, count)
    }


def _listing(keys: Collection[str]) -> str:
    return listed(sorted(key.removeprefix("surgformer.") for key in keys), most=8)
