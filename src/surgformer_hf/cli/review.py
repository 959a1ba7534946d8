"""`surgformer review`."""

import argparse
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..cases.finding import CaseSource, joined_cases
from ..cases.labelled import LabelSource
from ..errors import InputError, MissingInputError
from ..labels.annotations import find_annotation_files
from ..labels.presets import PRESETS, find_preset
from ..review.server import DEFAULT_PORT, Server
from ..review.workspace import Sources, Workspace
from ..storage.output_folder import OutputFolder
from . import command_parser
from .annotation_flags import add_annotation_flags, read_options

_EXAMPLES = """examples:
  surgformer review videos --labels labels --phases Access Dissection Closure
  surgformer review videos --labels labels --results predicted"""


def main(argv: Sequence[str]) -> None:
    with open_server(argv) as server:
        server.run()


@contextmanager
def open_server(argv: Sequence[str]) -> Iterator[Server]:
    """Everything short of answering requests."""
    parser = _parser()
    arguments = parser.parse_args(argv)
    if not arguments.videos and not arguments.case:
        parser.error("name a video, a folder or a --case")
    preset = find_preset(arguments.dataset, arguments.phases) if arguments.dataset or arguments.phases else None
    joined, join = joined_cases(arguments.case), arguments.join_parts
    sources = Sources(
        CaseSource(arguments.videos, joined=joined, join_parts=join, join_folders=join),
        LabelSource(arguments.labels, preset, read_options(arguments, "labels")),
        arguments.results,
        arguments.references and LabelSource(arguments.references, preset, read_options(arguments, "reference")),
    )
    _check_folders(arguments.labels, arguments.results, arguments.references)

    with OutputFolder(arguments.labels) as folder:
        workspace = Workspace(sources, folder)
        server = Server(workspace, arguments.port)
        count = len(workspace.cases)
        print(f"{count} case{'s' * (count > 1)}; labels are saved in {folder.path}. Ctrl-C stops.", file=sys.stderr)
        print(server.address, flush=True)
        if not arguments.no_browser:
            # Some browsers' commands return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        yield server


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("review", _EXAMPLES)
    add = parser.add_argument
    add("videos", type=Path, nargs="*", metavar="VIDEO_OR_DIR")
    add("--labels", type=Path, required=True, metavar="DIR", help="where labels are saved, as `train` reads them")
    add("--results", type=Path, metavar="DIR", help="predictions to correct; they are never changed")
    add("--references", type=Path, metavar="PATH", help="other annotations, to compare with")
    add("--dataset", help=f"one of {', '.join(PRESETS)}")
    add("--phases", nargs="+", metavar="NAME", help="your own; by default the last used, or the results'")
    add("--case", action="append", nargs="+", default=[], metavar=("NAME", "FILE"), help="files of one operation")
    add("--join-parts", action="store_true", help="a subfolder, or X_part1, X_part2..., is one case")
    add("--port", type=int, metavar="P", help=f"default: {DEFAULT_PORT}, or any free one")
    add("--no-browser", action="store_true", help="only print the address")
    add_annotation_flags(parser, "labels", "reference", brief=True)
    return parser


def _check_folders(labels: Path, results: Path | None, references: Path | None) -> None:
    for flag, path in (("--results", results), ("--references", references)):
        if path and path.resolve().is_relative_to(labels.resolve()):
            raise InputError(f"{flag} must lie outside --labels, or `train` would take its files for labels", path)
    if references:
        if not references.exists():
            raise MissingInputError("no such file or folder", references)
        find_annotation_files(references)
