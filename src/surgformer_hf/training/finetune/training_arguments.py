"""The Trainer's settings, with the paper's recipe as their defaults."""

import argparse
import copy
import math
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Self

import torch
from transformers import TrainingArguments
from transformers.trainer_utils import IntervalStrategy

from ... import progress
from ...errors import InputError, setting_name
from ...settings import declarations
from .arguments import AugmentationArguments
from .scoring import LOGGED_METRICS
from .trainer_options import note_idle, refuse_unsupported

_REFERENCE_BATCH = 64

# Left as None, these follow from the data. The Trainer's own checks are shown its defaults.
_LEFT_OPEN = {"eval_strategy": "no", "load_best_model_at_end": False, "warmup_steps": 0}


def setting(default: Any, help: str) -> Any:
    """A field as `HfArgumentParser` reads it."""
    return field(default=default, metadata={"help": help})


def _switch(help: str) -> Any:
    """A field that may be left open, and whose flag needs no value."""
    return field(default=None, metadata={"help": help, "nargs": "?", "const": True})


def _of_augmentation(name: str) -> Any:
    """The commands' help lists these apart, as it can do that without torch."""
    return setting(declarations(AugmentationArguments)[name].default, argparse.SUPPRESS)


@dataclass
class SurgformerTrainingArguments(TrainingArguments):
    """transformers' `TrainingArguments` with the paper's recipe as the defaults, and the settings that it adds.

    Each field is the flag of `surgformer train` that has its name; `surgformer train --help-all` explains them.

    >>> args = SurgformerTrainingArguments("run", per_device_train_batch_size=16, mixup_alpha=0)
    >>> args.learning_rate, args.layer_decay, args.num_train_epochs
    (0.000125, 0.75, 50.0)
    """

    output_dir: str = setting("trainer_output", "The folder for the model, its checkpoints and its scores.")
    seed: int = setting(42, "It decides the fresh weights, the order of the clips and their augmentation.")
    learning_rate: float | None = setting(None, "The peak rate as it is, in place of the scaled base rate.")
    base_learning_rate: float = setting(5e-4, "The peak rate for a total batch of 64; it is scaled to yours.")
    base_min_learning_rate: float = setting(1e-6, "The rate at the end, scaled likewise.")
    warmup_epochs: float = setting(5.0, "Epochs of linear warm-up, unless --warmup_steps is given.")
    warmup_steps: float | None = setting(None, "Steps of linear warm-up; below 1, their share of the run.")
    layer_decay: float = setting(0.75, "Each layer's rate as a share of the next one's.")
    train_every: int = setting(1, "Train on every Nth second only, for a pilot. Scores still use every second.")
    num_train_epochs: float = 50.0
    per_device_train_batch_size: int = 8
    weight_decay: float = 0.05
    max_grad_norm: float = setting(0.0, "0 for no clipping.")
    label_smoothing_factor: float = 0.1
    lr_scheduler_type: str = "cosine_with_min_lr"
    eval_strategy: str | None = setting(None, "epoch, steps or no. By default, validation follows --save_strategy.")
    load_best_model_at_end: bool | None = setting(None, "Keep the best checkpoint; by default, if there is validation.")
    save_strategy: str = "epoch"
    save_total_limit: int | None = 2
    logging_steps: float = 50
    report_to: list[str] | None = field(default_factory=lambda: ["tensorboard"])
    activation_checkpointing: bool | None = _switch("Compute activations again, to save memory.")
    use_cpu: bool | None = _switch("Train on the CPU; by default, only where there is no accelerator.")
    remove_unused_columns: bool = False
    license: str | None = setting(None, "The model card's licence, where the data and starting weights leave it open.")

    augment: bool = _of_augmentation("augment")
    randaugment_ops: int = _of_augmentation("randaugment_ops")
    randaugment_magnitude: float = _of_augmentation("randaugment_magnitude")
    randaugment_magnitude_std: float = _of_augmentation("randaugment_magnitude_std")
    min_crop_area: float = _of_augmentation("min_crop_area")
    flip_probability: float = _of_augmentation("flip_probability")
    erase_probability: float = _of_augmentation("erase_probability")
    mixup_alpha: float = _of_augmentation("mixup_alpha")
    cutmix_alpha: float = _of_augmentation("cutmix_alpha")

    _is_settled = False

    def __post_init__(self) -> None:
        if self.use_cpu is None:  # Unless they are told, ranks on a CPU do not find each other.
            self.use_cpu = not torch.accelerator.is_available()
        stand_ins = {name: value for name, value in _LEFT_OPEN.items() if getattr(self, name) is None}
        if self.eval_strategy is None:
            stand_ins["load_best_model_at_end"] = False
        # The Trainer takes --eval_strategy for --do_eval, which here would mean not to train.
        as_given = {name: getattr(self, name) for name in (*stand_ins, "do_eval")}
        self.__dict__.update(stand_ins)
        # transformers 5.17 knows only the second name, and 5.27 deprecates it. Here either works on both.
        for suffix in ("", "_kwargs"):
            names = (f"activation_checkpointing{suffix}", f"gradient_checkpointing{suffix}")
            given = [value for name in names if (value := getattr(self, name, None)) is not None]
            self.__dict__.update(dict.fromkeys(names, given[0] if given else None))
        super().__post_init__()
        self.__dict__.update(as_given)

        if self.learning_rate is None:
            self.learning_rate = self.scaled(self.base_learning_rate)
        self.lr_scheduler_kwargs: dict[str, Any] | None
        schedule = self.lr_scheduler_kwargs or {}
        if self.lr_scheduler_type == "cosine_with_min_lr" and not schedule.keys() & {"min_lr", "min_lr_rate"}:
            floor = min(self.scaled(self.base_min_learning_rate), self.learning_rate)
            self.lr_scheduler_kwargs = schedule | {"min_lr": floor}

    @property
    def n_gpu(self) -> int:
        """At most one for each process. Given more, the Trainer uses DataParallel, which loses mixed precision."""
        return min(super().n_gpu, 1)

    @property
    def total_batch_size(self) -> int:
        return self.train_batch_size * self.gradient_accumulation_steps * self.world_size

    @property
    def augmentation(self) -> AugmentationArguments:
        return AugmentationArguments(**{name: getattr(self, name) for name in declarations(AugmentationArguments)})

    def scaled(self, base_rate: float) -> float:
        return base_rate * (self.total_batch_size / _REFERENCE_BATCH)

    def without_paths(self) -> Self:
        """A copy to store or to log, without the Hub's token, and with each absolute path cut to its last name."""
        args = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, str) and PurePath(value).is_absolute():
                setattr(args, name, PurePath(value).name)
        args.hub_token = None
        return args

    def to_dict(self) -> dict[str, Any]:
        """What TensorBoard and the other loggers record."""
        return TrainingArguments.to_dict(self.without_paths())

    def settled(self, trains: bool, has_validation: bool, watches_test: bool = False) -> Self:
        """A checked copy for one run, with what was left open filled in.

        Args:
            watches_test: Whether test videos stand in the place of validation videos. They then choose nothing.
        """
        args = copy.copy(self)
        if self._is_settled:
            return args
        self._check_values()
        refuse_unsupported(self)
        if watches_test:
            args._keep_last_checkpoint()
        args._choose_checkpoint(trains, has_validation)
        note_idle(args)
        args.hub_private_repo = self.hub_private_repo is not False
        args._is_settled = True
        if super().n_gpu > 1:
            progress.note(f"one of {super().n_gpu} GPUs is used; for all, start with `accelerate launch`")
        args.dataloader_drop_last = False  # Training drops its last, short batch anyway, and scoring must not.
        args.enable_jit_checkpoint = False  # `StopOnSigterm` does its job, always.
        return args

    def _check_values(self) -> None:
        positive = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
        length = "num_train_epochs" if self.max_steps < 0 else "max_steps"
        rules = [
            ((*positive, length, "learning_rate", "layer_decay"), lambda value: 0 < value < math.inf, "above 0"),
            (("train_every",), lambda value: value >= 1 and value % 1 == 0, "a whole number of seconds, 1 or more"),
            (("warmup_epochs", "weight_decay", "dataloader_num_workers"), lambda value: value >= 0, "0 or more"),
            (("label_smoothing_factor",), lambda value: 0 <= value < 1, "from 0 to below 1"),
            (("seed", "data_seed"), lambda value: 0 <= value < 2**32, f"from 0 to {2**32 - 1}"),
        ]
        for names, holds, demand in rules:
            for name in names:
                if (value := getattr(self, name)) is not None and not holds(value):
                    raise InputError(f"{setting_name(name)} must be {demand}, not {value}")
        if (self.metric_for_best_model or "loss").removeprefix("eval_") not in LOGGED_METRICS:
            raise InputError(f"{setting_name('metric_for_best_model')} must be one of {', '.join(LOGGED_METRICS)}")

    def _keep_last_checkpoint(self) -> None:
        if self.load_best_model_at_end or self.save_strategy == "best":
            raise InputError(
                "eval_dataset is the test split, whose scores would flatter a checkpoint that it chose; "
                'choose on a "validation" split'
            )
        self.load_best_model_at_end, self.eval_strategy = False, self.eval_strategy or IntervalStrategy.NO

    def _choose_checkpoint(self, trains: bool, has_validation: bool) -> None:
        """Keep the best checkpoint on the validation videos, or without any, the last. Test videos have no say."""
        if not (trains and has_validation):
            for name in ("eval_strategy", "eval_on_start", "load_best_model_at_end", "metric_for_best_model"):
                if trains and getattr(self, name) not in (None, False, "no"):
                    raise InputError(
                        f"{setting_name(name)} needs validation videos: "
                        f"name them with {setting_name('validation_videos')}"
                    )
            self.eval_strategy, self.load_best_model_at_end, self.eval_on_start = IntervalStrategy.NO, False, False
            return

        self.eval_steps: float | None
        self.metric_for_best_model: str | None
        if self.eval_strategy is None:
            saves = self.save_strategy
            self.eval_strategy = IntervalStrategy({"best": "epoch"}.get(saves, saves))
            if saves == "steps":
                self.eval_steps = self.eval_steps or self.save_steps
        # The best of the scored moments can be kept only if a checkpoint is saved at each.
        can_choose = self.eval_strategy != "no" and (
            self.save_strategy == "best"
            or (self.save_strategy == self.eval_strategy == "epoch")
            or (self.save_strategy == self.eval_strategy and self.save_steps == self.eval_steps)
        )
        if self.load_best_model_at_end and self.save_strategy == "no":
            raise InputError(f"{setting_name('load_best_model_at_end')} needs checkpoints to choose from")
        if self.load_best_model_at_end is None:
            self.load_best_model_at_end = can_choose
            if not can_choose:
                progress.note("the last weights are kept: no checkpoint is saved at each validation")
        if self.metric_for_best_model is None and self.eval_strategy != "no":
            self.metric_for_best_model = "strict_jaccard"
            self.greater_is_better: bool | None = self.greater_is_better is not False
