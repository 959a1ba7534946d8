"""The settings for training a memory model."""

import math
from dataclasses import dataclass, field

from ...errors import InputError
from ..data_arguments import setting


@dataclass
class MemoryArguments:
    """What is left unset comes from the encoder, or from the labels."""

    model_name_or_path: str | None = field(
        default=None,
        metadata={
            "help": "The encoder: an image backbone from transformers or timm, or a Surgformer; a Hub name or folder.",
            "aliases": ["--encoder"],
        },
    )
    image_size: int | None = setting(None, "Height and width of the encoder's input.")
    frame_interval: int | None = setting(None, "Seconds between the frames that are encoded; 4 by default.")
    crop_margin: bool | None = setting(None, "Cut the black margin from each frame; the data set's choice by default.")
    centring: float = setting(0.75, "The share of a recording's running mean that is subtracted from each feature.")
    shrinkage: float = setting(2.0, "Higher makes the classifier simpler.")
    states_per_phase: int | None = setting(
        None, "More make a phase's length more certain; 4, or fewer if one is short."
    )
    evidence_weight: float | None = setting(None, "Lower is smoother and slower to react; 0.15 for a frame every 4 s.")

    def __post_init__(self) -> None:
        if not 0 < self.shrinkage < math.inf:
            raise InputError(f"--shrinkage must be above 0, not {self.shrinkage}")
        if self.image_size is not None and not 16 <= self.image_size <= 1024:
            raise InputError(f"--image_size must be from 16 to 1024, not {self.image_size}")


@dataclass
class MemoryRunArguments:
    """Those that the Trainer has too mean the same here."""

    output_dir: str | None = setting(None, "Gets the model, its scores and the test videos' predictions.")
    do_train: bool = setting(False, "Without any --do_ flag, all splits that have videos are used.")
    do_eval: bool = setting(False, "Score the validation videos.")
    do_predict: bool = setting(False, "Score the test videos.")
    backend: str | None = setting(None, "For the encoder: torch, the default, openvino or onnx.")
    device: str | None = setting(None, "For the encoder, such as cpu or cuda:1; the accelerator by default.")
    use_cpu: bool = setting(False, "The same as --device cpu.")
    dtype: str | None = setting(None, "For the encoder: float32, the default, bfloat16 or float16.")
    seed: int | None = setting(None, "Fitting is not random, so this only deals cross-validate's folds.")
    license: str | None = setting(None, "The model card's licence, where the data and the encoder leave it open.")

    def __post_init__(self) -> None:
        if self.use_cpu and self.device not in (None, "cpu"):
            raise InputError(f"--use_cpu contradicts --device {self.device}")
