"""The settings of the model and of its augmentation. The defaults are the paper's recipe."""

from dataclasses import dataclass
from typing import Literal

from ...errors import InputError, setting_name
from ...runtime.run_options import RemoteCode
from ...settings import Settings, setting
from ..data_arguments import SIZES, InputArguments

_RATES, _SHARES, _FACTORS = (0, 0.99), (0, 1), (0, 100)


@dataclass(frozen=True, kw_only=True)
class ModelArguments(RemoteCode, InputArguments):
    """What is left unset comes from the starting weights, or else from the paper's model."""

    keep_architecture: bool = setting(False, "Train a TimeSformer, VideoMAE, ViViT or V-JEPA 2 as the model it is.")
    num_frames: int | None = setting(None, "Frames in a clip.", within=SIZES)
    test_num_frames: int | None = setting(None, "Frames in a clip on the test split, if different.", within=SIZES)
    temporal_attention: Literal["hierarchical", "global"] | None = setting(None, "hierarchical (HTA) or global.")
    cls_aggregation: Literal["target", "mean"] | None = setting(None, "target (TFA) or mean (MA).")
    num_temporal_segments: int | None = setting(None, "The segments of hierarchical attention.", within=SIZES)
    segment_alpha: float | None = setting(None, "The paper's α, with which segments are merged.", within=_FACTORS)
    segment_beta: float | None = setting(None, "The paper's β, likewise.", within=_FACTORS)
    drop_path_rate: float | None = setting(None, "Stochastic depth in the last block.", within=_RATES)
    classifier_dropout: float | None = setting(None, "Dropout before the head.", within=_RATES)
    patch_size: int | None = setting(None, "The side of a patch, in pixels.", within=SIZES)
    hidden_size: int | None = setting(None, "The width of a token.", within=SIZES)
    intermediate_size: int | None = setting(None, "The width inside each MLP.", within=SIZES)
    num_hidden_layers: int | None = setting(None, "The number of blocks.", within=SIZES)
    num_attention_heads: int | None = setting(None, "The heads of each attention.", within=SIZES)
    freeze_layers: int = setting(0, "Freeze the embeddings and this many of the lowest blocks.")
    attn_implementation: str | None = setting(None, "The attention kernel: sdpa, the default, or eager.")
    lora_rank: int = setting(0, "Above 0, train LoRA adapters of this rank in place of the blocks.", within=(0, 4096))
    lora_alpha: float | None = setting(
        None, "The adapters' scale times their rank; 2 × rank if unset.", within=(0, 1e6)
    )
    lora_dropout: float = setting(0.0, "On the adapters' input.", within=_RATES)
    lora_targets: list[str] | None = setting(None, "Of qkv, proj, output, fc1 and fc2; all by default.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lora_rank and self.model_name_or_path is None:
            raise InputError(f"LoRA adapts pretrained weights: name them with {setting_name('model_name_or_path')}")
        if self.keep_architecture and self.model_name_or_path is None:
            raise InputError(f"{setting_name('keep_architecture')} needs {setting_name('model_name_or_path')}")
        for name in ("lora_alpha", "lora_dropout", "lora_targets"):
            if getattr(self, name) and not self.lora_rank:
                raise InputError(f"{setting_name(name)} needs {setting_name('lora_rank')}")


@dataclass(frozen=True, kw_only=True)
class AugmentationArguments(Settings):
    augment: bool = setting(True, "False turns off all augmentation, Mixup and CutMix included.")
    randaugment_ops: int = setting(4, "Operations drawn for a clip; each is applied half the time.", within=_FACTORS)
    randaugment_magnitude: float = setting(7.0, "Their strength, of 10.", within=(0, 10))
    randaugment_magnitude_std: float = setting(0.5, "The deviation of that strength.", within=(0, 10))
    min_crop_area: float = setting(0.7, "The least share of the picture that a crop keeps; 1 for none.", within=_SHARES)
    flip_probability: float = setting(0.5, "The chance that a clip is mirrored.", within=_SHARES)
    erase_probability: float = setting(0.25, "The chance that a rectangle is filled with noise.", within=_SHARES)
    mixup_alpha: float = setting(0.8, "0 turns Mixup off.", within=_FACTORS)
    cutmix_alpha: float = setting(1.0, "0 turns CutMix off.", within=_FACTORS)
