"""The folds that follow from what a cross-validation is asked to do."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ...cases.labelled import LabelledCase
from ...cases.operations import group_by_operation, group_k_fold, stated_operations, subfolders
from ...cases.splits import Splits
from ...checkpoints.provenance import Provenance, provenance_from
from ...errors import InputError, listed, setting_name
from ..leaks import phases_shown, seen_among, too_few_to_score, why_not_scored, without_accepted
from ..settings import MemorySettings, Plan, RunSettings

_USUAL_FOLDS = 5
_SEEN = "the starting weights were trained or chosen on them"


class Fold(NamedTuple):
    seed: int
    number: int
    """From 1, within its seed."""
    tested: list[str]

    @property
    def name(self) -> str:
        return f"seed{self.seed}-fold{self.number}"


@dataclass(frozen=True)
class Division:
    """The labelled cases, divided into folds.

    Attributes:
        videos: All that take part, by name.
        operations: The same names, in the groups that no fold divides.
        seen: The videos of the operations that the starting weights were trained or chosen on.
        untested: Why each of the videos that no fold tests is not tested.
        has_unrecorded_training: Whether the starting weights may have seen further videos, and do not say which.
    """

    videos: dict[str, LabelledCase]
    operations: list[list[str]]
    seen: list[str]
    untested: dict[str, str]
    folds: list[Fold]
    has_unrecorded_training: bool

    @property
    def seeds(self) -> list[int]:
        return sorted({fold.seed for fold in self.folds})

    @property
    def tested(self) -> list[str]:
        return sorted({name for fold in self.folds for name in fold.tested})

    @cached_property
    def teaching(self) -> dict[str, LabelledCase]:
        """The videos as they train a fold, by name."""
        return {video.name: video for video in without_accepted(self.videos.values())}

    def training_operations(self, fold: Fold) -> list[list[str]]:
        others = (members for members in self.operations if set(members).isdisjoint(fold.tested))
        return list(filter(None, ([name for name in members if name in self.teaching] for members in others)))

    def splits(self, fold: Fold) -> Splits:
        """There are no validation videos, so a fold's Surgformer is the one that its training ends with."""
        training = {name for members in self.training_operations(fold) for name in members}
        return {
            "train": [video for name, video in self.teaching.items() if name in training],
            "test": [self.videos[name] for name in fold.tested],
        }


def divide_into_folds(settings: RunSettings | MemorySettings, plan: Plan) -> Division:
    data = replace(settings.data, train_videos=list(plan.videos), validation_videos=[], test_videos=[])
    videos = {video.name: video for video in data.find()["train"]}
    links = stated_operations({name: video.annotation for name, video in videos.items()})
    if data.operation is None:  # Even a subfolder of several operations may be one hospital's, with its own looks.
        links += subfolders(list(videos)).items()
    operations = group_by_operation([video.case for video in videos.values()], data.operation, links)

    start = provenance_from(weights, "") if (weights := settings.model.model_name_or_path) else Provenance()
    known = set(seen_among(list(videos.values()), start.seen_recordings))
    seen = [name for members in operations if known.intersection(members) for name in members]
    untested = {} if data.include_seen else dict.fromkeys(seen, _SEEN)
    if seen and len(_tested_operations(operations, untested)) < min(2, len(operations)):
        raise InputError(
            f"the starting weights were trained or chosen on {listed(seen)}, which leaves fewer than two operations "
            f"to test on; start from other weights, or give {setting_name('include_seen')} for marked scores"
        )

    taught = phases_shown(videos.values())
    unfit = {name: why for name, video in videos.items() if (why := why_not_scored(video, taught))}
    curable = [videos[name] for name in unfit if name not in untested]
    untested = unfit | untested
    testable = _tested_operations(operations, untested)
    if curable and len(testable) < 2:
        raise too_few_to_score("fewer than two operations can be tested on", curable, taught)

    count = min(_USUAL_FOLDS, len(testable)) if plan.folds is None else plan.folds
    first_seed = settings.training.seed or 0
    folds = [
        Fold(seed, number, tested)
        for seed in range(first_seed, first_seed + plan.seeds)
        for number, tested in enumerate(group_k_fold(testable, count, seed), start=1)
    ]
    if plan.fold is not None and not 1 <= plan.fold <= len(folds):
        raise InputError(f"{setting_name('fold')} must be from 1 to {len(folds)}, not {plan.fold}")
    return Division(videos, operations, seen, untested, folds, start.has_unrecorded_training)


def _tested_operations(operations: list[list[str]], untested: dict[str, str]) -> list[list[str]]:
    return list(filter(None, ([name for name in members if name not in untested] for members in operations)))
