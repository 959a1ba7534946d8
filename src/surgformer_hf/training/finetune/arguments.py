"""The settings of the model and of its augmentation. The defaults are the paper's recipe."""

from dataclasses import dataclass

from ...errors import InputError, setting_name
from ..data_arguments import setting
from .training_arguments import PhaseTrainingArguments

__all__ = ["AugmentationArguments", "ModelArguments", "PhaseTrainingArguments"]

_SIZES = (
    *("num_frames", "test_num_frames", "frame_interval", "image_size", "patch_size", "hidden_size"),
    *("intermediate_size", "num_hidden_layers", "num_attention_heads", "num_temporal_segments"),
)
_LARGEST_SIZE = 16_384


@dataclass
class ModelArguments:
    """What is left unset comes from the starting weights, or else from the paper's model."""

    model_name_or_path: str | None = setting(
        None, "Starting weights: a Surgformer, TimeSformer, ViT, MAE or DINOv2, as a Hub name, folder or file."
    )
    num_frames: int | None = setting(None, "Frames in a clip.")
    test_num_frames: int | None = setting(None, "Frames in a clip on the test split, if different.")
    frame_interval: int | None = setting(None, "Seconds between a clip's frames.")
    image_size: int | None = setting(None, "Height and width of the model's input.")
    crop_margin: bool | None = setting(None, "Cut the black margin from each frame; the data set's choice by default.")
    image_mean: list[float] | None = setting(None, "Red, green and blue, from 0 to 1, to normalise with.")
    image_std: list[float] | None = setting(None, "Likewise.")
    temporal_attention: str | None = setting(None, "hierarchical or global.")
    cls_aggregation: str | None = setting(None, "target or mean.")
    num_temporal_segments: int | None = None
    segment_alpha: float | None = None
    segment_beta: float | None = None
    drop_path_rate: float | None = None
    classifier_dropout: float | None = None
    patch_size: int | None = None
    hidden_size: int | None = None
    intermediate_size: int | None = None
    num_hidden_layers: int | None = None
    num_attention_heads: int | None = None
    freeze_layers: int = setting(0, "Freeze the embeddings and this many of the lowest blocks.")
    attn_implementation: str | None = setting(None, "The attention kernel: sdpa, the default, or eager.")
    lora_rank: int = setting(0, "Above 0, train LoRA adapters of this rank in place of the blocks' weights.")
    lora_alpha: float | None = setting(
        None, "The adapters count for this divided by the rank; twice the rank if unset."
    )
    lora_dropout: float = setting(0.0, "On the adapters' input.")
    lora_targets: list[str] | None = setting(None, "Of qkv, proj, output, fc1 and fc2; all by default.")

    def __post_init__(self) -> None:
        _check_ranges(self, drop_path_rate=0.99, classifier_dropout=0.99, lora_dropout=0.99)
        _check_ranges(self, lora_rank=4096, lora_alpha=1e6, segment_alpha=100, segment_beta=100)
        for name in _SIZES:
            if (size := getattr(self, name)) is not None and not 1 <= size <= _LARGEST_SIZE:
                raise InputError(f"{setting_name(name)} must be from 1 to {_LARGEST_SIZE}, not {size}")
        if self.lora_rank and self.model_name_or_path is None:
            raise InputError(f"LoRA adapts pretrained weights: name them with {setting_name('model_name_or_path')}")
        for name in ("lora_alpha", "lora_dropout", "lora_targets"):
            if getattr(self, name) and not self.lora_rank:
                raise InputError(f"{setting_name(name)} needs {setting_name('lora_rank')}")
        for name in ("image_mean", "image_std"):
            if (values := getattr(self, name)) is not None and (
                len(values) != 3 or not 0 <= min(values) <= max(values) <= 1
            ):
                raise InputError(f"{setting_name(name)} must be three numbers from 0 to 1, not {values}")
        if self.image_std and min(self.image_std) == 0:
            raise InputError(f"{setting_name('image_std')} must be above 0")


@dataclass
class AugmentationArguments:
    augment: bool = setting(True, "False turns off all augmentation, Mixup and CutMix included.")
    randaugment_ops: int = setting(4, "Operations drawn for a clip; each is applied with probability 0.5.")
    randaugment_magnitude: float = setting(7.0, "Of 10.")
    randaugment_magnitude_std: float = 0.5
    min_crop_area: float = setting(0.7, "The least share of the picture that a random crop keeps; 1 for no crop.")
    flip_probability: float = 0.5
    erase_probability: float = 0.25
    mixup_alpha: float = setting(0.8, "0 turns Mixup off.")
    cutmix_alpha: float = setting(1.0, "0 turns CutMix off.")

    def __post_init__(self) -> None:
        _check_ranges(self, randaugment_magnitude=10, min_crop_area=1, flip_probability=1, erase_probability=1)
        _check_ranges(self, randaugment_ops=100, randaugment_magnitude_std=10, mixup_alpha=100, cutmix_alpha=100)


def _check_ranges(arguments: object, **highest: float) -> None:
    for name, limit in highest.items():
        if (value := getattr(arguments, name)) is not None and not 0 <= value <= limit:
            raise InputError(f"{setting_name(name)} must be from 0 to {limit:g}, not {value}")
