"""Running the folds, and putting their predictions together as one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ... import progress
from ...cases.finding import find_cases
from ...cases.operations import stated_operations
from ...cases.table import FILE_NAME as TABLE_NAME
from ...errors import InputError, listed, setting_name
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.confidence import confidence_scores
from ...evaluation.groups import Grouping
from ...evaluation.verdict import judge
from ...results.scores.drawings import report_drawings
from ...results.scores.grouping import group_videos, operation_names
from ...results.scores.score_files import write_scores
from ...results.scores.scoring import Caveats, MethodRun, Scoring
from ...storage.files import digest
from ...storage.output_folder import OutputFolder
from ...stored_prediction import StoredModel, StoredSettings
from ..data_arguments import DataArguments
from ..leaks import as_scored
from ..results import STARTING_MODEL, rules_for, score_split, write_held_out
from ..run import Run
from ..settings import Plan
from .check_folder import CheckFolder, RunIdentity
from .fold_results import FoldResult, run_fold
from .folds import Division, Fold, divide_into_folds
from .tables import check_tables

Report = dict[str, Any]
"""What `scores.json` holds."""


def cross_validate(run: Run, plan: Plan) -> Report | None:
    """Write the scores, figures and predictions into the settings' `output_dir`.

    Only the first rank gets the report; and of jobs that each run one fold, only the one that finds all folds done.
    """
    if (output := run.settings.training.output_dir) is None:
        raise InputError(f"name a folder for the scores with {setting_name('output_dir')}")
    if run.is_idle:
        return None
    division = divide_into_folds(run.settings, plan)
    identity = RunIdentity.of(run, plan, division)
    check = CheckFolder(Path(output).expanduser(), identity, plan, division)
    gathering = _Gathering(run.data, division, identity, check, _grouping(run.data, plan, division))
    folds = division.folds if plan.fold is None else [division.folds[plan.fold - 1]]

    def run_folds() -> list[FoldResult]:
        if not all(map(check.stored, folds)):
            run.method.prepare({"train": list(division.teaching.values())})
        with progress.task("Cross-validating", len(folds)) as advance:
            results = []
            for fold in folds:
                if run.method.is_first_rank:
                    _announce(fold, division)
                results.append(check.stored(fold) or run_fold(run, plan, division, fold, check.model_folder(fold)))
                advance(1)
        return list(filter(None, results))

    if not run.method.is_first_rank:
        run_folds()
        return None
    with check.opened() as folder:
        if plan.fold is None:
            return gathering.write(folder, run_folds())

    check.store(folds[0], *run_folds())  # The folder is free meanwhile, for the other jobs.
    with check.opened() as folder:
        results = [check.stored(fold) for fold in division.folds]
        if missing := [str(number) for number, result in enumerate(results, start=1) if result is None]:
            progress.say(f"The scores follow once these folds are done too: {listed(missing, 20)}")
            return None
        return gathering.write(folder, list(filter(None, results)))


def _announce(fold: Fold, division: Division) -> None:
    seed = f", seed {fold.seed}" if len(division.seeds) > 1 else ""
    progress.say(f"Fold {fold.number} of {division.folds[-1].number}{seed}: testing on {listed(fold.tested, 20)}")


def _grouping(data: DataArguments, plan: Plan, division: Division) -> Grouping | None:
    if plan.by is None:
        return None
    source = data.source()
    table = plan.case_table or source.videos[0].absolute().parent / TABLE_NAME
    return group_videos(division.tested, plan.by, table, find_cases(source))


@dataclass(frozen=True)
class _Gathering:
    data: DataArguments
    division: Division
    identity: RunIdentity
    check: CheckFolder
    grouping: Grouping | None

    def write(self, folder: OutputFolder, results: Sequence[FoldResult]) -> Report:
        """There is a result for each of the folds."""
        runs = {seed: self._method_run(seed, results) for seed in self.division.seeds}
        scoring = self._scoring(list(runs.values()))
        report, pairs = scoring.report(""), scoring.pairs("")
        report["confidence"] = confidence_scores(pair for run in pairs for pair in run.values())
        report["learning_curve"] = self._learning_curve(scoring, results, report.get("runs", [report])[0])
        report["verdict"] = judge(report)
        if len(runs) > 1 and len({run["predictions"] for run in report["trail"]["runs"]}) == 1:
            report["warnings"].append("every seed gave the same predictions, so they count as no more than one run")
        for remark in report["warnings"]:
            progress.note(remark)

        with self.check.replacing(folder, results) as draft:
            write_scores(draft, report, check_tables(report), report_drawings(report, pairs[0]))
            for seed, run in runs.items():
                self._write_predictions(draft / self.check.prediction_folder(seed), run, seed)
        return report

    def _method_run(self, seed: int, results: Sequence[FoldResult]) -> MethodRun:
        """The folds' models have one id between them."""
        of_seed = (result for fold, result in zip(self.division.folds, results, strict=True) if fold.seed == seed)
        timelines = {name: timeline for result in of_seed for name, timeline in result.predictions.items()}
        model = StoredModel("cross-validation", digest(self.identity.key, seed))
        return MethodRun(timelines, model, self.identity.settings | {"seed": seed})

    def _scoring(self, runs: Sequence[MethodRun]) -> Scoring:
        labels = {name: as_scored(self.division.videos[name]).annotation for name in self.division.tested}
        caveats = Caveats(
            left_out=self.division.untested,
            seen=[name for name in self.division.seen if name in labels],
            unrecorded=[STARTING_MODEL] if self.division.has_unrecorded_training else [],
            model_seconds=sum(each.model_seconds for each in labels.values()),
        )
        operations = operation_names(list(labels), self.data.operation, stated_operations(labels), self.grouping)
        truths, bootstrap = {name: each.timeline for name, each in labels.items()}, Bootstrap(operation_of=operations)
        return Scoring(truths, {"": runs}, rules_for(self.data.preset), bootstrap, caveats, self.grouping)

    def _learning_curve(
        self, scoring: Scoring, results: Sequence[FoldResult], first_run: dict[str, Any]
    ) -> list[dict[str, float]]:
        """Of the first seed's folds. Its last point is the cross-validation itself."""

        def point(operations: float, scores: dict[str, Any]) -> dict[str, float]:
            return {"operations": operations, **{key: scores["strict"][key] for key in ("accuracy", "jaccard")}}

        folds = [fold for fold in self.division.folds if fold.seed == self.division.seeds[0]]
        fewer, points = [result.with_fewer for result in results[: len(folds)]], []
        for size in (size for size in fewer[0] if all(size in each for each in fewer)):
            pairs = {name: (scoring.truths[name], timeline) for each in fewer for name, timeline in each[size].items()}
            points.append(point(size, score_split(pairs, self.data.preset).scores))
        return [*points, point(fmean(len(self.division.training_operations(fold)) for fold in folds), first_run)]

    def _write_predictions(self, draft: Path, run: MethodRun, seed: int) -> None:
        assert run.model is not None
        recipe = digest(
            {name: value for name, value in self.identity.settings.items() if name not in ("seed", "seeds")}
        )
        settings = StoredSettings(seed=seed, operation=self.data.operation, recipe=recipe)
        for name, timeline in run.timelines.items():
            model = StoredModel(run.model.name, run.model.fingerprint, has_seen_recording=name in self.division.seen)
            write_held_out(draft, name, timeline, model, settings, self.division.videos[name].case)
