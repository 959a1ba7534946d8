"""The Trainer's settings, with the paper's recipe as their defaults."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any, Self

from transformers import TrainingArguments
from transformers.trainer_utils import IntervalStrategy

from ...errors import InputError
from ..data_arguments import setting
from .scoring import LOGGED_METRICS
from .trainer_options import note_idle, refuse_unsupported

_REFERENCE_BATCH = 64

# Left as None, these follow from the data. The Trainer's own checks are shown its defaults.
_LEFT_OPEN = {"eval_strategy": "no", "load_best_model_at_end": False, "warmup_steps": 0}


@dataclass
class PhaseTrainingArguments(TrainingArguments):
    output_dir: str = setting("trainer_output", "The folder for the model, its checkpoints and its scores.")
    seed: int = setting(42, "It decides the fresh weights, the order of the clips and their augmentation.")
    learning_rate: float | None = setting(None, "The peak rate as it is, in place of the scaled base rate.")
    base_learning_rate: float = setting(5e-4, "The peak rate for a total batch of 64; it is scaled to yours.")
    base_min_learning_rate: float = setting(1e-6, "The rate at the end, scaled likewise.")
    warmup_epochs: float = setting(5.0, "Epochs of linear warm-up, unless --warmup_steps is given.")
    warmup_steps: float | None = setting(None, "Steps of linear warm-up; below 1, their share of the run.")
    layer_decay: float = setting(0.75, "Each layer's rate as a share of the next one's.")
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
    activation_checkpointing: bool | None = field(
        default=None, metadata={"help": "Compute activations again, to save memory.", "nargs": "?", "const": True}
    )
    remove_unused_columns: bool = False
    ddp_find_unused_parameters: bool | None = False
    license: str | None = setting(None, "The model card's licence, where the data and starting weights leave it open.")

    def __post_init__(self) -> None:
        stand_ins = {name: value for name, value in _LEFT_OPEN.items() if getattr(self, name) is None}
        # The Trainer takes --eval_strategy for --do_eval, which here would mean not to train.
        as_given = dict.fromkeys(stand_ins) | {"do_eval": self.do_eval}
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

    def scaled(self, base_rate: float) -> float:
        return base_rate * (self.total_batch_size / _REFERENCE_BATCH)

    def settled(self, trains: bool, has_validation: bool) -> Self:
        """A checked copy for one run, with what was left open filled in."""
        self._check_values()
        refuse_unsupported(self)
        args = copy.copy(self)
        args._choose_checkpoint(trains, has_validation)
        note_idle(args)
        if super().n_gpu > 1:
            warnings.warn(f"one of {super().n_gpu} GPUs is used; for all, start with `accelerate launch`", stacklevel=1)
        args.dataloader_drop_last = False  # Training drops its last, short batch anyway, and scoring must not.
        return args

    def _check_values(self) -> None:
        for name in ("per_device_train_batch_size", "gradient_accumulation_steps", "learning_rate", "layer_decay"):
            if not getattr(self, name) > 0:
                raise InputError(f"--{name} must be above 0, not {getattr(self, name)}")
        if not (self.max_steps > 0 or (self.max_steps < 0 and self.num_train_epochs > 0)):
            raise InputError("--num_train_epochs and --max_steps must be above 0")
        if not 0 <= self.label_smoothing_factor < 1:
            raise InputError(f"--label_smoothing_factor must be from 0 to below 1, not {self.label_smoothing_factor}")
        if not self.warmup_epochs >= 0:
            raise InputError(f"--warmup_epochs must be 0 or more, not {self.warmup_epochs}")
        if (self.metric_for_best_model or "loss").removeprefix("eval_") not in LOGGED_METRICS:
            raise InputError(f"--metric_for_best_model must be one of {', '.join(LOGGED_METRICS)}")

    def _choose_checkpoint(self, trains: bool, has_validation: bool) -> None:
        """Keep the best checkpoint on the validation videos, or without any, the last. Test videos have no say."""
        if not (trains and has_validation):
            for name in ("eval_strategy", "eval_on_start", "load_best_model_at_end", "metric_for_best_model"):
                if trains and getattr(self, name) not in (None, False, "no"):
                    raise InputError(f"--{name} needs validation videos: name them with --validation_videos")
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
        if self.load_best_model_at_end is None:
            self.load_best_model_at_end = can_choose
            if not can_choose:
                warnings.warn("the last weights are kept: no checkpoint is saved at each validation", stacklevel=1)
        if self.metric_for_best_model is None and self.eval_strategy != "no":
            self.metric_for_best_model = "strict_jaccard"
            self.greater_is_better: bool | None = self.greater_is_better is not False
