"""`surgformer predict`."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.jobs import plan_jobs
from ..prediction.batch.references import References
from ..prediction.batch.run import label_archive
from ..prediction.batch.settings import ArchiveSettings
from ..prediction.search import Search
from ..results.case_files import OutputOptions
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options
from .model_flags import add_model_flags, run_options
from .progress import ArchiveProgress
from .streams import report_error

_EXAMPLE = "example (a rerun skips what is finished):\n  surgformer predict archive --model my-model --output labelled"


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if not arguments.videos and not arguments.case:
        parser.error("name a video, a folder or a --case")
    _reject_unused_flags(arguments)
    jobs, settings = plan_jobs(arguments.videos, arguments.case), _settings(arguments)
    has_folder = any(path.is_dir() for path in arguments.videos)
    with closing(ArchiveProgress()) as progress:
        failures = label_archive(jobs, arguments.output, settings, progress, always_summarise=has_folder)
    if failures and len(jobs) > 1:
        report_error(f"{failures} error{'s' * (failures > 1)} among {len(jobs)} cases; all else is finished")
    return 1 if failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("predict", _EXAMPLE)
    add = parser.add_argument
    add("videos", type=Path, nargs="*", metavar="VIDEO_OR_DIR", help="folders are searched at any depth")
    add("--output", type=Path, required=True, metavar="DIR", help="gets a CSV, a JSON and the formats for each case")
    add("--case", action="append", nargs="+", default=[], metavar=("NAME", "FILE"), help="the files of one operation")
    add("--fast", action="store_true", help="look closely only where the phase changes (not online)")
    add(
        "--grid",
        type=int,
        metavar="S",
        help=f"between --fast's first looks ({Search.grid_seconds} s; a memory model's step)",
    )
    add("--min-confidence", type=float, metavar="P", help=f"below it --fast looks closer ({Search.min_confidence})")
    add("--smooth", action="store_true", help="choose the likeliest sequence as a whole (not online)")
    add("--smoothing-weight", type=float, metavar="W", help="lower is smoother; the checkpoint's by default")
    formats = OutputOptions.formats
    add("--formats", nargs="*", choices=formats, default=formats, metavar="F", help=f"all of {', '.join(formats)}")
    add("--no-thumbnails", action="store_true", help="put no frames in the review page; they can identify people")
    add("--challenge-fps", type=float, metavar="R", help="rows a second in the challenge table (25)")
    add("--references", type=Path, metavar="PATH", help="labels to show on the review pages")
    add("--workers", type=int, metavar="N", help="cases at a time; one for each core, up to 4, by default")
    add("--batch-size", type=int, metavar="N", help="clips at a time; sized to the device by default")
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
        reject_unused_flags(arguments, {"references": None}, "unless --formats has review")
    if not arguments.references:
        add_annotation_flags(reading := argparse.ArgumentParser(), "reference")
        reject_unused_flags(arguments, vars(reading.parse_args([])), "without --references")


def _settings(arguments: argparse.Namespace) -> ArchiveSettings:
    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    search = given(grid_seconds=arguments.grid, min_confidence=arguments.min_confidence)
    formats, reading = sorted(set(arguments.formats)), read_options(arguments, "reference")
    return ArchiveSettings(
        arguments.model,
        replace(run_options(arguments), batch_size=arguments.batch_size),
        search if arguments.fast else None,
        arguments.smooth,
        arguments.smoothing_weight,
        OutputOptions(formats, not arguments.no_thumbnails, **given(challenge_fps=arguments.challenge_fps)),
        arguments.references and References(arguments.references, reading, arguments.max_length_difference),
        arguments.workers,
    )
