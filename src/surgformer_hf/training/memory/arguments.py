"""The settings for training a memory model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...errors import InputError, setting_name
from ...runtime.run_options import Hardware
from ...settings import setting
from ..data_arguments import InputArguments

_TCN_SETTINGS = ("tcn_stages", "tcn_layers", "tcn_width", "tcn_epochs")
_WEIGHTS = (1e-6, 10)


@dataclass(frozen=True, kw_only=True)
class MemoryArguments(InputArguments):
    """What is left unset comes from the encoder, or is chosen on the training videos."""

    architecture: str | None = setting(None, "What a file of weights fits, such as vit_base_patch16_224.", "NAME")
    feature_files: list[Path] = setting([], "Other sites' labelled features to train on too; files or folders.", "PATH")
    centring: float = setting(0.75, "The share of a recording's running mean to subtract from features.", within=(0, 1))
    head: Literal["linear", "tcn"] | None = setting(None, "linear, or tcn for a temporal convolutional network.", "H")
    shrinkage: float | None = setting(None, "Higher makes the linear classifier simpler.", within=(1e-6, 1e6))
    previous_step: bool | None = setting(None, "Show the linear classifier the frame before too, and so movement.")
    states_per_phase: int | None = setting(None, "The HMM's. More make a phase's length more certain.", within=(1, 32))
    classify_states: bool | None = setting(None, "Tell a phase's beginning from its middle and its end.")
    evidence_weight: float | None = setting(None, "Lower makes online answers steadier and slower.", within=_WEIGHTS)
    smoothing_weight: float | None = setting(None, "Lower makes smoothed answers smoother.", "W", within=_WEIGHTS)
    online_hmm: bool = setting(True, "Without the HMM, online answers are the classifier's own.")
    tcn_stages: int = setting(1, "Each refines the answers of the one before.", within=(1, 8))
    tcn_layers: int = setting(5, "In each stage. Each doubles how far back the network sees.", within=(1, 12))
    tcn_width: int = setting(64, "The channels of each layer.", within=(1, 512))
    tcn_epochs: int | None = setting(
        None, "Passes over the training videos; 20, more for few, fewer for hundreds.", within=(1, 10_000)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_size is not None and not 16 <= self.image_size <= 1024:
            raise InputError(f"{setting_name('image_size')} must be from 16 to 1024, not {self.image_size}")
        for name in ("shrinkage", "previous_step"):
            if self.head == "tcn" and getattr(self, name) is not None:
                raise InputError(f"{setting_name(name)} is for the linear head, and would have no effect on a TCN")
        changed = [name for name in _TCN_SETTINGS if getattr(self, name) != getattr(MemoryArguments, name)]
        if changed and self.head != "tcn":
            raise InputError(f"{setting_name(changed[0])} needs {setting_name('head')} tcn")


@dataclass(frozen=True, kw_only=True)
class MemoryRunArguments(Hardware):
    """Those that the Trainer has too mean the same here."""

    output_dir: str | None = setting(
        None, "Gets the model, or the cross-validation, with scores.", "DIR", one_call=True
    )
    do_train: bool = setting(False, "Without any --do_ flag, all splits that have videos are used.")
    do_eval: bool = setting(False, "Score the validation videos; without --do_train, with the model that is there.")
    do_predict: bool = setting(False, "Score the test videos, likewise.")
    replace_model: bool = setting(False, "Even if the output folder's model has other phases or another encoder.")
    use_cpu: bool = setting(False, "The same as --device cpu.")
    seed: int | None = setting(None, "For training, and for dealing cross-validate's folds.", within=(0, 2**32 - 1))
    license: str | None = setting(None, "The model card's licence, where the data and the weights leave it open.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.use_cpu and self.device not in (None, "cpu"):
            raise InputError(f"{setting_name('use_cpu')} contradicts {setting_name('device')} {self.device}")
