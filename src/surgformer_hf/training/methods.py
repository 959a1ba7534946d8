"""The one place that chooses between the two ways to train. Each is imported only when it is used."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ..cases.splits import Splits
from ..model import SurgformerConfig
from ..runtime.smoothing import ClipHead
from ..timeline import Timeline
from .recipe_files import MemorySettings, RunSettings
from .results import RunResult, SplitResult


class Fold(NamedTuple):
    splits: Splits
    seed: int
    folder: Path
    """For what its training must keep in order to resume."""


TrainFold = Callable[[Fold], SplitResult | None]
"""Gives the result on the fold's test videos; on the first rank only."""


def train(settings: RunSettings | MemorySettings) -> RunResult:
    if isinstance(settings, MemorySettings):
        from .memory.trainer import train_memory_model

        return train_memory_model(settings)
    from .finetune.run import train_clips

    return train_clips(settings)


def fold_trainer(settings: RunSettings | MemorySettings, smooth: bool) -> tuple[TrainFold | None, bool]:
    """How this process trains a fold, or None if it is not needed; and whether it is the first rank."""
    if isinstance(settings, RunSettings):
        return partial(_train_fold_on_clips, settings, smooth), settings.training.process_index == 0
    if int(os.environ.get("RANK", 0)):
        return None, False
    from .memory.trainer import MemoryTrainer

    trainer = cache(partial(MemoryTrainer, settings))  # Its encoder is loaded once the folder has been checked.
    return lambda fold: trainer().fit_and_score(fold.splits, smooth)["test"], True


def _train_fold_on_clips(settings: RunSettings, smooth: bool, fold: Fold) -> SplitResult | None:
    from .finetune.run import train_clips

    training = replace(settings.training, output_dir=str(fold.folder), seed=fold.seed)
    result = train_clips(settings._replace(training=training), fold.splits).get("test")
    if result is None or not smooth:
        return result
    head = ClipHead(SurgformerConfig.from_pretrained(fold.folder).smoothing)  # Counted on this fold's training videos.

    def smoothed(online: Timeline) -> Timeline:
        phase_ids, _ = head.smooth(online.probabilities, head.smoothing_weight)  # type: ignore[arg-type]
        return replace(online, phase_ids=phase_ids, uses_later_frames=True)

    return replace(result, videos={name: (truth, smoothed(own)) for name, (truth, own) in result.videos.items()})
