"""The settings for training a memory model."""

from dataclasses import dataclass, field
from typing import Literal

from ...errors import InputError, setting_name
from ..data_arguments import setting

_RANGES = {
    "image_size": (16, 1024),
    "frame_interval": (1, 600),
    "centring": (0, 1),
    "shrinkage": (1e-6, 1e6),
    "states_per_phase": (1, 32),
    "evidence_weight": (1e-6, 10),
    "smoothing_weight": (1e-6, 10),
    "tcn_stages": (1, 8),
    "tcn_layers": (1, 12),
    "tcn_width": (1, 512),
    "tcn_epochs": (1, 10_000),
}


@dataclass
class MemoryArguments:
    """What is left unset comes from the encoder, or is chosen on the training videos."""

    model_name_or_path: str | None = field(
        default=None,
        metadata={
            "help": "The encoder: an image backbone from transformers or timm, or a Surgformer; a Hub name or folder, "
            "or a file of weights with --architecture.",
            "aliases": ["--encoder"],
        },
    )
    architecture: str | None = setting(None, "timm's name for what a file of weights fits: vit_base_patch16_224, say.")
    image_mean: list[float] | None = setting(None, "The encoder's normalisation; a file of weights needs it.")
    image_std: list[float] | None = setting(None, "Likewise.")
    image_size: int | None = setting(None, "Height and width of the encoder's input.")
    frame_interval: int | None = setting(None, "Seconds between encoded frames; 4, or 2 or 1 where phases are short.")
    crop_margin: bool | None = setting(None, "Cut the black margin from each frame; the data set's choice by default.")
    centring: float = setting(0.75, "The share of a recording's running mean that is subtracted from each feature.")
    head: Literal["linear", "tcn"] | None = setting(None, "A linear classifier, or a temporal convolutional network.")
    shrinkage: float | None = setting(None, "Higher makes the linear classifier simpler.")
    previous_step: bool | None = setting(None, "Show the linear classifier the frame before too, and so movement.")
    states_per_phase: int | None = setting(None, "The HMM's. More make a phase's length more certain.")
    classify_states: bool | None = setting(None, "Tell a phase's beginning from its middle and its end.")
    evidence_weight: float | None = setting(None, "Lower makes online answers steadier and slower to react.")
    smoothing_weight: float | None = setting(None, "The same for smoothed answers.")
    online_hmm: bool = setting(True, "If false, online answers are the classifier's own.")
    tcn_stages: int = setting(1, "Each refines the answers of the one before.")
    tcn_layers: int = setting(5, "In each stage. Each doubles how far back the network sees.")
    tcn_width: int = setting(64, "The channels of each layer.")
    tcn_epochs: int | None = setting(None, "Passes over the training videos; 20, more for few, fewer for hundreds.")

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise InputError(f"{setting_name(name)} must be from {least:g} to {most:g}, not {value}")
        for name in ("shrinkage", "previous_step"):
            if self.head == "tcn" and getattr(self, name) is not None:
                raise InputError(f"{setting_name(name)} is for the linear head, and would have no effect on a TCN")
        tcn_settings = [name for name in _RANGES if name.startswith("tcn_")]
        if self.head != "tcn" and (given := [n for n in tcn_settings if getattr(self, n) != getattr(type(self), n)]):
            raise InputError(f"{setting_name(given[0])} needs {setting_name('head')} tcn")


@dataclass
class MemoryRunArguments:
    """Those that the Trainer has too mean the same here."""

    output_dir: str | None = setting(None, "Gets the model, its scores and the test videos' predictions.")
    do_train: bool = setting(False, "Without any --do_ flag, all splits that have videos are used.")
    do_eval: bool = setting(False, "Score the validation videos; without --do_train, with the model that is there.")
    do_predict: bool = setting(False, "Score the test videos, likewise.")
    replace_model: bool = setting(False, "Even if the output folder's model has other phases or another encoder.")
    backend: str | None = setting(None, "For the encoder: torch, the default, openvino or onnx.")
    device: str | None = setting(None, "For the encoder, such as cpu or cuda:1; the accelerator by default.")
    use_cpu: bool = setting(False, "The same as --device cpu.")
    dtype: str | None = setting(None, "For the encoder: float32, the default, bfloat16 or float16.")
    seed: int | None = setting(None, "For a TCN's training, and for dealing cross-validate's folds.")
    license: str | None = setting(None, "The model card's licence, where the data and the encoder leave it open.")

    def __post_init__(self) -> None:
        if self.use_cpu and self.device not in (None, "cpu"):
            raise InputError(f"{setting_name('use_cpu')} contradicts {setting_name('device')} {self.device}")
        if self.seed is not None and not 0 <= self.seed < 2**32:
            raise InputError(f"{setting_name('seed')} must be from 0 to {2**32 - 1}, not {self.seed}")
