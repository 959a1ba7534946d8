"""A project's `score`. Its own labels come from the record; any others are read as they are."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import progress
from ..cases.labelled import LabelSource
from ..cases.table import FILE_NAME as TABLE_NAME
from ..errors import InputError, MissingInputError, setting_name
from ..evaluation.bootstrap import Bootstrap
from ..evaluation.frame_scores import Rules
from ..labels.annotations import Annotation
from ..labels.presets import Preset
from ..records import Record, Records
from ..results.prediction_files import read_both_sides, read_runs_of_cases
from ..results.scores.agreement_tables import agreement_tables
from ..results.scores.drawings import Drawings, method_drawings, rater_drawings, report_drawings
from ..results.scores.published import published_figures
from ..results.scores.raters import agreement_report, read_ratings
from ..results.scores.score_files import save_scores
from ..results.scores.score_tables import BASELINE, PREDICTIONS, report_tables
from ..results.scores.scoring import Scoring
from ..results.scores.selection import Selection, select
from ..results.scores.settings import ScoreSettings
from ..results.tables import Table
from .places import is_same_place

if TYPE_CHECKING:
    from .project import Project


class Scored(NamedTuple):
    report: dict[str, Any]
    tables: list[Table]
    drawings: Drawings


def score(project: "Project", settings: ScoreSettings) -> Scored:
    preset = settings.named_preset or (project.preset if project.has_file else settings.preset)
    scored = _compare_raters(settings, preset) if settings.raters else _score_methods(project, settings, preset)
    if settings.output:
        save_scores(settings.output, *scored)
    for warning in scored.report["warnings"]:
        progress.note(warning)
    return scored


def _compare_raters(settings: ScoreSettings, preset: Preset) -> Scored:
    ratings = read_ratings(settings.raters, preset, settings.read_options(sample_fps=settings.rate))
    report = agreement_report(ratings, Bootstrap(settings.bootstrap, settings.seed), settings.operation)
    drawings = rater_drawings(report, ratings, settings.figure_format or "png", settings.ribbons)
    return Scored(report, agreement_tables(report, settings.per_video), drawings)


def _score_methods(project: "Project", settings: ScoreSettings, preset: Preset) -> Scored:
    published = {"published": published_figures(preset.name)} if settings.published else {}
    scoring, suffix = _scoring(project, settings, preset), settings.figure_format
    if settings.method:
        report = scoring.side_by_side() | published
        drawings = method_drawings(report, scoring, [suffix] if suffix else ["png", "pdf"], settings.ribbons)
    else:
        report = scoring.report(PREDICTIONS, BASELINE if settings.baseline else None)
        drawings = report_drawings(report, scoring.pairs(PREDICTIONS)[0], suffix or "png", settings.ribbons)
    return Scored(report, report_tables(report, settings.protocol, settings.per_video), drawings)


def _scoring(project: "Project", settings: ScoreSettings, preset: Preset) -> Scoring:
    path = settings.references or project.labels
    if not settings.references:
        project.require_file("references")
    methods = _methods(project, settings)
    sources = [source for runs in methods.values() for source in runs]
    of_predictions = settings.read_options("prediction", settings.rate)
    table = project.table_file if project.has_file else path.absolute().parent / TABLE_NAME
    selection = Selection(
        settings.skip_unpaired,
        settings.include_seen,
        settings.max_length_difference,
        settings.operation,
        settings.by,
        settings.case_table or table,
    )
    if project.has_file and is_same_place(path, project.labels):
        records = Records(replace(project.source, labels=LabelSource(project.labels, preset, settings.read_options())))
        references, left_out = _references_in(records, settings.rate)
        if not (references or left_out):
            raise InputError("holds no labels yet; label a case with `surgformer review`", project.labels)
        runs = read_runs_of_cases(records.cases, references, sources, preset, of_predictions)
        selection = replace(selection, skip_unpaired=True, cases=records.cases, left_out=left_out)
    else:
        labels = LabelSource(path, preset, settings.read_options(sample_fps=settings.rate))
        references, runs = read_both_sides(labels, sources, of_predictions)

    in_order = iter(runs)
    return select(
        references,
        {name: [next(in_order) for _ in method] for name, method in methods.items()},
        selection,
        Rules(len(preset.phases), settings.rate, settings.tolerance, settings.forgiveness or preset.forgiveness),
        Bootstrap(settings.bootstrap, settings.seed),
    )


def _references_in(records: Records, rate: float) -> tuple[dict[str, Annotation], dict[str, str]]:
    """The labels of the cases that may be tested on, and why each other case with labels may not."""
    records.verify(record.name for record in records)
    records.report_notes()
    for error in records.stray_errors.values():
        progress.note(str(error))
    labelled = [record for record in records if records.has_labels(record.name)]
    left_out = {record.name: reason for record in labelled if (reason := record.why_not("testing"))}
    return {record.name: _reference(record, rate) for record in labelled if record.name not in left_out}, left_out


def _reference(record: Record, rate: float) -> Annotation:
    labels = record.for_testing
    assert record.vouched is not None and labels is not None
    seconds = (np.arange(np.ceil(len(labels) * rate - 1e-6)) / rate).astype(int)
    return record.vouched.annotation._replace(timeline=replace(labels, phase_ids=labels.phase_ids[seconds], fps=rate))


def _methods(project: "Project", settings: ScoreSettings) -> dict[str, list[Path]]:
    """Each method's runs, by its name."""
    methods = defaultdict(list)
    for given in settings.method:
        name, _, path = given.partition("=")
        if not (name.strip() and path):
            raise InputError(f"{setting_name('method')} takes NAME=PATH, not {given!r}")
        methods[name.strip()].append(Path(path).expanduser())  # A shell leaves the ~ after an equals sign.
    if not methods:
        methods[PREDICTIONS] = settings.predictions or [_results_of(project)]
    if settings.baseline:
        methods[BASELINE] = settings.baseline
    for name, runs in methods.items():
        if len({run.resolve() for run in runs}) < len(runs):
            given = f"{setting_name('method')} {name}" if settings.method else setting_name(name.lower())
            raise InputError(f"{given} names one run twice, which would hide the spread between runs")
    return methods


def _results_of(project: "Project") -> Path:
    project.require_file("predictions")
    if not project.predicted_dir.is_dir():
        raise MissingInputError("holds no results yet; run `surgformer predict`", project.predicted_dir)
    return project.predicted_dir
