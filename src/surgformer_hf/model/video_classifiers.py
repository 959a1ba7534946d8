"""What Surgformer and transformers' video classifiers each spell in their own way."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING_NAMES

from .input_error import InputError

# The others have a position embedding for each patch of each frame.
_TAKING_ANY_LENGTH = ("timesformer", "vjepa2")


def is_video_model(config: PreTrainedConfig) -> bool:
    """Whether it takes clips, not single pictures."""
    return config.model_type == "surgformer" or config.model_type in MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING_NAMES


def phase_names(config: PreTrainedConfig) -> tuple[str, ...]:
    return tuple(name for _, name in sorted((config.id2label or {}).items()))


def length_field(config: PreTrainedConfig) -> str:
    return "frames_per_clip" if hasattr(config, "frames_per_clip") else "num_frames"


def size_field(config: PreTrainedConfig) -> str:
    return "crop_size" if hasattr(config, "crop_size") else "image_size"


def clip_length(config: PreTrainedConfig) -> int:
    return getattr(config, length_field(config))


def picture_size(config: PreTrainedConfig) -> dict[str, int]:
    size = getattr(config, size_field(config))
    height, width = size if isinstance(size, Sequence) else (size, size)
    return {"height": height, "width": width}


def check_clip_length(config: PreTrainedConfig, num_frames: int) -> None:
    """Refuse a length that the model cannot take, or of which it would leave out the last frame."""
    if hasattr(config, "check_clip_length"):
        config.check_clip_length(num_frames)
        return
    kind, length, tubelet = config.model_type, clip_length(config), getattr(config, "tubelet_size", 1)
    if num_frames != length and kind not in _TAKING_ANY_LENGTH:
        raise InputError(f"this {kind} model takes only clips of {length} frames, not {num_frames}")
    group = tubelet[0] if isinstance(tubelet, Sequence) else tubelet
    if num_frames < 1 or num_frames % group:
        raise InputError(f"this {kind} model takes frames in groups of {group}, so a clip cannot have {num_frames}")


def clips_argument(model: PreTrainedModel) -> str:
    """The name under which `forward` takes the clips, such as V-JEPA 2's `pixel_values_videos`."""
    first = next(iter(inspect.signature(model.forward).parameters.values()))
    is_named = first.kind in (first.POSITIONAL_OR_KEYWORD, first.KEYWORD_ONLY)
    return first.name if is_named else model.main_input_name


def logits_in(output: Any) -> Tensor:
    """The logits in what a model returned when it was given no labels."""
    if isinstance(output, Mapping):
        return output["logits"]
    return output if isinstance(output, Tensor) else output[0]
