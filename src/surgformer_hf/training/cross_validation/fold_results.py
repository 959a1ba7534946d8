"""Running one fold, and storing what it gave until the other jobs of an array have ended."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from ...cases.labelled import LabelledCase
from ...errors import InputError
from ...storage.files import staged
from ...timeline import Timeline
from ..run import Run
from ..settings import Plan
from .folds import Division, Fold

FORMAT_VERSION = 1

# Of a fold's training operations. Together they cost one and a half fits, with no search for settings.
_CURVE_SHARES = (0.25, 0.5, 0.75)

Timelines = dict[str, Timeline]


@dataclass(frozen=True)
class FoldResult:
    """
    Attributes:
        predictions: Of its test videos, by name.
        chosen: The settings that its training chose for itself.
        with_fewer: By a smaller number of training operations, the predictions of a model of that many.
    """

    predictions: Timelines
    chosen: dict[str, Any]
    with_fewer: dict[int, Timelines] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        timelines = list(self.predictions.values())
        about = {
            "format_version": FORMAT_VERSION,
            "chosen": self.chosen,
            "sizes": list(self.with_fewer),
            "timelines": [
                {key: getattr(timeline, key) for key in ("phase_names", "uses_later_frames", "delay", "unfamiliar")}
                for timeline in timelines
            ],
        }
        arrays: dict[str, Any] = {"about": json.dumps(about)}
        for place, (name, timeline) in enumerate(self.predictions.items()):
            arrays[f"ids{place}"] = [timeline.phase_ids, *(fewer[name].phase_ids for fewer in self.with_fewer.values())]
            arrays[f"probabilities{place}"] = timeline.probabilities
        with staged(path) as draft:
            np.savez_compressed(draft, **arrays)

    @classmethod
    def load(cls, path: Path, fold: Fold) -> Self | None:
        """None if it is missing or damaged, so that the fold is run again."""
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as arrays:
            about = json.loads(arrays["about"].item())
            result = cls({}, about["chosen"], {size: {} for size in about["sizes"]})
            for place, (name, facts) in enumerate(zip(fold.tested, about["timelines"], strict=True)):
                ids, *with_fewer = arrays[f"ids{place}"]
                timeline = Timeline(ids, tuple(facts.pop("phase_names")), 1.0, arrays[f"probabilities{place}"], **facts)
                result.predictions[name] = timeline
                for fewer, fewer_ids in zip(result.with_fewer.values(), with_fewer, strict=True):
                    fewer[name] = replace(timeline, phase_ids=fewer_ids, probabilities=None)
            return result
        return None


def run_fold(run: Run, plan: Plan, division: Division, fold: Fold, folder: Path) -> FoldResult | None:
    """Train and test one fold. `folder` is for its model, if that is kept. Only the first rank gets the result."""
    kept_in = folder if run.method.keeps_fold_models else None
    learner, results = run.complete(division.splits(fold), kept_in, fold.seed, plan)
    if (test := results.get("test")) is None:
        return None
    result = FoldResult({name: test.videos[name][1] for name in fold.tested}, learner.chosen_settings())
    for size, videos in _fewer_videos(division, fold) if fold.seed == division.seeds[0] else ():
        with suppress(InputError):  # So few may show only one phase. The curve then lacks that point.
            if (smaller := learner.refit(videos)) is None:
                break
            if predictions := smaller.predict("test", test.cases, plan.smooth, plan.delay):
                result.with_fewer[size] = predictions.timelines
    return result


def _fewer_videos(division: Division, fold: Fold) -> Iterator[tuple[int, list[LabelledCase]]]:
    """For each point of the learning curve, its number of training operations and their videos."""
    operations = division.training_operations(fold)
    order = np.random.default_rng([fold.seed, fold.number]).permutation(len(operations))
    fewest = min(len(division.training_operations(other)) for other in division.folds)
    for size in sorted({max(round(share * fewest), 1) for share in _CURVE_SHARES} - {fewest}):
        names = sorted(name for index in order[:size] for name in operations[index])
        yield size, [division.teaching[name] for name in names]
