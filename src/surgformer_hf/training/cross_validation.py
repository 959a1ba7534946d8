"""Checking a recipe on every labelled operation, each predicted by a model that has not seen it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..cases.folds import group_by_operation, group_k_fold
from ..cases.labelled import LabelledCase
from ..cases.splits import Splits, refuse_shared_videos
from ..errors import InputError
from ..evaluation.frame_scores import Rules
from ..evaluation.report import Pairs, score_runs
from ..evaluation.verdict import GOOD_FROM, WEAK_BELOW, judge_phases, sum_up
from ..results.exports import write_prediction
from ..results.scores.score_files import TABLE_NAMES, write_scores
from ..results.scores.score_tables import report_tables
from ..results.tables import Table
from ..storage.files import write_json
from ..storage.output_folder import OutputFolder
from .methods import Fold, fold_trainer
from .recipe_files import MemorySettings, RunSettings

FORMAT_VERSION = 1

_OWNER = "cross-validate"
_USUAL_FOLDS, _MOST_SEEDS = 5, 100


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        videos: Names, numbers and ranges, or "all".
        folds: Five by default, or one for each operation where there are fewer.
        seeds: Repeats, each with its own deal of the folds and its own training.
        operation: A regular expression for the part of a video's name that says which operation it is of.
    """

    videos: Sequence[str] = ("all",)
    folds: int | None = None
    seeds: int = 1
    operation: str | None = None
    smooth: bool = False


class Outcome(NamedTuple):
    report: dict[str, Any]
    """What `score --json` prints."""
    tables: list[Table]


def cross_validate(settings: RunSettings | MemorySettings, plan: Plan, say: Callable[[str], object]) -> Outcome | None:
    """Write the scores, figures and predictions into the settings' `output_dir`. Only the first rank gets them."""
    if not 1 <= plan.seeds <= _MOST_SEEDS:
        raise InputError(f"--seeds must be from 1 to {_MOST_SEEDS}, not {plan.seeds}")
    data = replace(settings.data, train_videos=list(plan.videos), validation_videos=[], test_videos=[])
    videos = {video.name: video for video in data.find()["train"]}
    operations = group_by_operation(list(videos), plan.operation)
    count = min(_USUAL_FOLDS, len(operations)) if plan.folds is None else plan.folds
    first_seed = settings.training.seed or 0
    deals = {seed: group_k_fold(operations, count, seed) for seed in range(first_seed, first_seed + plan.seeds)}
    for folds in deals.values():
        refuse_shared_videos(
            {f"fold {n}": [videos[name].case for name in fold] for n, fold in enumerate(folds, start=1)}
        )

    train_fold, is_first_rank = fold_trainer(settings, plan.smooth)
    if train_fold is None:
        return None
    with OutputFolder(Path(settings.training.output_dir or ".").expanduser(), joined=not is_first_rank) as folder:
        predictions = _prediction_folders(deals)
        files = [f"{own}/{name}{end}" for own in predictions for name in videos for end in (".csv", ".json")]
        folder.check([*TABLE_NAMES, "folds.json", "ribbons.png", "confusion.png", *files], _OWNER)
        runs, remarks = [], []
        for seed, folds in deals.items():
            pairs: dict[str, Any] = {}
            for number, tested in enumerate(folds, start=1):
                say(f"Fold {number} of {count}{f', seed {seed}' * (plan.seeds > 1)}: testing on {', '.join(tested)}")
                place = folder.path / "folds" / f"seed{seed}-fold{number}"
                if result := train_fold(Fold(_splits(videos, tested), seed, place)):
                    pairs |= result.videos
                    remarks += [
                        f"the starting weights had seen {name}" for name in result.scores.get("seen_videos", ())
                    ]
            runs.append(dict(sorted(pairs.items())))
        if not is_first_rank:
            return None
        if plan.seeds > 1 and isinstance(settings, MemorySettings) and count == len(operations):
            remarks.append("the seeds cannot differ: each operation is a fold, and a memory model's fit is not random")
        outcome = _report(runs, settings, list(dict.fromkeys(remarks)))
        _write(folder, outcome, dict(zip(predictions, runs, strict=True)), deals, plan)
    return outcome


def _splits(videos: dict[str, LabelledCase], tested: list[str]) -> Splits:
    """There are no validation videos, so nothing is chosen: a fold's model is the one that its training ends with."""
    return {"train": [v for name, v in videos.items() if name not in tested], "test": [videos[n] for n in tested]}


def _prediction_folders(deals: dict[int, Any]) -> list[str]:
    return ["predictions", *(f"predictions-seed{seed}" for seed in list(deals)[1:])]


def _report(runs: Sequence[Pairs], settings: RunSettings | MemorySettings, remarks: list[str]) -> Outcome:
    preset = settings.data.preset
    report = score_runs(runs, Rules(len(preset.phases), forgiveness=preset.forgiveness))
    report["warnings"] += remarks
    for remark in report["warnings"]:
        warnings.warn(remark, stacklevel=1)

    durations = [truth.durations for truth, _ in runs[0].values()]
    verdicts = judge_phases(report, {phase: sum(own[phase] > 0 for own in durations) for phase in preset.phases})
    rows = [
        [v.phase, str(v.videos), "–" if v.jaccard is None else f"{v.jaccard:.1f}", v.grade, v.remark] for v in verdicts
    ]
    note = f"{sum_up(verdicts)} A phase is weak with a strict Jaccard below {WEAK_BELOW}, and good from {GOOD_FROM}."
    verdict = Table("Verdict", ["Phase", "Videos", "Jaccard", "Verdict", "Why"], rows, note)
    return Outcome(report, [*report_tables(report, per_video=True), verdict])


def _write(folder: OutputFolder, outcome: Outcome, runs: dict[str, Pairs], deals: dict[int, Any], plan: Plan) -> None:
    with folder.writing(_OWNER) as draft:
        write_scores(draft, outcome.report, outcome.tables, runs["predictions"])
        write_json(draft / "folds.json", {"format_version": FORMAT_VERSION, "test_videos_by_seed": deals})
        for (own, pairs), seed in zip(runs.items(), deals, strict=True):
            about = {"model": {"name": "cross-validation"}, "settings": {"seed": seed, "smooth": plan.smooth}}
            for name, (_, prediction) in pairs.items():
                write_prediction(draft / own / name, prediction, **about)
        written = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
    folder.remove(set(folder.names(_OWNER)) - written, _OWNER)
