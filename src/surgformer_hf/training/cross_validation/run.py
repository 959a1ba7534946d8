"""Running the folds, and putting their predictions together as one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ... import progress
from ...cases.finding import find_cases
from ...cases.table import FILE_NAME as TABLE_NAME
from ...errors import InputError, listed, setting_name
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.confidence import confidence_scores
from ...evaluation.groups import Grouping
from ...evaluation.verdict import judge
from ...results.scores.drawings import report_drawings
from ...results.scores.grouping import group_videos, operation_names, stated_operations
from ...results.scores.score_files import write_scores
from ...results.scores.scoring import Caveats, MethodRun, Scoring
from ...results.tables import Table
from ...storage.files import digest
from ...storage.output_folder import OutputFolder
from ...stored_prediction import StoredModel, StoredSettings
from ..data_arguments import DataArguments
from ..methods import MemoryFolds, fold_trainer
from ..results import rules_for, score_split, write_held_out
from ..settings import MemorySettings, RunSettings
from .check_folder import CheckFolder, RunIdentity
from .fold_results import FoldResult, run_fold, training_operations
from .plan import Deal, Fold, Plan, deal_folds
from .tables import check_tables

_SEEN = "the starting weights were trained or chosen on them"


class Outcome(NamedTuple):
    report: dict[str, Any]
    """What `scores.json` holds."""
    tables: list[Table]


def cross_validate(settings: RunSettings | MemorySettings, plan: Plan) -> Outcome | None:
    """Write the scores, figures and predictions into the settings' `output_dir`.

    Only the first rank gets them; and of jobs that each run one fold, only the one that finds all folds done.
    """
    if settings.training.output_dir is None:
        raise InputError(f"name a folder for the scores with {setting_name('output_dir')}")
    deal, trainer = deal_folds(settings, plan), fold_trainer(settings, plan.smooth, plan.delay)
    run = RunIdentity.of(settings, trainer.recipe(), plan, deal)
    check = CheckFolder(Path(settings.training.output_dir).expanduser(), run, plan, deal)
    gathering = _Gathering(settings.data, deal, run, check, _grouping(settings.data, plan, deal))
    own_folds = deal.folds if plan.fold is None else [deal.folds[plan.fold - 1]]

    def result_of(fold: Fold) -> FoldResult | None:
        return check.stored(fold) or run_fold(trainer, deal, fold, check.model_folder(fold))

    def announced(fold: Fold) -> Any:
        seed = f", seed {fold.seed}" if plan.seeds > 1 else ""
        progress.say(f"Fold {fold.number} of {deal.folds[-1].number}{seed}: testing on {listed(fold.tested, 20)}")
        return result_of(fold)

    if not trainer.is_first_rank:
        for fold in () if isinstance(trainer, MemoryFolds) else own_folds:
            result_of(fold)
        return None
    with check.opened() as folder:
        if plan.fold is None:
            return gathering.write(folder, [announced(fold) for fold in deal.folds])

    check.store(own_folds[0], announced(own_folds[0]))  # The folder is free meanwhile, for the other jobs.
    with check.opened() as folder:
        results = [check.stored(fold) for fold in deal.folds]
        if missing := [str(number) for number, result in enumerate(results, start=1) if result is None]:
            progress.say(f"The scores follow once these folds are done too: {listed(missing, 20)}")
            return None
        return gathering.write(folder, list(filter(None, results)))


def _grouping(data: DataArguments, plan: Plan, deal: Deal) -> Grouping | None:
    if plan.by is None:
        return None
    source = data.source()
    table = plan.case_table or source.videos[0].absolute().parent / TABLE_NAME
    return group_videos(deal.tested, plan.by, table, find_cases(source))


@dataclass(frozen=True)
class _Gathering:
    data: DataArguments
    deal: Deal
    run: RunIdentity
    check: CheckFolder
    grouping: Grouping | None

    def write(self, folder: OutputFolder, results: Sequence[FoldResult]) -> Outcome:
        """There is a result for each of the deal's folds."""
        runs = {seed: self._method_run(seed, results) for seed in self.deal.seeds}
        scoring = self._scoring(list(runs.values()))
        report, pairs = scoring.report(""), scoring.pairs("")
        report["confidence"] = confidence_scores(pair for run in pairs for pair in run.values())
        report["learning_curve"] = self._learning_curve(scoring, results, report.get("runs", [report])[0])
        report["verdict"] = judge(report)
        if len(runs) > 1 and len({run["predictions"] for run in report["trail"]["runs"]}) == 1:
            report["warnings"].append("every seed gave the same predictions, so they count as no more than one run")
        for remark in report["warnings"]:
            progress.note(remark)

        outcome = Outcome(report, check_tables(report))
        with self.check.replacing(folder, results) as draft:
            write_scores(draft, report, outcome.tables, report_drawings(report, pairs[0]))
            for seed, run in runs.items():
                self._write_predictions(draft / self.check.prediction_folder(seed), run, seed)
        return outcome

    def _method_run(self, seed: int, results: Sequence[FoldResult]) -> MethodRun:
        """The folds' models have one id between them."""
        own = (result for fold, result in zip(self.deal.folds, results, strict=True) if fold.seed == seed)
        timelines = {name: timeline for result in own for name, timeline in result.predictions.items()}
        model = StoredModel("cross-validation", digest(self.run.key, seed))
        return MethodRun(timelines, model, self.run.settings | {"seed": seed})

    def _scoring(self, runs: Sequence[MethodRun]) -> Scoring:
        labels = {name: self.deal.videos[name].annotation for name in self.deal.tested}
        caveats = Caveats(
            left_out={name: _SEEN for name in self.deal.seen if name not in labels},
            seen=[name for name in self.deal.seen if name in labels],
            model_seconds=sum(own.model_seconds for own in labels.values()),
        )
        operations = operation_names(list(labels), self.data.operation, stated_operations(labels), self.grouping)
        truths, bootstrap = {name: own.timeline for name, own in labels.items()}, Bootstrap(operation_of=operations)
        return Scoring(truths, {"": runs}, rules_for(self.data.preset), bootstrap, caveats, self.grouping)

    def _learning_curve(
        self, scoring: Scoring, results: Sequence[FoldResult], first_run: dict[str, Any]
    ) -> list[dict[str, float]]:
        """Of the first seed's folds. Its last point is the cross-validation itself."""

        def point(operations: float, scores: dict[str, Any]) -> dict[str, float]:
            return {"operations": operations, **{key: scores["strict"][key] for key in ("accuracy", "jaccard")}}

        folds = [fold for fold in self.deal.folds if fold.seed == self.deal.seeds[0]]
        fewer, points = [result.with_fewer for result in results[: len(folds)]], []
        for size in (size for size in fewer[0] if all(size in own for own in fewer)):
            pairs = {name: (scoring.truths[name], timeline) for own in fewer for name, timeline in own[size].items()}
            points.append(point(size, score_split(pairs, self.data.preset).scores))
        return [*points, point(fmean(len(training_operations(self.deal, fold)) for fold in folds), first_run)]

    def _write_predictions(self, draft: Path, run: MethodRun, seed: int) -> None:
        assert run.model is not None
        recipe = digest({name: own for name, own in self.run.settings.items() if name not in ("seed", "seeds")})
        settings = StoredSettings(seed=seed, operation=self.data.operation, recipe=recipe)
        for name, timeline in run.timelines.items():
            model = StoredModel(run.model.name, run.model.fingerprint, has_seen_recording=name in self.deal.seen)
            write_held_out(draft, name, timeline, model, settings, self.deal.videos[name].case)
