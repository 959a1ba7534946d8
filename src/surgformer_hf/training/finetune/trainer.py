"""The Trainer, with layer decay and with augmentation on the device."""

import math
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, RandomSampler, default_collate
from transformers import Trainer, TrainerCallback

from ...errors import InputError, setting_name
from ...model import SurgformerForVideoClassification
from ...model.layers import SurgformerAttention
from ...runtime.backends.optimize import has_adapters
from .augmentation import ClipAugmentation
from .layer_decay import parameter_groups
from .preemption import heed_only_parents_sigterm


class PhaseTrainer(Trainer):
    """Takes uint8 clips, a quarter of the bytes of normalised ones, and normalises them on the device."""

    def __init__(self, *, augmentation: ClipAugmentation, **kwargs: Any) -> None:
        super().__init__(data_collator=default_collate, callbacks=[_StopOnDivergence()], **kwargs)
        self.augmentation = augmentation
        self.label_smoother = None  # The augmentation smooths the labels, before it mixes them.
        self._position = (-1, 0)
        for module in self.model.modules():
            if isinstance(module, SurgformerAttention) and module.qkv.bias.requires_grad:
                module.qkv.bias.register_hook(_without_key_part)

    @property
    def surgformer(self) -> SurgformerForVideoClassification:
        """The model, without peft's wrapper."""
        return self.model.get_base_model() if has_adapters(self.model) else self.model

    @property
    def steps_per_epoch(self) -> int:
        clips, batch = len(self.train_dataset), self.args.total_batch_size
        if clips < batch:
            raise InputError(f"the training split has {clips} clips, fewer than the total batch of {batch}")
        return clips // batch

    @property
    def total_steps(self) -> int:
        by_epochs = math.ceil(self.args.num_train_epochs * self.steps_per_epoch)
        return self.args.max_steps if self.args.max_steps > 0 else by_epochs

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        self.optimizer: torch.optim.Optimizer | None
        if self.optimizer is None:
            args = self.args
            optimizer_class, options = self.get_optimizer_cls_and_kwargs(args, self.model)
            groups = parameter_groups(self.surgformer, args.learning_rate, args.layer_decay, args.weight_decay)
            self.optimizer = optimizer_class(groups, **options)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if self.args.warmup_steps is None:
            self.args.warmup_steps = min(round(self.args.warmup_epochs * self.steps_per_epoch), num_training_steps)
        return super().create_scheduler(num_training_steps, optimizer)

    def get_train_dataloader(self) -> DataLoader[Any]:
        """Whole batches only, so that the steps are the same however the total batch is divided among ranks."""
        sampler = RandomSampler(self.train_dataset, num_samples=self.steps_per_epoch * self.args.total_batch_size)
        return self._load(self.train_dataset, self.args.train_batch_size, sampler)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        return self._load(self.eval_dataset if eval_dataset is None else eval_dataset, self.args.eval_batch_size)

    def _load(self, clips: Any, batch_size: int, sampler: RandomSampler | None = None) -> DataLoader[Any]:
        args = self.args
        loader = DataLoader(
            clips,
            batch_size,
            sampler=sampler,
            num_workers=args.dataloader_num_workers,
            worker_init_fn=heed_only_parents_sigterm,
            pin_memory=args.dataloader_pin_memory,
            # A loader for validation is made for each pass, so its workers must end with that.
            persistent_workers=args.dataloader_persistent_workers and sampler is not None,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
        )
        return self.accelerator.prepare(loader)  # From here on its batches arrive on the device.

    def save_model(self, output_dir: str | None = None, **options: Any) -> None:
        """The Trainer stores its arguments beside the weights, and they must not show where the user's folders are."""
        self.args: Any
        args, self.args = self.args, self.args.without_paths()
        try:
            super().save_model(output_dir or args.output_dir, **options)
        finally:
            self.args = args

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        # Every draw follows from the seed and the place in the run, so a resumed run repeats an unbroken one.
        step = self.state.global_step
        self._position = (step, self._position[1] + 1 if self._position[0] == step else 0)
        place = np.random.SeedSequence([self.args.seed, self.args.process_index, *self._position])
        torch.manual_seed(int(place.generate_state(1)[0]))

        clips, targets = self.augmentation(inputs["pixel_values"], inputs["labels"])
        return super().training_step(model, {"pixel_values": clips, "labels": targets}, num_items_in_batch)

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[None, Any, Any]:
        """No loss here: a mean for each batch would depend on how the batches fall among the ranks."""
        with torch.no_grad():
            logits = model(pixel_values=self.processing_class.normalize_frames(inputs["pixel_values"])).logits
        return None, logits.float(), inputs["labels"]


class _StopOnDivergence(TrainerCallback):
    """The Trainer hides a NaN loss from its log, and would save such weights in place of the sound checkpoints."""

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if control.should_save or control.should_log:
            self.on_epoch_end(args, state, control, **parts)

    def on_epoch_end(self, args: Any, state: Any, control: Any, *, model: Any, **_: Any) -> None:
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise InputError(
                f"training diverged by step {state.global_step}: the weights are not numbers (NaN); "
                f"lower {setting_name('learning_rate')}, or clip with {setting_name('max_grad_norm')} 1"
            )


def _without_key_part(bias_gradient: torch.Tensor) -> torch.Tensor:
    """The softmax cancels the keys' bias, so its gradient is rounding error, which Adam would scale up into steps."""
    query, key, value = bias_gradient.chunk(3)
    return torch.cat([query, torch.zeros_like(key), value])
