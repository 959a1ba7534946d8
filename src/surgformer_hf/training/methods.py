"""The one place that chooses between the two ways to train. Each is imported only when it is used."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cases.labelled import LabelledCase
from ..cases.splits import Splits
from .results import RunResult, SplitResult
from .settings import MemorySettings, RunSettings

if TYPE_CHECKING:
    from .memory.trainer import MemoryTrainer


def train(settings: RunSettings | MemorySettings) -> RunResult:
    if isinstance(settings, MemorySettings):
        from .memory.run import train_memory_model

        return train_memory_model(settings)
    from .finetune.run import train_clips

    return train_clips(settings)


def prepare(settings: RunSettings | MemorySettings) -> None:
    if isinstance(settings, MemorySettings):
        from .memory.run import store_features

        return store_features(settings)
    from .. import progress
    from .finetune.run import prepare

    return progress.say(prepare(settings).describe())


class Fitted(NamedTuple):
    test: SplitResult
    chosen: dict[str, Any]
    """The settings that the fold's training chose for itself."""


@dataclass(frozen=True)
class MemoryFolds:
    """Trains the folds of a memory model, all under one encoder."""

    settings: MemorySettings
    smooth: bool
    delay: int

    @property
    def is_first_rank(self) -> bool:
        return not int(os.environ.get("RANK", 0))

    def recipe(self) -> dict[str, Any]:
        """All that shapes a fold's model, but for its data and seed."""
        running = self.settings.training
        return {"method": "memory", **asdict(self.settings.model), "backend": running.backend, "dtype": running.dtype}

    def fit(self, splits: Splits, seed: int, folder: Path) -> Fitted:
        self._trainer.seed = seed
        return Fitted(self._trainer.fit_and_score(splits, self.smooth, self.delay)["test"], self._trainer.chosen)

    def refit(self, training: Sequence[LabelledCase], test: Sequence[LabelledCase]) -> SplitResult:
        """On some of the last fold's training videos, with the settings that it chose."""
        return self._trainer.refit_and_score(training, test, self.smooth, self.delay)

    @cached_property
    def _trainer(self) -> "MemoryTrainer":
        from .memory.trainer import MemoryTrainer

        return MemoryTrainer(self.settings)


@dataclass(frozen=True)
class ClipFolds:
    """Trains a Surgformer for each fold. All ranks take these steps together."""

    settings: RunSettings
    smooth: bool
    delay: int

    @property
    def is_first_rank(self) -> bool:
        return self.settings.training.process_index == 0

    def recipe(self) -> dict[str, Any]:
        from .finetune.run_identity import recipe

        return {"method": "clips", **asdict(self.settings.model), **recipe(self.settings)}

    def fit(self, splits: Splits, seed: int, folder: Path) -> Fitted | None:
        """`folder` gets the model, and what its training needs to resume. Only the first rank gets the result."""
        from accelerate import PartialState

        from ..model import SurgformerConfig
        from ..prediction.labelling import timeline_from
        from ..runtime.predictor import PredictorSettings
        from ..runtime.smoothing import ClipHead
        from .finetune.run import train_clips

        training = replace(self.settings.training, output_dir=str(folder), seed=seed)
        PartialState().wait_for_everyone()  # The first rank may be moving an earlier run's folds away.
        if (result := train_clips(self.settings._replace(training=training), splits).get("test")) is None:
            return None
        if self.smooth or self.delay:
            head = ClipHead(SurgformerConfig.from_pretrained(folder).smoothing)  # Counted on this fold's training.
            each_second = PredictorSettings(self.settings.data.preset.phases, num_frames=1, frame_interval=1)
            weight, videos = head.smoothing_weight if self.smooth else None, {}
            for name, (truth, online) in result.videos.items():
                assert online.probabilities is not None
                later = timeline_from(online.probabilities, head, each_second, len(online), weight, delay=self.delay)
                videos[name] = truth, later
            result = replace(result, videos=videos)
        return Fitted(result, {})


def fold_trainer(settings: RunSettings | MemorySettings, smooth: bool, delay: int) -> MemoryFolds | ClipFolds:
    if isinstance(settings, MemorySettings):
        return MemoryFolds(settings, smooth, delay)
    return ClipFolds(settings, smooth, delay)
