"""Other models' names for their weights, translated to ours."""

import re

import torch

from .weight_files import Weights

_BLOCK = r"^blocks\.(\d+)\."

# transformers' ViT, MAE, DINOv2 and TimeSformer, to timm's names, which the authors' files extend.
_TO_TIMM = [
    (r"^(vit|dinov2|timesformer)\.", ""),
    (r"^embeddings\.(cls|mask)_token", r"\1_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.time_embeddings", "time_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.attention\.", "attn."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"\.intermediate\.dense", ".mlp.fc1"),
    (r"\.output\.dense", ".mlp.fc2"),
    (r"\.layernorm_before", ".norm1"),
    (r"\.layernorm_after", ".norm2"),
    (r"\.temporal_layernorm", ".temporal_norm1"),
    (r"\.temporal_dense", ".temporal_fc"),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"^layernorm\.", "norm."),
    (r"^classifier\.", "head."),
]

_FROM_TIMM = [
    (r"^cls_token$", "surgformer.embeddings.cls_token"),
    (r"^pos_embed$", "surgformer.embeddings.position_embeddings"),
    (r"^time_embed$", "surgformer.embeddings.time_embeddings"),
    (r"^patch_embed\.proj\.", "surgformer.embeddings.projection."),
    (_BLOCK + r"temporal_norm1\.", r"surgformer.layers.\1.temporal.norm."),
    # The authors name the segments for T=16, whatever T is.
    (_BLOCK + r"temporal_attn\.(qkv|proj)(?:_4)?\.", r"surgformer.layers.\1.temporal.segments.0.\2."),
    (_BLOCK + r"temporal_attn\.(qkv|proj)_8\.", r"surgformer.layers.\1.temporal.segments.1.\2."),
    (_BLOCK + r"temporal_attn\.(qkv|proj)_16\.", r"surgformer.layers.\1.temporal.segments.2.\2."),
    (_BLOCK + r"temporal_fc\.", r"surgformer.layers.\1.temporal.output."),
    (_BLOCK + r"norm1\.", r"surgformer.layers.\1.spatial.norm."),
    (_BLOCK + r"attn\.(qkv|proj)\.", r"surgformer.layers.\1.spatial.attention.\2."),
    (_BLOCK + r"norm_cls\.", r"surgformer.layers.\1.spatial.cls_norm."),
    (_BLOCK + r"norm2\.", r"surgformer.layers.\1.mlp.norm."),
    (_BLOCK + r"mlp\.(fc[12])\.", r"surgformer.layers.\1.mlp.\2."),
    (r"^norm\.", "surgformer.norm."),
    (r"^head\.", "classifier."),
]


def our_name(timm_name: str) -> str:
    """A name that no rule knows is kept, to be reported as unused."""
    return _rename(timm_name, _FROM_TIMM)


def to_timm_names(weights: Weights) -> Weights:
    """Rename, join separate query, key and value weights, and fold LayerScale into the layer before it."""
    weights = {_rename(key, _TO_TIMM): tensor for key, tensor in weights.items()}
    for query in [key for key in weights if ".attn.query." in key]:
        parts = [query.replace("query", part) for part in ("query", "key", "value")]
        if all(part in weights for part in parts):
            weights[query.replace("query", "qkv")] = torch.cat([weights.pop(part) for part in parts])
    for key in [key for key in weights if key.endswith((".ls1.gamma", ".ls2.gamma"))]:
        layer = key.replace("ls1.gamma", "attn.proj").replace("ls2.gamma", "mlp.fc2")
        if f"{layer}.weight" in weights and f"{layer}.bias" in weights:
            scale = weights.pop(key)
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] * scale[:, None]
            weights[f"{layer}.bias"] = weights[f"{layer}.bias"] * scale
    return weights


def _rename(key: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key
