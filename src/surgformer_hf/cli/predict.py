"""`surgformer predict`."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..cases.labelled import LabelSource
from ..errors import MissingInputError
from ..prediction.batch.run import predict_cases
from ..prediction.batch.settings import BatchSettings
from ..prediction.search import Search
from ..progress import reporting_to
from ..results.case_files import FORMATS, OutputOptions
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options
from .case_flags import add_case_flags, cases_from, project_for, reject_reading_flags
from .model_flags import add_model_flags, run_options
from .streams import report_error, say
from .terminal import Terminal

if TYPE_CHECKING:
    from ..project import Project

_EXAMPLES = """\
examples (a rerun skips what is finished):
  surgformer predict        in a project: its recordings, with its model, into predicted/
  surgformer predict archive --model my-model --output labelled"""


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    project = project_for(parser, arguments)
    if arguments.smooth is None:
        arguments.smooth = bool(project and project.smooth and not arguments.delay)
    _reject_unused_flags(arguments)
    settings = _settings(arguments, project)
    cases = cases_from(arguments, project, settings.references)
    is_projects = project is not None and arguments.output in (None, project.predicted_dir)
    with reporting_to(_Aside()):
        outcome = predict_cases(
            cases,
            project.predicted_dir if project and not arguments.output else arguments.output,
            settings,
            project.summary_inputs(project.find_cases()) if project and (is_projects or not arguments.videos) else None,
            always_summarise=any(path.is_dir() for path in arguments.videos),
            on_written=lambda result: say(result.path.with_suffix(".csv"), to=sys.stdout),
        )
    if (count := len(outcome.failures)) and len(cases) > 1:
        report_error(f"{count} error{'s' if count > 1 else ''} among {len(cases)} cases; all else is finished")
    return 1 if count else 0


class _Aside(Terminal):
    """Standard output has only the tables that were written, for the next program to read."""

    def say(self, text: str) -> None:
        say(text)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("predict", _EXAMPLES)
    add_case_flags(parser)
    add, either_way = parser.add_argument, argparse.BooleanOptionalAction
    add("--output", type=Path, metavar="DIR", help="gets a CSV, a JSON and the formats for each case")
    add("--smooth", action=either_way, help="use all later frames (not online); a project's default")
    add("--smoothing-weight", type=float, metavar="W", help="lower is smoother; the checkpoint's by default")
    add("--delay", type=int, default=0, metavar="S", help="let each answer wait for S seconds of later frames")
    add("--fast", action="store_true", help="look closely only where the phase changes (not online)")
    add("--grid", type=int, metavar="S", help=f"between --fast's first looks ({Search.grid_seconds} s; memory: 16)")
    add("--min-confidence", type=float, metavar="P", help=f"below it --fast looks closer ({Search.min_confidence})")
    add(
        "--formats", nargs="*", choices=FORMATS, default=list(FORMATS), metavar="F", help=f"all of {', '.join(FORMATS)}"
    )
    add("--thumbnails", action=either_way, help="put frames in the page, which can identify people")
    add("--challenge-fps", type=float, metavar="R", help="rows a second in the challenge table (25)")
    add("--references", type=Path, metavar="PATH", help="labels to show on the pages")
    add("--workers", type=int, metavar="N", help="cases at a time; one for each core, up to 4, by default")
    add("--batch-size", type=int, metavar="N", help="clips at a time; sized to the device by default")
    add("--cache-dir", type=Path, metavar="DIR", help="the feature store, which training shares")
    add_model_flags(parser)
    add_annotation_flags(parser, "reference", brief=True)
    return parser


def _reject_unused_flags(arguments: argparse.Namespace) -> None:
    if not arguments.fast:
        reject_unused_flags(arguments, {"grid": None, "min_confidence": None}, "without --fast")
    if not arguments.smooth:
        reject_unused_flags(arguments, {"smoothing_weight": None}, "without --smooth")
    if "challenge" not in arguments.formats:
        reject_unused_flags(arguments, {"challenge_fps": None}, "unless --formats has challenge")
    if "review" not in arguments.formats:
        unused = {"references": None, "thumbnails": None} if arguments.thumbnails else {"references": None}
        reject_unused_flags(arguments, unused, "unless --formats has review")
    if not arguments.references:
        reject_reading_flags(arguments, "reference", "without --references")
    elif not arguments.references.exists():
        raise MissingInputError("no such file or folder", arguments.references)


def _settings(arguments: argparse.Namespace, project: "Project | None") -> BatchSettings:
    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    references = arguments.references and LabelSource(arguments.references, None, read_options(arguments, "reference"))
    return BatchSettings(
        model=arguments.model or str(project and project.trained_model()),
        running=replace(run_options(arguments), batch_size=arguments.batch_size),
        fast=given(grid_seconds=arguments.grid, min_confidence=arguments.min_confidence) if arguments.fast else None,
        smooth=arguments.smooth,
        smoothing_weight=arguments.smoothing_weight,
        delay=arguments.delay,
        outputs=OutputOptions(arguments.formats, arguments.thumbnails, **given(challenge_fps=arguments.challenge_fps)),
        references=references,
        workers=arguments.workers,
        cache_dir=arguments.cache_dir or (project.data.cache_dir if project else None),
    )
