"""The Trainer, with layer decay, augmentation on the device, and scores by video."""

from typing import Any

import datasets
import evaluate
import numpy as np
import torch
from torch.utils.data import RandomSampler
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput

from .. import METRIC_PATH
from ..evaluation.frame_scores import MEASURES
from ..evaluation.protocols import PROTOCOLS
from .augmentation import ClipAugmentation
from .layer_decay import parameter_groups


class PhaseTrainer(Trainer):
    """Takes uint8 clips, a quarter of the bytes of normalised ones, and normalises them on the device."""

    def __init__(self, *, augmentation: ClipAugmentation, forgiveness: str, **kwargs: Any) -> None:
        super().__init__(data_collator=torch.utils.data.default_collate, **kwargs)
        self.augmentation, self.forgiveness = augmentation, forgiveness
        self.label_smoother = None  # The augmentation smooths the labels, before it mixes them.
        self.metric = evaluate.load(METRIC_PATH, keep_in_memory=True)
        self._position = (-1, 0)
        for name, parameter in self.model.named_parameters():
            if name.endswith("qkv.bias") and parameter.requires_grad:
                parameter.register_hook(_without_key_part)

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        self.optimizer: torch.optim.Optimizer | None
        if self.optimizer is None:
            args = self.args
            optimizer_class, options = self.get_optimizer_cls_and_kwargs(args, self.model)
            groups = parameter_groups(self.model, args.learning_rate, args.layer_decay, args.weight_decay)
            self.optimizer = optimizer_class(groups, **options)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if not self.args.warmup_steps:
            steps_per_epoch = len(self.train_dataset) // self.args.total_batch_size
            self.args.warmup_steps = min(round(self.args.warmup_epochs * steps_per_epoch), num_training_steps)
        return super().create_scheduler(num_training_steps, optimizer)

    def _get_train_sampler(self, train_dataset: Any = None) -> RandomSampler:
        """Whole batches only, so that the steps are the same however the total batch is divided among ranks."""
        clips, batch = len(self.train_dataset), self.args.total_batch_size
        if clips < batch:
            raise ValueError(f"the training split has {clips} clips, fewer than the total batch of {batch}")
        return RandomSampler(self.train_dataset, num_samples=clips - clips % batch)

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        # Every draw follows from the seed and the place in the run, so a resumed run repeats an unbroken one.
        step = self.state.global_step
        self._position = (step, self._position[1] + 1 if self._position[0] == step else 0)
        place = np.random.SeedSequence([self.args.seed, self.args.process_index, *self._position])
        torch.manual_seed(int(place.generate_state(1)[0]))

        inputs = self._prepare_inputs(inputs)
        clips, targets = self.augmentation(inputs["pixel_values"], inputs["labels"])
        return super().training_step(model, {"pixel_values": clips, "labels": targets}, num_items_in_batch)

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[None, Any, Any]:
        """No loss here: a mean for each batch would depend on how the batches fall among the ranks."""
        inputs = self._prepare_inputs(inputs)
        with torch.no_grad():
            logits = model(pixel_values=self.processing_class.normalize_frames(inputs["pixel_values"])).logits
        return None, logits.float(), inputs["labels"]

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        scores = self.score(dataloader.dataset, output.predictions)
        metrics = {
            f"{protocol}_{measure}": scores[protocol][measure]
            for protocol in PROTOCOLS
            for measure in MEASURES
            if scores[protocol][measure] is not None
        }
        logits, labels = torch.from_numpy(output.predictions), torch.from_numpy(output.label_ids)
        metrics["loss"] = torch.nn.functional.cross_entropy(logits, labels).item()
        named = {f"{metric_key_prefix}_{name}": value for name, value in metrics.items()}
        return EvalLoopOutput(output.predictions, output.label_ids, output.metrics | named, output.num_samples)

    def score(self, dataset: datasets.Dataset, logits: np.ndarray) -> dict[str, Any]:
        """The metric, with a row a second: a sparse frame counts for each second that it stands."""
        rows = dataset.with_format(None)[:]
        return self.metric.compute(
            predictions=logits.argmax(-1).repeat(rows["seconds"]),
            references=np.repeat(rows["labels"], rows["seconds"]),
            video_ids=np.repeat(rows["video"], rows["seconds"]).tolist(),
            num_phases=logits.shape[-1],
            forgiveness=self.forgiveness,
        )


def _without_key_part(bias_gradient: torch.Tensor) -> torch.Tensor:
    """The softmax cancels the keys' bias, so its gradient is rounding error, which Adam would scale up into steps."""
    query, key, value = bias_gradient.chunk(3)
    return torch.cat([query, torch.zeros_like(key), value])
