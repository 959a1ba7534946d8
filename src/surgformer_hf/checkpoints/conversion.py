"""A Surgformer built from another model's weights."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional as F

from ..errors import InputError
from ..labels.presets import PRESETS, Preset
from ..model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from .provenance import Provenance, inherited_provenance
from .sources import EMBEDDINGS, Source
from .weight_files import Weights

_TIME, _POSITIONS = f"{EMBEDDINGS}.time_embeddings", f"{EMBEDDINGS}.position_embeddings"
_HEAD = ("classifier.weight", "classifier.bias")


def convert(
    source: Source, preset: Preset | None, frame_interval: int
) -> tuple[SurgformerForVideoClassification, SurgformerVideoProcessor, Provenance]:
    """The source as it is, with the phases of `preset` or, without one, as many unnamed ones as its head has."""
    if source.kind == "surgformer":
        raise InputError("is a Hugging Face Surgformer already", source.name)
    head = source.weights.get("classifier.weight")
    if head is None and source.kind == "authors":
        raise InputError("lacks the weights head.weight", source.name)
    if preset is None:
        if head is None:
            raise InputError("has no head for phases; name them with --dataset or --phases", source.name)
        preset = Preset("custom", tuple(f"Phase {index}" for index in range(len(head))))
        warnings.warn("without --dataset the phases get generic names, and no black margin is cut", stacklevel=1)
    keep_head = head is not None and len(head) == len(preset.phases)
    if head is not None and not keep_head and source.kind == "authors":
        raise InputError(f"its head has {len(head)} phases, not {len(preset.phases)}", source.name)
    if not keep_head:
        warnings.warn("the head is untrained, so this model is only a start for training", stacklevel=1)
    if source.dropped:
        warnings.warn(
            f"dropped on purpose: {', '.join(sorted({k.split('.')[0] for k in source.dropped}))}", stacklevel=1
        )

    # With the mean, an image model's own class feature comes through.
    model = build_model(
        source, preset.phases, keep_head, **({"cls_aggregation": "mean"} if source.kind == "image" else {})
    )
    processor = SurgformerVideoProcessor.for_config(
        model.config, do_crop_margin=preset.crop_margin, frame_interval=frame_interval, **source.normalization
    )
    provenance = inherited_provenance(source)
    if source.kind == "authors" and preset.name in PRESETS:
        provenance = replace(provenance, dataset=preset.name)
    return model, processor, provenance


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
    fields = source.settings | settings | {"id2label": dict(enumerate(phases)), "num_time_embeddings": None}
    if not keep_head:
        fields["smoothing"] = None
    model = SurgformerForVideoClassification(SurgformerConfig(**fields))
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
        weights[_POSITIONS] = _resize_positions(weights[_POSITIONS], config.image_size // config.patch_size)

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


def _resize_positions(embeddings: torch.Tensor, side: int) -> torch.Tensor:
    cls_position, grid = embeddings[:, :1], embeddings[:, 1:].mT
    old_side = round(grid.shape[-1] ** 0.5)
    grid = F.interpolate(grid.unflatten(-1, (old_side, old_side)), size=(side, side), mode="bicubic")
    return torch.cat([cls_position, grid.flatten(2).mT], dim=1)


def _listing(keys: Collection[str], most: int = 8) -> str:
    names = sorted(re.sub(r"^surgformer\.", "", key) for key in keys)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
