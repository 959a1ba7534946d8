"""`surgformer score`."""

import argparse
import json
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..evaluation.bootstrap import Bootstrap
from ..evaluation.frame_scores import Rules
from ..evaluation.protocols import FORGIVENESS, PROTOCOLS
from ..evaluation.report import score_runs
from ..labels.pairing import pair_videos
from ..labels.presets import find_preset
from ..results.prediction_files import read_both_sides
from ..results.scores.leaks import leak_warnings
from ..results.scores.score_tables import report_tables
from ..results.tables import latex, markdown, print_tables
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options

_EXAMPLE = "example:\n  surgformer score --references labels --predictions labelled --dataset cholec80 --output scores"


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    _check(arguments)
    preset = find_preset(arguments.dataset, arguments.phases)
    rules = Rules(len(preset.phases), arguments.rate, arguments.tolerance, arguments.forgiveness or preset.forgiveness)
    bootstrap = Bootstrap(arguments.bootstrap, arguments.seed or 0)

    options = [read_options(arguments, role, arguments.rate) for role in ("reference", "prediction")]
    sources, count = [*arguments.predictions, *arguments.baseline], len(arguments.predictions)
    references, predicted = read_both_sides(arguments.references, sources, preset, *options)
    runs = [pair_videos(references, run, arguments.skip_unpaired, arguments.max_length_difference) for run in predicted]
    report = score_runs(runs[:count], rules, bootstrap, baselines=runs[count:])
    report["warnings"] += leak_warnings([{key: run[key] for key in run if key in references} for run in predicted])
    for remark in report["warnings"]:
        warnings.warn(remark, stacklevel=1)

    tables = report_tables(report, arguments.protocol, arguments.per_video)
    if arguments.output:
        from ..results.scores.score_files import save_scores  # Without it, scoring starts a tenth of a second sooner.

        save_scores(arguments.output, report, tables, runs[0], arguments.figure_format or "png", arguments.ribbons)
    if arguments.format == "json":
        print(json.dumps(report, indent=2))
    elif arguments.format:
        print({"markdown": markdown, "latex": latex}[arguments.format](tables), end="")
    else:
        print_tables(tables)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("score", _EXAMPLE)
    add = parser.add_argument
    add("--references", type=Path, required=True, metavar="PATH", help="a folder of label files, or one file")
    add("--predictions", type=Path, required=True, nargs="+", metavar="PATH", help="likewise; several are several runs")
    add("--baseline", type=Path, nargs="+", default=[], metavar="PATH", help="another method's runs, to compare with")
    add("--dataset", metavar="NAME", help="a public data set, such as cholec80, for its phases")
    add("--phases", nargs="+", metavar="NAME", help="your own phases, in id order, in place of --dataset")
    add("--skip-unpaired", action="store_true", help="leave out videos that lack a partner")
    add("--rate", type=float, default=1.0, metavar="FPS", help="samples scored for each second (default: 1)")
    add("--tolerance", type=float, default=10.0, metavar="S", help="the relaxed protocols' window (default: 10 s)")
    add("--forgiveness", choices=FORGIVENESS, metavar="F", help="cholec80 or adjacent; the data set's by default")
    add("--bootstrap", type=int, default=2000, metavar="N", help="draws for the intervals (default: 2000; 0 for none)")
    add("--seed", type=int, help="of the bootstrap (default: 0)")
    add_annotation_flags(parser, "reference", "prediction", brief=True)

    output = parser.add_argument_group("output")
    formats = output.add_mutually_exclusive_group()
    for name in ("json", "markdown", "latex"):
        formats.add_argument(f"--{name}", action="store_const", const=name, dest="format", help=f"print {name}")
    add = output.add_argument
    protocols = f"of the tables by phase and video: {', '.join(PROTOCOLS)}"
    add("--protocol", choices=PROTOCOLS, default="strict", metavar="P", help=protocols)
    add("--per-video", action="store_true", help="add a table with a row for each video")
    add("--output", type=Path, metavar="DIR", help="also save every format, the ribbons and the confusion matrix")
    add("--figure-format", choices=("png", "svg"), help="png by default")
    add("--ribbons", nargs="+", metavar="VIDEO", help="the videos to draw; all by default")
    return parser


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.output:
        reject_unused_flags(arguments, {"figure_format": None, "ribbons": None}, "without --output")
    if not arguments.bootstrap:
        reject_unused_flags(arguments, {"seed": None}, "with --bootstrap 0")
    for flag, runs in (("--predictions", arguments.predictions), ("--baseline", arguments.baseline)):
        if len({run.resolve() for run in runs}) < len(runs):
            raise InputError(f"{flag} names one run twice, which would hide the spread between runs")
