"""Running one fold, and storing what it gave until the other jobs of an array have ended."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from ...errors import InputError
from ...storage.files import staged
from ...timeline import Timeline
from ..methods import ClipFolds, MemoryFolds
from .plan import Deal, Fold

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
                {key: getattr(own, key) for key in ("phase_names", "uses_later_frames", "delay", "unfamiliar")}
                for own in timelines
            ],
        }
        arrays: dict[str, Any] = {"about": json.dumps(about)}
        for place, (name, own) in enumerate(self.predictions.items()):
            arrays[f"ids{place}"] = [own.phase_ids, *(fewer[name].phase_ids for fewer in self.with_fewer.values())]
            arrays[f"probabilities{place}"] = own.probabilities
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
                own = Timeline(ids, tuple(facts.pop("phase_names")), 1.0, arrays[f"probabilities{place}"], **facts)
                result.predictions[name] = own
                for fewer, fewer_ids in zip(result.with_fewer.values(), with_fewer, strict=True):
                    fewer[name] = replace(own, phase_ids=fewer_ids, probabilities=None)
            return result
        return None


def run_fold(trainer: MemoryFolds | ClipFolds, deal: Deal, fold: Fold, folder: Path) -> FoldResult | None:
    """Only the first rank gets the result."""
    splits = deal.splits(fold)
    if (fitted := trainer.fit(splits, fold.seed, folder)) is None:
        return None
    result = FoldResult({name: fitted.test.videos[name][1] for name in fold.tested}, fitted.chosen)
    if isinstance(trainer, MemoryFolds) and fold.seed == deal.seeds[0]:
        operations = training_operations(deal, fold)
        order = np.random.default_rng([fold.seed, fold.number]).permutation(len(operations))
        fewest = min(len(training_operations(deal, other)) for other in deal.folds)
        for size in sorted({max(round(share * fewest), 1) for share in _CURVE_SHARES} - {fewest}):
            names = sorted(name for index in order[:size] for name in operations[index])
            with suppress(InputError):  # So few may show only one phase. The curve then lacks that point.
                refitted = trainer.refit([deal.videos[name] for name in names], splits["test"])
                result.with_fewer[size] = {name: own for name, (_, own) in refitted.videos.items()}
    return result


def training_operations(deal: Deal, fold: Fold) -> list[list[str]]:
    tested = set(fold.tested)
    return [members for members in deal.operations if members[0] not in tested]
