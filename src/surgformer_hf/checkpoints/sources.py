"""Weights to convert or start from: what kind they are, and the network that their shapes imply."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transformers.models.auto.modeling_auto import MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING_NAMES

from ..errors import InputError, MissingInputError, setting_name
from ..model import SurgformerConfig
from .key_names import our_name, to_timm_names
from .model_files import find_file, read_settings, require_model, stated_normalization
from .remote_code import has_custom_code
from .weight_files import Weights, backbone_of, read_weights

EMBEDDINGS = "surgformer.embeddings"
TIMESFORMER_LICENSE = "cc-by-nc-4.0"
"""The authors' Surgformer is published under it too."""

# What an image model has for its own training, and we drop on purpose.
_IMAGE_EXTRAS = re.compile(r"head\.|pooler\.|mask_token$|decoder[._]")
_MODEL_TYPES = ("surgformer", "timesformer", "vit", "vit_mae", "dinov2")
_HEAD_WIDTH = 64


@dataclass(frozen=True)
class Source:
    name: str
    file: Path
    kind: str
    """One of "surgformer" (ours), "authors", "timesformer" and "image"."""
    weights: Weights
    """Under our names."""
    settings: dict[str, Any]
    """The config fields that describe these weights."""
    dropped: list[str]
    license: str | None = None
    """For weights that have no card to name one."""
    normalization: dict[str, list[float]] = field(default_factory=dict)
    """The `image_mean` and `image_std` that another model's weights were made for, where it says so."""


def open_source(name: str, num_attention_heads: int | None = None) -> Source:
    """Open a file of weights, or a transformers model in a folder or on the Hub."""
    described: dict[str, Any] = {}
    path: Path | None = Path(name)
    if not Path(name).is_file():
        described = _read_config(name)
        path = find_file(name, "model.safetensors") or find_file(name, "pytorch_model.bin")
    if path is None:
        raise MissingInputError("has no model.safetensors or pytorch_model.bin", name)
    weights = read_weights(path)

    if described.get("model_type") == "surgformer":
        settings = SurgformerConfig.from_dict(described).to_dict()
        return Source(name, path, "surgformer", weights, settings, [])
    if any(key.startswith("surgformer.") for key in weights):
        raise InputError("is part of a surgformer-hf checkpoint; name its folder", name)

    is_from_pretraining = any(key.startswith("backbone.") for key in weights)  # As DINO saves it, and so Endo-FM.
    weights = to_timm_names(backbone_of(weights))
    is_video_model = any(".temporal_" in key for key in weights)
    dropped = [] if is_video_model else [key for key in weights if _IMAGE_EXTRAS.match(key)]
    weights = {our_name(key): tensor for key, tensor in weights.items() if key not in dropped}
    heads = described.get("num_attention_heads", num_attention_heads)
    if num_attention_heads not in (None, heads):
        raise InputError(f"has num_attention_heads {heads}, not {num_attention_heads}", name)
    settings = _settings_from_shapes(name, weights, heads)
    settings["layer_norm_eps"] = described.get("layer_norm_eps", 1e-6)
    normalization = stated_normalization(name) if described else {}
    if not is_video_model:
        return Source(name, path, "image", weights, settings, dropped, None, normalization)
    if is_from_pretraining:
        return Source(name, path, "timesformer", weights, settings, dropped, None, normalization)
    # wget keeps the address's `?dl=0` at the end of the file's name.
    kind = "timesformer" if described or re.match(r"\.pyth(?![a-z])", path.suffix.lower()) else "authors"
    return Source(name, path, kind, weights, settings, dropped, TIMESFORMER_LICENSE, normalization)


def _read_config(name: str) -> dict[str, Any]:
    require_model(name)
    if (config := read_settings(name, "config.json")) is None:
        if not Path(name).exists():
            raise MissingInputError("is no folder, and its config.json cannot be fetched from the Hub", name)
        raise MissingInputError("has no config.json; for a bare file of weights, name the file", name)
    if "model_type" not in config and "architecture" in config:  # timm's repos
        return {"model_type": "vit"}
    if has_custom_code(name):
        raise InputError("has a class of its own, which a Surgformer made from its weights would lack", name)
    if (kind := config.get("model_type")) not in _MODEL_TYPES:
        is_video_model = kind in MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING_NAMES
        advice = f"; train it as it is, with {setting_name('keep_architecture')}" if is_video_model else ""
        raise InputError(f"is a {kind!r} model, not one of {', '.join(_MODEL_TYPES)}{advice}", name)
    if config.get("hidden_act", "gelu") != "gelu":
        raise InputError(f"uses the activation {config['hidden_act']!r}, and Surgformer's is 'gelu'", name)
    return config


def _settings_from_shapes(name: str, weights: Weights, heads: int | None) -> dict[str, Any]:
    def shape(key: str) -> tuple[int, ...]:
        if key not in weights:
            raise InputError(f"is not a Surgformer, TimeSformer or ViT: it lacks the weight for {key}", name)
        return tuple(weights[key].shape)

    width, channels, patch_size, _ = shape(f"{EMBEDDINGS}.projection.weight")
    positions = shape(f"{EMBEDDINGS}.position_embeddings")[1] - 1
    if math.isqrt(positions) ** 2 != positions:
        raise InputError(f"its {positions + 1} position embeddings are not a class token's and a square grid's", name)
    # Heads leave no trace in the shapes. ViT-Tiny to ViT-Large have heads of one width; anything else must be told.
    if heads is None and width not in (192, 384, 768, 1024):
        raise InputError(
            f"its weights do not show the number of heads; give {setting_name('num_attention_heads')}", name
        )

    settings: dict[str, Any] = {
        "hidden_size": width,
        "num_channels": channels,
        "patch_size": patch_size,
        "image_size": math.isqrt(positions) * patch_size,
        "intermediate_size": shape("surgformer.layers.0.mlp.fc1.weight")[0],
        "num_hidden_layers": 1 + max(int(key.split(".")[2]) for key in weights if key.startswith("surgformer.layers.")),
        "num_attention_heads": heads or width // _HEAD_WIDTH,
    }
    if any(".temporal." in key for key in weights):
        settings["num_frames"] = shape(f"{EMBEDDINGS}.time_embeddings")[1]
        settings["temporal_attention"] = "hierarchical" if any(".segments.1." in key for key in weights) else "global"
        settings["cls_aggregation"] = "target" if any(".cls_norm." in key for key in weights) else "mean"
    return settings
