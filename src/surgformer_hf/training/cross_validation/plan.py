"""What a cross-validation is asked to do, and the folds that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...cases.folds import group_by_operation, group_k_fold, subfolders
from ...cases.labelled import LabelledCase
from ...cases.splits import Splits, refuse_shared_videos
from ...checkpoints.provenance import seen_by
from ...errors import InputError, listed, setting_name
from ...results.scores.grouping import stated_operations
from ...runtime.predictor import check_delay
from ..leaks import seen_among
from ..recipe_files import MemorySettings, RunSettings

_USUAL_FOLDS, _MOST_SEEDS = 5, 100


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        videos: Names, numbers, ranges and subfolders, or "all".
        folds: Five by default, or one for each operation where there are fewer.
        seeds: Repeats, each with its own deal of the folds and its own training.
        delay: The seconds of later frames that each answer may use.
        by: Also score by group: a column of the `case_table`, or "subfolder".
        fold: Run only this one, counted from 1 through all seeds. Whichever job ends last writes the scores.
        case_table: By default `cases.csv` beside the videos' folder.
        keeps_earlier: Whether another run's results in the folder move to `earlier/`, where they would be refused.
    """

    videos: Sequence[str] = ("all",)
    folds: int | None = None
    seeds: int = 1
    smooth: bool = False
    delay: int = 0
    by: str | None = None
    fold: int | None = None
    case_table: Path | None = None
    keeps_earlier: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= _MOST_SEEDS:
            raise InputError(f"{setting_name('seeds')} must be from 1 to {_MOST_SEEDS}, not {self.seeds}")
        check_delay(self.delay, self.smooth)


class Fold(NamedTuple):
    seed: int
    number: int
    """From 1, within its seed."""
    tested: list[str]

    @property
    def name(self) -> str:
        return f"seed{self.seed}-fold{self.number}"


@dataclass(frozen=True)
class Deal:
    """
    Attributes:
        videos: All that take part, by name.
        operations: The same names, in the groups that no fold divides.
        seen: The videos of the operations that the starting weights were trained or chosen on. Unless they are to be
            included, every fold trains on them and none tests them.
    """

    videos: dict[str, LabelledCase]
    operations: list[list[str]]
    seen: list[str]
    folds: list[Fold]

    @property
    def seeds(self) -> list[int]:
        return sorted({fold.seed for fold in self.folds})

    @property
    def tested(self) -> list[str]:
        return sorted({name for fold in self.folds for name in fold.tested})

    def splits(self, fold: Fold) -> Splits:
        """There are no validation videos, so a fold's Surgformer is the one that its training ends with."""
        tested = set(fold.tested)
        training = [video for name, video in self.videos.items() if name not in tested]
        return {"train": training, "test": [self.videos[name] for name in fold.tested]}


def deal_folds(settings: RunSettings | MemorySettings, plan: Plan) -> Deal:
    data = replace(settings.data, train_videos=list(plan.videos), validation_videos=[], test_videos=[])
    videos = {video.name: video for video in data.find()["train"]}
    links = stated_operations({name: video.annotation for name, video in videos.items()})
    if data.operation is None:  # Even a subfolder of several operations may be one hospital's, with its own looks.
        links += subfolders(list(videos)).items()
    operations = group_by_operation(list(videos), data.operation, links)

    start = settings.model.model_name_or_path
    known = set(seen_among(list(videos.values()), seen_by(start) if start else ()))
    seen = [name for members in operations if known.intersection(members) for name in members]
    testable = [members for members in operations if data.include_seen or known.isdisjoint(members)]
    if seen and len(testable) < min(2, len(operations)):
        raise InputError(
            f"the starting weights were trained or chosen on {listed(seen)}, which leaves fewer than two operations "
            f"to test on; start from other weights, or give {setting_name('include_seen')} for marked scores"
        )

    count = min(_USUAL_FOLDS, len(testable)) if plan.folds is None else plan.folds
    folds, first_seed = [], settings.training.seed or 0
    for seed in range(first_seed, first_seed + plan.seeds):
        dealt = [Fold(seed, *fold) for fold in enumerate(group_k_fold(testable, count, seed), start=1)]
        cases = {f"fold {fold.number}": [videos[name].case for name in fold.tested] for fold in dealt}
        refuse_shared_videos(cases, data.operation)
        folds += dealt
    if plan.fold is not None and not 1 <= plan.fold <= len(folds):
        raise InputError(f"{setting_name('fold')} must be from 1 to {len(folds)}, not {plan.fold}")
    return Deal(videos, operations, seen, folds)
