"""Weights to convert or start from: what kind they are, and the network that their shapes imply."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import metadata_load
from transformers.utils import cached_file

from ..model import SurgformerConfig
from .key_names import our_name, to_timm_names
from .weight_files import Weights, read_weights

EMBEDDINGS = "surgformer.embeddings"

# What an image model has for its own training, and we drop on purpose.
_IMAGE_EXTRAS = re.compile(r"head\.|pooler\.|mask_token$|decoder[._]")
_MODEL_TYPES = ("surgformer", "timesformer", "vit", "vit_mae", "dinov2")
_HEAD_WIDTH = 64


@dataclass(frozen=True)
class Source:
    name: str
    kind: str
    """One of "surgformer" (ours), "authors", "timesformer" and "image"."""
    weights: Weights
    """Under our names."""
    settings: dict[str, Any]
    """The config fields that describe these weights."""
    dropped: list[str]
    license: str | None


def open_source(name: str, num_attention_heads: int | None = None) -> Source:
    """Open a file of weights, or a transformers model in a folder or on the Hub."""
    described: dict[str, Any] = {}
    path: Path | None = Path(name)
    if not Path(name).is_file():
        described = _read_config(name)
        path = find_file(name, "model.safetensors") or find_file(name, "pytorch_model.bin")
    if path is None:
        raise FileNotFoundError(f"{name}: has no model.safetensors or pytorch_model.bin")
    weights = read_weights(path)
    license = _card_license(name) if described else None

    if described.get("model_type") == "surgformer":
        settings = SurgformerConfig.from_dict(described).to_dict()
        return Source(name, "surgformer", weights, settings, [], license)
    if any(key.startswith("surgformer.") for key in weights):
        raise ValueError(f"{name}: is part of a surgformer-hf checkpoint; name its folder")

    weights = to_timm_names(weights)
    is_video_model = any(".temporal_" in key for key in weights)
    dropped = [] if is_video_model else [key for key in weights if _IMAGE_EXTRAS.match(key)]
    weights = {our_name(key): tensor for key, tensor in weights.items() if key not in dropped}
    settings = _settings_from_shapes(name, weights, num_attention_heads or described.get("num_attention_heads"))
    settings["layer_norm_eps"] = described.get("layer_norm_eps", 1e-6)
    if not is_video_model:
        return Source(name, "image", weights, settings, dropped, license)
    # Both TimeSformer and the authors' Surgformer are published under this licence.
    kind = "timesformer" if described or path.suffix == ".pyth" else "authors"
    return Source(name, kind, weights, settings, dropped, license or "cc-by-nc-4.0")


def find_file(model: str, filename: str) -> Path | None:
    """A file of a model in a folder or on the Hub."""
    found = cached_file(model, filename, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def require_model(name: str) -> None:
    """Stop a mistyped path here: sent to the Hub as a repo's name, it could give away a patient's."""
    path = Path(name)
    if not path.exists() and (not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or path.parent.is_dir()):
        raise FileNotFoundError(f"{name}: no such file or folder (a model on the Hub is named OWNER/NAME)")


def _read_config(name: str) -> dict[str, Any]:
    require_model(name)
    if (path := find_file(name, "config.json")) is None:
        raise FileNotFoundError(f"{name}: has no config.json; for a bare file of weights, name the file")
    config = json.loads(path.read_bytes())
    if "model_type" not in config and "architecture" in config:  # timm's repos
        return {"model_type": "vit"}
    if config.get("model_type") not in _MODEL_TYPES:
        raise ValueError(f"{name}: is a {config.get('model_type')!r} model, not one of {', '.join(_MODEL_TYPES)}")
    if config.get("hidden_act", "gelu") != "gelu":
        raise ValueError(f"{name}: uses the activation {config['hidden_act']!r}, and Surgformer's is 'gelu'")
    return config


def _card_license(name: str) -> str | None:
    path = find_file(name, "README.md")
    license = (metadata_load(path) or {}).get("license") if path else None
    return license if isinstance(license, str) else None


def _settings_from_shapes(name: str, weights: Weights, heads: int | None) -> dict[str, Any]:
    def shape(key: str) -> tuple[int, ...]:
        if key not in weights:
            raise ValueError(f"{name}: is not a Surgformer, TimeSformer or ViT: it lacks the weight for {key}")
        return tuple(weights[key].shape)

    width, channels, patch_size, _ = shape(f"{EMBEDDINGS}.projection.weight")
    positions = shape(f"{EMBEDDINGS}.position_embeddings")[1] - 1
    if math.isqrt(positions) ** 2 != positions:
        raise ValueError(f"{name}: its {positions + 1} position embeddings are not a class token's and a square grid's")
    # Heads leave no trace in the shapes. ViT-Tiny to ViT-Large have heads of one width; anything else must be told.
    if heads is None and width not in (192, 384, 768, 1024):
        raise ValueError(f"{name}: its weights do not show the number of heads; give --num-attention-heads")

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
