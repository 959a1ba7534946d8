"""Other libraries' and models' names for their weights, translated to timm's and to ours."""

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


# torchvision numbers the parts of these networks in one run: the stem, and then stages and downsampling in turn.
_STAGES, _DOWNSAMPLING = {1: 0, 3: 1, 5: 2, 7: 3}, {2: 1, 4: 2, 6: 3}
# torchvision's names to timm's, by a weight that only that architecture has. Its ResNets have timm's names already.
_FROM_TORCHVISION = {
    "features.1.0.layer_scale": [  # ConvNeXt
        (r"^features\.0\.", "stem."),
        *((rf"^features\.{part}\.", f"stages.{stage}.blocks.") for part, stage in _STAGES.items()),
        *((rf"^features\.{part}\.", f"stages.{stage}.downsample.") for part, stage in _DOWNSAMPLING.items()),
        (r"\.block\.0\.", ".conv_dw."),
        (r"\.block\.2\.", ".norm."),
        (r"\.block\.3\.", ".mlp.fc1."),
        (r"\.block\.5\.", ".mlp.fc2."),
        (r"\.layer_scale$", ".gamma"),
        (r"^classifier\.0\.", "head.norm."),
    ],
    "features.1.0.attn.relative_position_bias_table": [  # Swin
        (r"^features\.0\.0\.", "patch_embed.proj."),
        (r"^features\.0\.2\.", "patch_embed.norm."),
        *((rf"^features\.{part}\.", f"layers.{stage}.blocks.") for part, stage in _STAGES.items()),
        *((rf"^features\.{part}\.", f"layers.{stage}.downsample.") for part, stage in _DOWNSAMPLING.items()),
        (r"\.mlp\.0\.", ".mlp.fc1."),
        (r"\.mlp\.3\.", ".mlp.fc2."),
    ],
    "class_token": [  # ViT
        (r"^class_token$", "cls_token"),
        (r"^conv_proj\.", "patch_embed.proj."),
        (r"^encoder\.pos_embedding$", "pos_embed"),
        (r"^encoder\.layers\.encoder_layer_", "blocks."),
        (r"\.ln_(\d)\.", r".norm\1."),
        (r"\.self_attention\.in_proj_", ".attn.qkv."),
        (r"\.self_attention\.out_proj\.", ".attn.proj."),
        (r"\.mlp\.(0|linear_1)\.", ".mlp.fc1."),
        (r"\.mlp\.(3|linear_2)\.", ".mlp.fc2."),
        (r"^encoder\.ln\.", "norm."),
        (r"^heads\.head\.", "head."),
    ],
}


def from_torchvision(weights: Weights) -> Weights:
    """torchvision's ConvNeXt, Swin or ViT under timm's names. Any other weights are returned as they are."""
    if not (rules := next((rules for mark, rules in _FROM_TORCHVISION.items() if mark in weights), None)):
        return weights
    renamed = {_rename(key, rules): tensor for key, tensor in weights.items()}
    return {key: tensor.flatten() if key.endswith(".gamma") else tensor for key, tensor in renamed.items()}


def our_name(timm_name: str) -> str:
    """A name that no rule knows is kept, to be reported as unused."""
    return _rename(timm_name, _FROM_TIMM)


def to_timm_names(weights: Weights) -> Weights:
    """Rename, join separate query, key and value weights, and fold LayerScale into the layer before it."""
    weights = {_rename(key, _TO_TIMM): tensor for key, tensor in from_torchvision(weights).items()}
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
