"""The memory model: a frozen encoder under a small causal head that remembers the whole operation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import MODEL_MAPPING, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput, can_return_tuple

from .clip_sampling import clip_seconds
from .configuration_surgformer_memory import SurgformerMemoryConfig
from .hub_defaults import ModelDefaults
from .input_error import InputError
from .modeling_surgformer import SurgformerModel
from .phase_memory import HeadSettings, PhaseMemory
from .video_classifiers import is_video_model

_FRAMES_AT_ONCE = 16


@dataclass
class SurgformerMemoryOutput(ModelOutput):
    """
    Args:
        logits: (batch, phases), the log-probabilities at the last step.
        step_logits: (batch, steps, phases), those at every step, each given only the steps up to it.
        features: (batch, steps, feature_size), the encoder's.
    """

    logits: Tensor | None = None
    step_logits: Tensor | None = None
    features: Tensor | None = None


class SurgformerMemoryHead(nn.Module):
    """Holds the arrays of a `PhaseMemory`, so that they are saved and loaded with the encoder."""

    def __init__(self, config: SurgformerMemoryConfig) -> None:
        super().__init__()
        phases = config.num_labels
        shapes = config.head_shapes or {
            "weight": [phases, config.feature_size],
            "bias": [phases],
            "starts": [phases, config.states_per_phase],
            "advances": [phases],
            "exits": [phases, phases],
        }
        for name, shape in shapes.items():
            self.register_parameter(
                name, nn.Parameter(torch.empty(tuple(shape), dtype=torch.float32), requires_grad=False)
            )

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: tensor.detach().float().cpu().numpy().copy() for name, tensor in self.named_parameters()}


class SurgformerMemoryForVideoClassification(ModelDefaults, PreTrainedModel):
    """Says which phase the last frame of a recording shows, given all the frames before it.

    The head is fitted by `surgformer train --recipe few-videos`, and no gradient passes through it.

    Args:
        encoder: A loaded encoder to take, in place of a new one with random weights.

    >>> from transformers import AutoModel, AutoVideoProcessor
    >>> model, processor = AutoModel.from_pretrained("my-model"), AutoVideoProcessor.from_pretrained("my-model")
    >>> model(**processor("case.mp4", at_seconds=30)).step_logits.shape[:2]
    torch.Size([1, 8])
    """

    config_class = SurgformerMemoryConfig
    main_input_name = "pixel_values"
    input_modalities = "video"
    _supports_sdpa = True
    _keep_in_fp32_modules_strict = ("memory_head",)

    def __init__(self, config: SurgformerMemoryConfig, encoder: PreTrainedModel | None = None) -> None:
        config.check()
        super().__init__(config)
        if encoder is not None:
            self.encoder = encoder
        elif config.encoder_config.model_type == "surgformer":
            self.encoder = SurgformerModel(config.encoder_config)
        else:
            self.encoder = AutoModel.from_config(config.encoder_config, **without_pooler(config.encoder_config))
        config.encoder_config.feature_pooling = pooling_of(self.encoder)
        self.memory_head = SurgformerMemoryHead(config)
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, SurgformerMemoryHead):
            phases = self.config.num_labels
            for parameter in module.parameters():
                init.normal_(parameter, std=0.02)
            init.constant_(module.starts, 1 / (phases * self.config.states_per_phase))
            init.constant_(module.advances, 0.1)
            init.constant_(module.exits, 1 / phases)

    def head_settings(self) -> dict[str, Any]:
        """The arguments of `PhaseMemory`, besides `memory_head.arrays()`."""
        return HeadSettings(*(getattr(self.config, field.name) for field in fields(HeadSettings))).stored()

    def encode(self, pixel_values: Tensor) -> Tensor:
        """Features, (clips, feature_size), of normalised clips, (clips, `config.num_frames`, 3, height, width)."""
        return encode_clips(self.encoder, pixel_values)

    @can_return_tuple
    @torch.no_grad()
    def forward(self, pixel_values: Tensor) -> SurgformerMemoryOutput:
        """
        Args:
            pixel_values: Normalised frames from the start of each recording, (batch, steps, 3, height, width).
        """
        if pixel_values.ndim != 5 or not pixel_values.is_floating_point():
            raise InputError(
                "pixel_values must be (batch, steps, 3, height, width), normalised by the video processor, "
                f"not {pixel_values.dtype} of shape {tuple(pixel_values.shape)}"
            )
        length = self.config.num_frames
        clips = torch.from_numpy(clip_seconds(range(pixel_values.shape[1]), length, 1))
        batches = clips.split(max(_FRAMES_AT_ONCE // length, 1))
        features = torch.stack([torch.cat([self.encode(frames[rows]) for rows in batches]) for frames in pixel_values])

        memory = PhaseMemory(self.memory_head.arrays(), **self.head_settings())
        probabilities = np.stack([memory.start().push(steps) for steps in features.cpu().numpy()])
        step_logits = torch.from_numpy(probabilities).clamp(min=1e-30).log().to(features.device)
        return SurgformerMemoryOutput(logits=step_logits[:, -1], step_logits=step_logits, features=features)


def encode_clips(encoder: PreTrainedModel, pixel_values: Tensor) -> Tensor:
    """One float32 feature for each clip. An image backbone's clips have one frame."""
    return POOLINGS[pooling_of(encoder)](encoder, pixel_values.to(encoder.dtype))


def pooling_of(encoder: PreTrainedModel) -> str:
    """How a feature is taken from the encoder: as `feature_pooling` in its config says, or else as suits its kind."""
    name = getattr(encoder.config, "feature_pooling", None) or usual_pooling(encoder)
    if name not in POOLINGS:
        raise InputError(f"feature_pooling must be one of {', '.join(POOLINGS)}, not {name!r}; upgrade surgformer-hf")
    return name


def usual_pooling(encoder: PreTrainedModel) -> str:
    """Checkpoints and stored features that name no pooling have this one, so the choice must never change."""
    if encoder.config.model_type == "surgformer":
        return "clip_token"
    if is_video_model(encoder.config):
        return "clip_mean"
    if encoder.config.model_type == "timm_wrapper":
        return "pooler"
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name, _ in encoder.named_parameters())
    return "class_tokens" if has_class_token else "mean"


def _clip_token(encoder: PreTrainedModel, clips: Tensor) -> Tensor:
    return encoder(clips, pooled_only=True).pooler_output.float()


def _clip_mean(encoder: PreTrainedModel, clips: Tensor) -> Tensor:
    # V-JEPA 2's `forward` would also run the predictor that pretraining needs.
    is_jepa = encoder.config.model_type == "vjepa2"
    tokens = encoder.get_vision_features(clips) if is_jepa else encoder(clips).last_hidden_state
    return F.layer_norm(tokens.float(), tokens.shape[-1:]).mean(dim=1)


def _pooler(encoder: PreTrainedModel, clips: Tensor) -> Tensor:
    return encoder(pixel_values=clips[:, -1]).pooler_output.float()


def _mean(encoder: PreTrainedModel, clips: Tensor) -> Tensor:
    hidden = encoder(pixel_values=clips[:, -1]).last_hidden_state.float()
    return hidden.mean(dim=(2, 3) if hidden.ndim == 4 else 1)


def _class_tokens(encoder: PreTrainedModel, clips: Tensor) -> Tensor:
    """The last layer says what a picture shows, and earlier ones keep more of how it looks. Phases differ in both."""
    layers = encoder(pixel_values=clips[:, -1], output_hidden_states=True).hidden_states
    depth, width = len(layers) - 1, layers[-1].shape[-1:]
    class_tokens = [F.layer_norm(layers[depth - depth * sixths // 6][:, 0].float(), width) for sixths in (0, 1, 2)]
    return torch.cat([*class_tokens, F.layer_norm(layers[-1][:, 1:].float(), width).mean(dim=1)], dim=-1)


# Checkpoints and the feature store know a pooling by its name. To pool otherwise, add a name: never change one.
POOLINGS: dict[str, Callable[[PreTrainedModel, Tensor], Tensor]] = {
    "clip_token": _clip_token,
    "clip_mean": _clip_mean,
    "pooler": _pooler,
    "mean": _mean,
    "class_tokens": _class_tokens,
}


def without_pooler(config: PreTrainedConfig) -> dict[str, bool]:
    """Arguments that leave out a backbone's pooling layer, which most checkpoints lack and we do not use."""
    parameters = inspect.signature(MODEL_MAPPING[type(config)].__init__).parameters
    return {"add_pooling_layer": False} if "add_pooling_layer" in parameters else {}
