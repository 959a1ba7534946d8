"""`surgformer score`."""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.labelled import LabelSource
from ..cases.table import FILE_NAME as TABLE_NAME
from ..errors import InputError, MissingInputError
from ..evaluation.bootstrap import Bootstrap
from ..evaluation.frame_scores import Rules
from ..evaluation.protocols import FORGIVENESS, PROTOCOLS
from ..labels.presets import Preset, find_preset
from ..progress import note
from ..project import Project, find_project
from ..results.latex import latex
from ..results.prediction_files import read_both_sides, read_for_cases
from ..results.scores.agreement_tables import agreement_tables
from ..results.scores.drawings import Drawings, method_drawings, rater_drawings, report_drawings
from ..results.scores.published import published_figures
from ..results.scores.raters import agreement_report, read_ratings
from ..results.scores.score_files import save_scores
from ..results.scores.score_tables import report_tables
from ..results.scores.scoring import Scoring
from ..results.scores.selection import Selection, select
from ..results.tables import Table, markdown, print_tables
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options

_EXAMPLES = """\
examples, the second in a project:
  surgformer score --references labels --predictions labelled --dataset cholec80 --output scores
  surgformer score --method Ours=ours --method TeCNO=tecno --latex"""

_Outputs = tuple[dict[str, Any], list[Table], Drawings]

_OURS, _BASELINE = "Predictions", "Baseline"
_NOT_FOR_RATERS: dict[str, Any] = {
    **dict.fromkeys(("references", "predictions", "baseline", "method", "by", "cases", "forgiveness")),
    **dict.fromkeys(("skip_unpaired", "include_seen", "published"), False),
    "protocol": "strict",
    "tolerance": 10,
}


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    _check(arguments)
    project = find_project()
    if project and not (arguments.dataset or arguments.phases):
        preset = project.preset
    else:
        preset = find_preset(arguments.dataset, arguments.phases, arguments.reference_tier)
    report, tables, drawings = (
        _compare_raters(arguments, preset) if arguments.raters else _score(arguments, project, preset)
    )
    if arguments.output:
        save_scores(arguments.output, report, tables, drawings)
    for remark in report["warnings"]:
        note(remark)
    if arguments.format == "json":
        print(json.dumps(report, indent=2))
    elif arguments.format:
        print({"markdown": markdown, "latex": latex}[arguments.format](tables), end="")
    else:
        print_tables(tables)


def _score(arguments: argparse.Namespace, project: Project | None, preset: Preset) -> _Outputs:
    published = {"published": published_figures(preset.name)} if arguments.published else {}
    scoring, suffix = _scoring(arguments, project, preset), arguments.figure_format
    if arguments.method:
        report = scoring.side_by_side() | published
        tables = report_tables(report, arguments.protocol, arguments.per_video)
        drawings = method_drawings(report, scoring, [suffix] if suffix else ["png", "pdf"], arguments.ribbons)
    else:
        report = scoring.report(_OURS, _BASELINE if arguments.baseline else None)
        tables = report_tables(report, arguments.protocol, arguments.per_video)
        drawings = report_drawings(report, scoring.pairs(_OURS)[0], suffix or "png", arguments.ribbons)
    return report, tables, drawings


def _compare_raters(arguments: argparse.Namespace, preset: Preset) -> _Outputs:
    ratings = read_ratings(arguments.raters, preset, read_options(arguments, "reference", arguments.rate))
    report = agreement_report(ratings, Bootstrap(arguments.bootstrap, arguments.seed or 0), arguments.operation)
    drawings = rater_drawings(report, ratings, arguments.figure_format or "png", arguments.ribbons)
    return report, agreement_tables(report, arguments.per_video), drawings


def _scoring(arguments: argparse.Namespace, project: Project | None, preset: Preset) -> Scoring:
    methods = _methods(arguments, project)
    sources = [source for own in methods.values() for source in own]
    options, prediction_options = (
        read_options(arguments, role, arguments.rate) for role in ("reference", "prediction")
    )
    selection = Selection(
        arguments.skip_unpaired,
        arguments.include_seen,
        arguments.max_length_difference,
        arguments.operation,
        arguments.by,
    )
    if arguments.references:
        references, runs = read_both_sides(
            LabelSource(arguments.references, preset, options), sources, prediction_options
        )
        table = project.table_file if project else arguments.references.absolute().parent / TABLE_NAME
    elif project and project.source.labels:
        cases, table = project.find_cases(), project.table_file
        labels = LabelSource(project.labels, preset, project.source.labels.options.overridden_by(options))
        references, runs = read_for_cases(cases, labels, sources, prediction_options)
        operation = arguments.operation or project.data.operation
        selection = replace(selection, skip_unpaired=True, operation=operation, cases=cases)
    else:
        raise InputError("name the labels with --references, or run this in a project")

    rules = Rules(len(preset.phases), arguments.rate, arguments.tolerance, arguments.forgiveness or preset.forgiveness)
    in_order = iter(runs)
    return select(
        references,
        {name: [next(in_order) for _ in own] for name, own in methods.items()},
        replace(selection, case_table=arguments.cases or table),
        rules,
        Bootstrap(arguments.bootstrap, arguments.seed or 0),
    )


def _methods(arguments: argparse.Namespace, project: Project | None) -> dict[str, list[Path]]:
    """Each method's runs, by its name."""
    methods = defaultdict(list)
    for given in arguments.method or ():
        name, _, path = given.partition("=")
        if not (name.strip() and path):
            raise InputError(f"--method takes NAME=PATH, not {given!r}")
        methods[name.strip()].append(Path(path).expanduser())  # A shell leaves the ~ after an equals sign.
    if arguments.predictions:
        methods[_OURS] = arguments.predictions
    elif not methods:
        if project is None:
            raise InputError("name the predictions with --predictions or --method, or run this in a project")
        if not project.predicted_dir.is_dir():
            raise MissingInputError("holds no results yet; run `surgformer predict`", project.predicted_dir)
        methods[_OURS] = [project.predicted_dir]
    if arguments.baseline:
        methods[_BASELINE] = arguments.baseline
    for name, runs in methods.items():
        if len({run.resolve() for run in runs}) < len(runs):
            flag = f"--method {name}" if arguments.method else f"--{name.lower()}"
            raise InputError(f"{flag} names one run twice, which would hide the spread between runs")
    return methods


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("score", _EXAMPLES)
    add = parser.add_argument
    add("--references", type=Path, metavar="PATH", help="a folder of label files, or one file")
    add("--predictions", type=Path, nargs="+", metavar="PATH", help="likewise; several are seeds of one method")
    add("--baseline", type=Path, nargs="+", metavar="PATH", help="another method's runs, to compare with")
    add(
        "--method", action="append", metavar="NAME=PATH", help="instead, a row for each; a name given twice means seeds"
    )
    add("--raters", nargs="+", metavar="PATH", help="instead, how well these labels agree; or one sheet of raters")
    add("--dataset", metavar="NAME", help="a public data set, such as cholec80, for its phases")
    add("--phases", nargs="+", metavar="NAME", help="your own phases, in id order, in place of --dataset")
    add("--skip-unpaired", action="store_true", help="leave out videos that lack a partner")
    add("--include-seen", action="store_true", help="score copies, and videos that the model was trained on")
    add("--by", metavar="COLUMN", help="also by group: a column of cases.csv, or subfolder")
    add("--cases", type=Path, metavar="CSV", help="that table, if not the project's or beside the references")
    add("--operation", metavar="REGEX", help="what the names of videos that are not independent share")
    add("--rate", type=float, default=1.0, metavar="FPS", help="samples scored for each second (default: 1)")
    add("--tolerance", type=float, default=10.0, metavar="S", help="the relaxed protocols' window (default: 10 s)")
    add("--forgiveness", choices=FORGIVENESS, metavar="F", help="cholec80 or adjacent; the data set's by default")
    add("--bootstrap", type=int, default=2000, metavar="N", help="draws for the intervals (default: 2000; 0 for none)")
    add("--seed", type=int, help="of the bootstrap (default: 0)")
    add_annotation_flags(parser, "reference", "prediction", brief=True)

    formats = parser.add_mutually_exclusive_group()
    for name in ("json", "markdown", "latex"):
        formats.add_argument(f"--{name}", action="store_const", const=name, dest="format", help=f"print {name}")
    protocols = f"of the detailed tables: {', '.join(PROTOCOLS)}"
    add("--protocol", choices=PROTOCOLS, default="strict", metavar="P", help=protocols)
    add("--per-video", action="store_true", help="add a table with a row for each video")
    add("--published", action="store_true", help="add the papers' own figures below the methods")
    add("--output", type=Path, metavar="DIR", help="also save every format, and the figures")
    add("--figure-format", choices=("png", "svg", "pdf"), metavar="F", help="png, svg or pdf")
    add("--ribbons", nargs="+", metavar="VIDEO", help="the videos to draw; all by default")
    return parser


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.output:
        reject_unused_flags(arguments, {"figure_format": None, "ribbons": None}, "without --output")
    if not arguments.bootstrap:
        reject_unused_flags(arguments, {"seed": None}, "with --bootstrap 0")
    if arguments.raters:
        of_predictions = {name: None for name in vars(arguments) if name.startswith("prediction_")}
        reject_unused_flags(arguments, _NOT_FOR_RATERS | of_predictions, "with --raters")
    elif arguments.method:
        reject_unused_flags(arguments, {"predictions": None, "baseline": None}, "with --method")
    else:
        reject_unused_flags(arguments, {"published": False}, "without --method")
    if not arguments.by:
        reject_unused_flags(arguments, {"cases": None}, "without --by")
