"""The folds that follow from what a cross-validation is asked to do."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...cases.folds import group_by_operation, group_k_fold, subfolders
from ...cases.labelled import LabelledCase
from ...cases.splits import Splits, refuse_shared_videos
from ...checkpoints.provenance import seen_by
from ...errors import InputError, listed, setting_name
from ...results.scores.grouping import stated_operations
from ..leaks import seen_among
from ..settings import MemorySettings, Plan, RunSettings

_USUAL_FOLDS = 5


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
