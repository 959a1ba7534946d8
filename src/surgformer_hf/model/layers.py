"""The layers of the network.

Patch tokens are time-major throughout, (frames, batch, patches, width). The last frames of every clip are then one
contiguous block, and both kinds of attention work on views of it. The class token, (batch, width), travels apart.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from .configuration_surgformer import SurgformerConfig

_SHORT_SEQUENCE = 32


class BlockWeights(NamedTuple):
    """What one block attended to. `SurgformerModelOutput` gives the shapes."""

    spatial: Tensor | None
    temporal: tuple[Tensor, ...]
    aggregation: Tensor


def eager_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, scaling: float, **_: Any
) -> tuple[Tensor, Tensor]:
    weights = (query @ key.mT * scaling).softmax(-1)
    return (weights @ value).transpose(1, 2), weights


def fused_attention_is_slow(key: Tensor) -> bool:
    if key.is_cpu:  # The fused kernel is the faster in float32, and up to nine times the slower in bfloat16.
        return key.dtype == torch.bfloat16
    # A GPU's kernels work on tiles of tokens that a few frames leave mostly empty. They also fail past 65,535
    # sequences, and over time there is one for each patch of each clip.
    return key.shape[2] <= _SHORT_SEQUENCE


def drop_path(branch: Tensor, rate: float, draws: tuple[int, ...]) -> Tensor:
    """Zero a residual branch at random. `draws` is the mask's shape: 1 along the axes that share a draw."""
    if rate == 0:
        return branch
    return branch * branch.new_empty(draws).bernoulli_(1 - rate).div_(1 - rate)


def resize_positions(embeddings: Tensor, grid: tuple[int, int]) -> Tensor:
    """Position embeddings of a class token and a square of patches, (1, 1 + patches, width), for another grid."""
    side = math.isqrt(embeddings.shape[1] - 1)
    if grid == (side, side):
        return embeddings
    resized = F.interpolate(embeddings[:, 1:].mT.unflatten(-1, (side, side)).float(), size=grid, mode="bicubic")
    return torch.cat([embeddings[:, :1], resized.flatten(2).mT.to(embeddings.dtype)], dim=1)


class SurgformerEmbeddings(nn.Module):
    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        width, num_patches = config.hidden_size, (config.image_size // config.patch_size) ** 2
        self.projection = nn.Conv2d(config.num_channels, width, config.patch_size, stride=config.patch_size)
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + num_patches, width))
        self.time_embeddings = nn.Parameter(torch.empty(1, config.num_time_embeddings or config.num_frames, width))

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:
        batch, frames = pixel_values.shape[:2]
        pictures = pixel_values.transpose(0, 1).flatten(0, 1).to(self.projection.weight.dtype)
        grids = self.projection(pictures)
        patches = grids.flatten(2).mT.contiguous().unflatten(0, (frames, batch))
        positions = resize_positions(self.position_embeddings, (grids.shape[2], grids.shape[3]))
        times = F.interpolate(self.time_embeddings.mT, size=frames, mode="nearest")[0].T.contiguous()
        cls_token = self.cls_token[0] + positions[:, 0]
        return cls_token.expand(batch, -1), patches + positions[:, 1:] + times[:, None, None]


class SurgformerAttention(nn.Module):
    """Multi-head self-attention. Its result has the two other axes joined, and is not yet projected by `proj`."""

    is_causal = False

    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        self.config = config
        self.qkv = nn.Linear(config.hidden_size, 3 * config.hidden_size)
        self.proj = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(
        self, tokens: Tensor, axis: int, output_attentions: bool, first_only: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Attend over the frames (axis 0) or the positions (axis 2) of tokens, (frames, batch, positions, width).

        With `first_only`, only the first token along that axis attends.
        """
        frames, batch, positions, _ = tokens.shape
        over_time = axis == 0
        sequences, along = (tokens.flatten(1, 2), 0) if over_time else (tokens.flatten(0, 1), 1)
        by_head = self.qkv(sequences).unflatten(-1, (3, self.config.num_attention_heads, -1))
        query, key, value = (part.movedim(along, 2) for part in by_head.unbind(2))
        if first_only:
            query = query[:, :, :1]
        scaling = query.shape[-1] ** -0.5

        weights = None
        if output_attentions:  # The very tensor that is returned goes into the result, so that it gets a gradient.
            flat = (query @ key.mT * scaling).softmax(-1)
            weights = flat.unflatten(0, (batch, positions)) if over_time else flat.unflatten(0, (frames, batch))
            weights = weights if over_time else weights.transpose(0, 1)
            flat = (weights if over_time else weights.transpose(0, 1)).flatten(0, 1)
            attended = (flat @ value).transpose(1, 2)
        else:
            name = self.config._attn_implementation
            if name == "sdpa" and fused_attention_is_slow(key):
                name = "eager"
            attend = ALL_ATTENTION_FUNCTIONS.get_interface(name, eager_attention)
            attended, _ = attend(self, query, key, value, None, scaling=scaling)
        return attended.movedim(1, along).flatten(2), weights


class SurgformerTemporalAttention(nn.Module):
    """Hierarchical temporal attention: at each position, over the last T/4, T/2 and T frames, short to long."""

    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        self.alpha, self.beta = config.segment_alpha, config.segment_beta
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.segments: Sequence[SurgformerAttention] = nn.ModuleList(  # type: ignore[assignment]
            SurgformerAttention(config) for _ in range(config.segment_count)
        )
        self.output = SurgformerZeroLinear(config.hidden_size, config.hidden_size)
        # The last projection and `output` as one layer, from `optimize_for_inference`, until the weights may change.
        self.folded: nn.Module | None = None
        self.register_load_state_dict_post_hook(SurgformerTemporalAttention.unfold)

    def forward(self, patches: Tensor, drop_rate: float, output_attentions: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        frames, batch, positions, _ = patches.shape
        tokens = self.norm(patches)
        maps, shorter = [], None
        for index, segment in enumerate(self.segments):
            halvings = len(self.segments) - 1 - index
            attended, weights = segment(tokens[-(frames >> halvings) :], 0, output_attentions)
            if weights is not None:
                maps.append(weights)
            if shorter is not None:
                own, shared = attended.chunk(2)
                attended = torch.cat([own, torch.add(self.alpha * shared, shorter, alpha=self.beta)])
            if halvings:
                shorter = segment.proj(attended)

        if self.folded is None or torch.is_grad_enabled():
            branch = self.output(drop_path(segment.proj(attended), drop_rate, (1, batch * positions, 1)))
        else:
            branch = self.folded(attended)
        return patches + branch.view_as(patches), tuple(maps)

    def unfold(self, *_: object) -> None:
        self.folded = None

    def train(self, mode: bool = True) -> "SurgformerTemporalAttention":
        if mode:
            self.unfold()
        return super().train(mode)


class SurgformerZeroLinear(nn.Linear):
    """A linear layer that starts at zero, so that a new temporal branch leaves an image model's answers alone."""


class SurgformerFloatLayerNorm(nn.LayerNorm):
    """Computes and answers in float32, whatever the precision of the model."""

    def forward(self, tokens: Tensor) -> Tensor:
        return F.layer_norm(tokens.float(), self.normalized_shape, self.weight.float(), self.bias.float(), self.eps)


class SurgformerSpatialAttention(nn.Module):
    """Attention within each frame, with a copy of the class token in each; the copies are then merged."""

    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.attention = SurgformerAttention(config)
        by_target = config.cls_aggregation == "target"
        self.cls_norm = SurgformerFloatLayerNorm(config.hidden_size, eps=config.layer_norm_eps) if by_target else None

    def forward(
        self, cls_token: Tensor, patches: Tensor, drop_rate: float, output_attentions: bool, cls_only: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        frames, batch = patches.shape[:2]
        tokens = torch.cat([cls_token[:, None].expand(frames, -1, -1, -1), patches], dim=2)
        attended, weights = self.attention(self.norm(tokens), 2, output_attentions, cls_only)
        branch = drop_path(self.attention.proj(attended), drop_rate, (frames * batch, 1, 1))
        branch = branch.unflatten(0, (frames, batch))
        if not cls_only:
            patches = patches + branch[:, :, 1:]
        merged, shares = self._merge(branch[:, :, 0])
        return cls_token + merged.to(cls_token.dtype), patches, weights, shares

    def _merge(self, per_frame: Tensor) -> tuple[Tensor, Tensor]:
        """One class token from those of the frames, and each frame's share in it, (batch, frames)."""
        if self.cls_norm is None:
            return per_frame.mean(0), torch.full_like(per_frame[..., 0].T, 1 / len(per_frame))
        # The unscaled products reach the model's width, too large for a half-precision softmax. They are
        # written as sums because autocast would take a matrix product back to half precision.
        normed = self.cls_norm(per_frame)
        shares = (normed * normed[-1]).sum(-1).T.softmax(-1)
        return (shares.T[..., None] * normed).sum(0), shares


class SurgformerMLP(nn.Module):
    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.fc1 = nn.Linear(config.hidden_size, config.intermediate_size)
        self.fc2 = nn.Linear(config.intermediate_size, config.hidden_size)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(self.norm(tokens))))


class SurgformerLayer(GradientCheckpointingLayer):
    def __init__(self, config: SurgformerConfig, drop_path_rate: float) -> None:
        super().__init__()
        self.drop_path_rate = drop_path_rate
        self.temporal = SurgformerTemporalAttention(config)
        self.spatial = SurgformerSpatialAttention(config)
        self.mlp = SurgformerMLP(config)

    def forward(
        self, cls_token: Tensor, patches: Tensor, output_attentions: bool, cls_only: bool
    ) -> tuple[Tensor, Tensor, BlockWeights]:
        """With `cls_only` the class token is exact and the patches are left unfinished."""
        rate = self.drop_path_rate if self.training else 0.0
        patches, temporal_maps = self.temporal(patches, rate, output_attentions)
        cls_token, patches, spatial_map, shares = self.spatial(cls_token, patches, rate, output_attentions, cls_only)

        cls_branch = self.mlp(cls_token)
        patch_branch = None if cls_only else self.mlp(patches)
        if rate:  # One draw for a clip's class token and its patches alike.
            kept = drop_path(torch.ones_like(cls_branch[:, :1]), rate, (len(cls_token), 1))
            cls_branch = cls_branch * kept
            patch_branch = None if patch_branch is None else patch_branch * kept[:, None]
        if patch_branch is not None:
            patches = patches + patch_branch
        return cls_token + cls_branch, patches, BlockWeights(spatial_map, temporal_maps, shares)
