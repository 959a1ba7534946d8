"""The Trainer with the paper's recipe: layer decay, augmentation on the device, and scores by video."""

import inspect
import math
from collections.abc import Sized
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler
from transformers import PreTrainedModel, Trainer, TrainerCallback

from ...checkpoints.named_models import is_stock, makes_causal_clips, save_code_with
from ...errors import InputError, listed, setting_name
from ...labels.names import name_key
from ...model.layers import SurgformerAttention
from ...model.video_classifiers import clips_argument, logits_in, phase_names
from ...runtime.smoothing import count_transitions
from ...timeline import Timeline
from .augmentation import ClipAugmentation, normalized
from .clips import PIXELS, as_uint8
from .layer_decay import parameter_groups
from .preemption import heed_only_parents_sigterm
from .scoring import RowsInTime
from .training_arguments import SurgformerTrainingArguments


class SurgformerTrainer(Trainer):
    """transformers' `Trainer` with the paper's recipe, for any video classifier. `surgformer train` runs on it.

    It takes the same arguments. The data sets are splits of `load_clip_dataset`, and `processing_class` is their
    processor. `evaluate` and `predict` give the figures of `phase_metrics`. A validation split chooses the checkpoint,
    and a test split never does.

    In training, `labels` are probabilities, (clips, phases), since they are smoothed and mixed. A further column
    reaches a model whose `forward` names it, and is mixed as the labels are.

    >>> from surgformer_hf import from_backbone, load_clip_dataset
    >>> model, processor = from_backbone("surgformer-cholec80", ["Preparation", "Other"])
    >>> clips = load_clip_dataset(
    ...     "cholec80", processor, phases=["Preparation", "Other"], splits={"train": 1}, label_fps=25
    ... )
    >>> args = SurgformerTrainingArguments("run", train_every=2)
    >>> SurgformerTrainer(model, args, train_dataset=clips["train"], processing_class=processor).steps_per_epoch
    2
    """

    def __init__(
        self,
        model: Any = None,
        args: SurgformerTrainingArguments | None = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        **options: Any,
    ) -> None:
        args = args or SurgformerTrainingArguments()
        if not isinstance(args, SurgformerTrainingArguments):
            raise InputError(f"args must be SurgformerTrainingArguments, not {type(args).__name__}")
        if not makes_causal_clips(type(processing_class)):
            raise InputError("processing_class must be the SurgformerVideoProcessor that the clips were loaded with")
        if not isinstance(train_dataset, Sized | None):
            raise InputError("the schedule needs the number of clips, so train_dataset cannot be an iterable data set")
        evaluated = eval_dataset.values() if isinstance(eval_dataset, dict) else [eval_dataset]
        watches_test = any(str(getattr(clips, "split", None)) == "test" for clips in evaluated)
        args = args.settled(train_dataset is not None, eval_dataset is not None, watches_test)
        super().__init__(model, args, data_collator, train_dataset, eval_dataset, processing_class, **options)

        for clips in (train_dataset, *evaluated):
            self._check_phases(clips)
        save_code_with(self.network)
        if args.ddp_find_unused_parameters is None:  # Looking for them takes time, and Surgformer has none.
            args.ddp_find_unused_parameters = not is_stock(self.network)
        self.augmentation = ClipAugmentation(
            args.augmentation, processing_class, self.network.config.num_labels, args.label_smoothing_factor
        )
        self.label_smoother = None  # The augmentation smooths the labels, before it mixes them.
        self.model_accepts_loss_kwargs = False  # A model's loss is its batch's mean.
        self.add_callback(_StopOnDivergence())
        self._position = (-1, 0)
        self._trained_clips = _every_nth_second(as_uint8(train_dataset), args.train_every)

    @property
    def network(self) -> PreTrainedModel:
        """The model, without peft's wrapper."""
        return self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model

    @property
    def steps_per_epoch(self) -> int:
        clips, batch = len(self._trained_clips), self.args.total_batch_size
        if clips < batch:
            raise InputError(f"the training split has {clips} clips, fewer than the total batch of {batch}")
        return clips // batch

    @property
    def total_steps(self) -> int:
        by_epochs = math.ceil(self.args.num_train_epochs * self.steps_per_epoch)
        return self.args.max_steps if self.args.max_steps > 0 else by_epochs

    def learn_transitions(self) -> None:
        """Record in the config how the training videos' phases follow each other, which smoothing goes by."""
        config = self.network.config
        config.smoothing = None  # That of the starting weights was calibrated for those.
        if RowsInTime.can_place(self.train_dataset):
            rows = RowsInTime(self.train_dataset)
            timelines = (Timeline(phase_ids, rows.phases) for phase_ids in rows.truth().values())
            config.smoothing = count_transitions(timelines, len(rows.phases))

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        """Each run of `train` comes here once, with the model that it trains."""
        self.learn_transitions()
        self.optimizer: torch.optim.Optimizer | None
        if self.optimizer is None:
            args = self.args
            for module in self.model.modules():
                if isinstance(module, SurgformerAttention) and module.qkv.bias.requires_grad:
                    module.qkv.bias.register_hook(_without_key_part)
            optimizer_class, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(
                args, self.model
            )
            groups = parameter_groups(self.network, args.learning_rate, args.layer_decay, args.weight_decay)
            self.optimizer = optimizer_class(groups, **options)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if self.args.warmup_steps is None:
            self.args.warmup_steps = min(round(self.args.warmup_epochs * self.steps_per_epoch), num_training_steps)
        return super().create_scheduler(num_training_steps, optimizer)

    def get_train_dataloader(self) -> DataLoader[Any]:
        """Whole batches only, so that the steps are the same however the total batch is divided among ranks."""
        sampler = RandomSampler(self._trained_clips, num_samples=self.steps_per_epoch * self.args.total_batch_size)
        return self._load(self._trained_clips, self.args.train_batch_size, sampler)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        if (clips := self.eval_dataset if eval_dataset is None else eval_dataset) is None:
            raise InputError("there is nothing to evaluate: give an eval_dataset")
        return self.get_test_dataloader(clips)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader[Any]:
        self._check_phases(test_dataset)
        return self._load(as_uint8(test_dataset), self.args.eval_batch_size)

    def save_model(self, output_dir: str | None = None, **options: Any) -> None:
        """The Trainer stores its arguments beside the weights, and they must not show where the user's folders are."""
        self.args: Any
        args, self.args = self.args, self.args.without_paths()
        if output_dir and Path(output_dir).name == f"checkpoint-{self.state.global_step}":
            # Some models, such as ViViT, rename their weights for the file. The Trainer would not rename them back
            # when it resumes or takes the best checkpoint, and would go on without them.
            self.model.save_pretrained = partial(self.model.save_pretrained, save_original_format=False)
        try:
            super().save_model(output_dir or args.output_dir, **options)
        finally:
            self.args = args
            self.model.__dict__.pop("save_pretrained", None)

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        # Every draw follows from the seed and the place in the run, so a resumed run repeats an unbroken one.
        step = self.state.global_step
        self._position = (step, self._position[1] + 1 if self._position[0] == step else 0)
        place = np.random.SeedSequence([self.args.seed, self.args.process_index, *self._position])
        torch.manual_seed(int(place.generate_state(1)[0]))

        if (inputs["labels"] < 0).any():
            raise InputError(
                'a training clip has no label; leave those out with filter(lambda row: row["labels"] >= 0)'
            )
        names = [PIXELS, "labels", *self._mixed_columns(inputs)]
        augmented = dict(zip(names, self.augmentation(*(inputs[name] for name in names)), strict=True))
        return super().training_step(model, {**inputs, **augmented}, num_items_in_batch)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """`compute_loss_func`'s, or else the model's own, or else the cross-entropy."""
        arguments, labels = self._forward_arguments(inputs), inputs["labels"]
        if self.compute_loss_func or _takes_soft_labels(self.network):
            return super().compute_loss(model, arguments | {"labels": labels}, return_outputs, num_items_in_batch)
        outputs = model(**arguments)
        loss = F.cross_entropy(logits_in(outputs).float(), labels)
        if (further_loss := getattr(outputs, "loss", None)) is not None:
            loss = loss + further_loss
        return (loss, outputs) if return_outputs else loss

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[None, Any, Any]:
        """No loss here: a mean for each batch would depend on how the batches fall among the ranks."""
        arguments = self._forward_arguments({**inputs, PIXELS: normalized(inputs[PIXELS], self.processing_class)})
        with torch.no_grad():
            return None, logits_in(model(**arguments)).float(), inputs.get("labels")

    def evaluation_loop(self, dataloader: Any, *arguments: Any, metric_key_prefix: str = "eval", **options: Any) -> Any:
        """Add the phases' cross-entropy and the scores by video to what any `compute_metrics` gives."""
        output = super().evaluation_loop(dataloader, *arguments, metric_key_prefix=metric_key_prefix, **options)
        if output.label_ids is None or self.preprocess_logits_for_metrics:
            return output
        logits, labels = torch.from_numpy(output.predictions), torch.from_numpy(output.label_ids)
        figures = {"loss": F.cross_entropy(logits, labels).item()}
        if RowsInTime.can_place(dataloader.dataset):
            figures |= RowsInTime(dataloader.dataset).scores(output.predictions)
        named = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        return output._replace(metrics=named | output.metrics)

    def _check_phases(self, clips: Any) -> None:
        """The model's names for its outputs are saved with it, and every later result goes by them."""
        if not RowsInTime.can_place(clips):
            return
        labelled, modelled = clips.features["labels"].names, list(phase_names(self.network.config))
        if list(map(name_key, labelled)) != list(map(name_key, modelled)):
            raise InputError(
                f"the clips' phases are {listed(labelled)}, and the model's {listed(modelled)}; load it with "
                "id2label=dict(enumerate(phases)), and for another number of them, ignore_mismatched_sizes=True"
            )

    def _forward_arguments(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """The clips, under the model's name for them, and the columns that its `forward` names, but for the labels."""
        named = inspect.signature(self.network.forward).parameters.keys() - {PIXELS, "labels"}
        return {clips_argument(self.network): inputs[PIXELS]} | {name: inputs[name] for name in named & inputs.keys()}

    def _mixed_columns(self, inputs: dict[str, Any]) -> list[str]:
        """Mixup and CutMix make a clip of two, so what else a row says of its clip must be mixed too."""
        if not self.augmentation.mixers:
            return []
        columns = {name: value for name, value in inputs.items() if name not in (PIXELS, "labels")}
        floats = [name for name, value in columns.items() if torch.is_tensor(value) and value.is_floating_point()]
        for name in (columns.keys() & self._forward_arguments(inputs).keys()).difference(floats):
            raise InputError(
                f"the column {name} does not hold floats, so it cannot be mixed as its clips are; give floats, "
                "such as one-hot rows, or set mixup_alpha=0 and cutmix_alpha=0"
            )
        return floats

    def _load(self, clips: Any, batch_size: int, sampler: RandomSampler | None = None) -> DataLoader[Any]:
        args = self.args
        loader = DataLoader(
            clips,
            batch_size,
            sampler=sampler,
            collate_fn=self.data_collator,
            num_workers=args.dataloader_num_workers,
            worker_init_fn=heed_only_parents_sigterm,
            pin_memory=args.dataloader_pin_memory,
            # A loader for validation is made for each pass, so its workers must end with that.
            persistent_workers=args.dataloader_persistent_workers and sampler is not None,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
        )
        return self.accelerator.prepare(loader)  # From here on its batches arrive on the device.


def _every_nth_second(clips: Any, seconds: int) -> Any:
    """Of each video's rows, the first in each stretch of so many seconds."""
    if seconds == 1 or clips is None:
        return clips
    if not RowsInTime.can_place(clips):
        raise InputError(f"{setting_name('train_every')} needs the clips' video and time")
    table = clips.select_columns(["video", "time"]).with_format("pandas")[:]
    return clips.select(np.flatnonzero(~table.assign(time=table["time"] // seconds).duplicated()))


def _takes_soft_labels(model: PreTrainedModel) -> bool:
    """transformers' own classifiers would take probabilities for the targets of a multi-label problem."""
    is_transformers = any(kind.__module__.startswith("transformers.models.") for kind in type(model).__mro__)
    parameters = inspect.signature(model.forward).parameters.values()
    return not is_transformers and any(each.name == "labels" or each.kind == each.VAR_KEYWORD for each in parameters)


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
