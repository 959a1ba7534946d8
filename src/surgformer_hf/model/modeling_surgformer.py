"""Surgformer (Yang, Luo, Wang and Chen, MICCAI 2024) as transformers models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput, can_return_tuple

from .configuration_surgformer import START_FROM_BACKBONE, SurgformerConfig
from .hub_defaults import ModelDefaults
from .input_error import InputError
from .layers import SurgformerEmbeddings, SurgformerLayer, SurgformerZeroLinear

# A batch of `load_clip_dataset` may carry these beside the model's inputs.
_BATCH_COLUMNS = frozenset({"video", "time", "seconds"})


@dataclass
class SurgformerModelOutput(ModelOutput):
    """
    Args:
        last_hidden_state: (batch, 1 + frames × patches, width), normalised: the class token, then frame by frame.
        pooler_output: (batch, width), the normalised class token.
        hidden_states: The tokens after the embeddings and after each block, laid out as above, not normalised.
        attentions: For each block, (batch, frames, heads, 1 + patches, 1 + patches).
        temporal_attentions: For each block and each segment, shortest first, (batch, patches, heads, length, length).
        aggregation_weights: For each block, (batch, frames): each frame's share in the class token.
    """

    last_hidden_state: Tensor | None = None
    pooler_output: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    temporal_attentions: tuple[tuple[Tensor, ...], ...] | None = None
    aggregation_weights: tuple[Tensor, ...] | None = None


@dataclass
class SurgformerClassifierOutput(ModelOutput):
    """The loss, logits of shape (batch, phases), and the optional fields of `SurgformerModelOutput`."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    temporal_attentions: tuple[tuple[Tensor, ...], ...] | None = None
    aggregation_weights: tuple[Tensor, ...] | None = None


class SurgformerPreTrainedModel(ModelDefaults, PreTrainedModel):
    config_class = SurgformerConfig
    base_model_prefix = "surgformer"
    main_input_name = "pixel_values"
    input_modalities = "video"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _can_compile_fullgraph = True
    _no_split_modules = ("SurgformerEmbeddings", "SurgformerLayer")

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *arguments: Any, **options: Any) -> Any:
        """As in transformers, but another model's weights are refused, where they would be passed over."""
        name, wants_loading_info = pretrained_model_name_or_path, options.pop("output_loading_info", False)
        model, loading = super().from_pretrained(name, *arguments, output_loading_info=True, **options)
        if any(key.endswith("layers.0.spatial.attention.qkv.weight") for key in loading["missing_keys"]):
            raise InputError(f"does not hold a Surgformer's weights; {START_FROM_BACKBONE}", name)
        return (model, loading) if wants_loading_info else model

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        std = self.config.initializer_range
        if isinstance(module, SurgformerZeroLinear):
            init.zeros_(module.weight)
            init.zeros_(module.bias)
        elif isinstance(module, nn.Linear | nn.Conv2d):
            init.trunc_normal_(module.weight, std=std)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, SurgformerEmbeddings):
            init.trunc_normal_(module.cls_token, std=std)
            init.trunc_normal_(module.position_embeddings, std=std)
            init.zeros_(module.time_embeddings)
        elif isinstance(module, nn.MultiheadAttention):
            module._reset_parameters()
        elif reset := getattr(module, "reset_parameters", None):  # Norms, and whatever a derived class adds.
            reset()


class SurgformerModel(SurgformerPreTrainedModel):
    """The backbone: features of a clip whose last frame is the one in question.

    It takes normalised clips, (batch, frames, 3, height, width), and gives a `SurgformerModelOutput`.

    >>> config = SurgformerConfig(image_size=32, hidden_size=48, num_hidden_layers=2)
    >>> SurgformerModel(config)(torch.randn(1, 16, 3, 32, 32)).pooler_output.shape
    torch.Size([1, 48])
    """

    def __init__(self, config: SurgformerConfig) -> None:
        config.settle()
        super().__init__(config)
        depth = config.num_hidden_layers
        self.embeddings = SurgformerEmbeddings(config)
        self.layers = nn.ModuleList(
            SurgformerLayer(config, config.drop_path_rate * index / max(depth - 1, 1)) for index in range(depth)
        )
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings.projection

    def set_input_embeddings(self, projection: nn.Conv2d) -> None:
        self.embeddings.projection = projection

    @can_return_tuple
    def forward(
        self,
        pixel_values: Tensor,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        pooled_only: bool = False,
        interpolate_pos_encoding: bool = False,
    ) -> SurgformerModelOutput:
        """
        Args:
            pixel_values: Normalised clips, (batch, frames, channels, height, width), oldest frame first.
            pooled_only: Leave out `last_hidden_state`, which spares most of the last block's work.
            interpolate_pos_encoding: Take pictures of another size, by resizing the position embeddings.
        """
        self._check_input(pixel_values, interpolate_pos_encoding)
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        may_skip_patches = pooled_only and not (output_attentions or output_hidden_states)

        cls_token, patches = self.embeddings(pixel_values)
        hidden_states, weights = [], []
        for index, layer in enumerate(self.layers, start=1):
            if output_hidden_states:
                hidden_states.append(_join_tokens(cls_token, patches))
                cls_token, patches = _split_tokens(hidden_states[-1], len(patches))
            cls_only = may_skip_patches and index == len(self.layers)
            cls_token, patches, block_weights = layer(cls_token, patches, output_attentions, cls_only)
            weights.append(block_weights)

        tokens = cls_token[:, None] if may_skip_patches else _join_tokens(cls_token, patches)
        normed = self.norm(tokens)
        spatial, temporal, aggregation = zip(*weights, strict=True) if output_attentions else (None, None, None)
        return SurgformerModelOutput(
            last_hidden_state=None if pooled_only else normed,
            pooler_output=normed[:, 0],
            hidden_states=(*hidden_states, tokens) if output_hidden_states else None,
            attentions=spatial,
            temporal_attentions=temporal,
            aggregation_weights=aggregation,
        )

    def _check_input(self, pixel_values: Tensor, takes_any_size: bool) -> None:
        channels, side, patch = self.config.num_channels, self.config.image_size, self.config.patch_size
        shape = tuple(pixel_values.shape)
        if len(shape) != 5 or shape[2] != channels:
            raise ValueError(f"pixel_values must be (batch, frames, {channels}, height, width), not {shape}")
        if shape[3:] != (side, side) and not takes_any_size:
            raise ValueError(
                f"pixel_values must be of {side}×{side} pictures, not {shape[3]}×{shape[4]}, "
                "unless you pass interpolate_pos_encoding=True"
            )
        if shape[3] % patch or shape[4] % patch:
            raise ValueError(f"pictures of {shape[3]}×{shape[4]} do not divide into patches of {patch}×{patch}")
        if not pixel_values.is_floating_point():
            raise ValueError(f"pixel_values must be normalised by the video processor, not {pixel_values.dtype}")
        self.config.check_clip_length(pixel_values.shape[1])


class SurgformerForVideoClassification(SurgformerPreTrainedModel):
    """Says which phase the last frame of a clip shows.

    It takes normalised clips, (batch, frames, 3, height, width), and gives logits, (batch, phases). For another loss,
    set `loss_function` to a function of `(labels, logits, config)`, as in transformers, or to one of torch's losses.

    >>> from transformers import AutoModel, AutoVideoProcessor
    >>> model = AutoModel.from_pretrained("surgformer-cholec80")
    >>> inputs = AutoVideoProcessor.from_pretrained("surgformer-cholec80")("case.mp4", at_seconds=30)
    >>> model(**inputs).logits.shape
    torch.Size([1, 7])
    """

    accepts_loss_kwargs = False  # The loss is a batch's mean, so the Trainer must divide it when it accumulates.

    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__(config)
        self.surgformer = SurgformerModel(config)
        self.dropout = nn.Dropout(config.classifier_dropout)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.loss_function: Callable[..., Tensor] = phase_loss
        self.post_init()

    def __setattr__(self, name: str, value: Any) -> None:
        # torch would take one of its losses for a layer: it would be saved with the weights, and never be called.
        if name == "loss_function" and isinstance(value, nn.Module):
            value = partial(_torch_loss, value)
        super().__setattr__(name, value)

    def forward(
        self,
        pixel_values: Tensor,
        labels: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        interpolate_pos_encoding: bool = False,
        **columns: Any,
    ) -> SurgformerClassifierOutput | tuple[Tensor, ...]:
        """
        Args:
            pixel_values: Normalised clips, (batch, frames, channels, height, width), oldest frame first.
            labels: Phase ids, (batch,), or probabilities, (batch, phases), for the cross-entropy loss. With another
                `config.problem_type`, a target for each output.
            interpolate_pos_encoding: Take pictures of another size, by resizing the position embeddings.
            columns: A batch's `video`, `time` and `seconds`, which are passed over.
        """
        if unknown := [name for name in columns if name not in _BATCH_COLUMNS]:
            raise TypeError(f"Surgformer takes no argument {', '.join(unknown)}")
        features = self.surgformer(
            pixel_values,
            output_attentions,
            output_hidden_states,
            pooled_only=True,
            interpolate_pos_encoding=interpolate_pos_encoding,
            return_dict=True,
        )
        logits = self.classifier(self.dropout(features.pooler_output))
        output = SurgformerClassifierOutput(
            loss=None if labels is None else self.loss_function(labels, logits.float(), self.config),
            logits=logits,
            hidden_states=features.hidden_states,
            attentions=features.attentions,
            temporal_attentions=features.temporal_attentions,
            aggregation_weights=features.aggregation_weights,
        )
        as_dict = self.config.return_dict if return_dict is None else return_dict
        return output if as_dict else output.to_tuple()


def _join_tokens(cls_token: Tensor, patches: Tensor) -> Tensor:
    return torch.cat([cls_token[:, None], patches.transpose(0, 1).flatten(1, 2)], dim=1)


def _split_tokens(tokens: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """Going on from these puts a returned hidden state on the way to the logits, so that it gets a gradient."""
    return tokens[:, 0], tokens[:, 1:].unflatten(1, (frames, -1)).transpose(0, 1).contiguous()


def _torch_loss(loss: nn.Module, labels: Tensor, logits: Tensor, config: PreTrainedConfig) -> Tensor:
    return loss.to(logits.device)(logits, labels.to(logits.device))


def phase_loss(labels: Tensor, logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """As in transformers, except that without a problem type, labels that are floats are probabilities."""
    labels, problem_type = labels.to(logits.device), config.problem_type
    if problem_type == "regression" or (problem_type is None and logits.shape[1] == 1):
        return F.mse_loss(logits, labels.float().reshape_as(logits))
    if problem_type == "multi_label_classification":
        return F.binary_cross_entropy_with_logits(logits, labels.float().reshape_as(logits))
    if not labels.is_floating_point() and labels.numel() == len(logits):
        return F.cross_entropy(logits, labels.long().flatten())
    # A check of the values would split a compiled graph.
    if labels.shape != logits.shape or (not torch.compiler.is_compiling() and ((labels.sum(1) - 1).abs() > 0.02).any()):
        raise ValueError(
            "labels must be whole phase ids, or rows of probabilities that add up to 1; for other targets, "
            "set problem_type to 'multi_label_classification' or 'regression'"
        )
    return F.cross_entropy(logits, labels.float())
