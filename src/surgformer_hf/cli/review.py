"""`surgformer review`."""

import argparse
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ..cases.finding import CaseSource, joined_cases
from ..cases.labelled import LabelSource
from ..errors import InputError, MissingInputError
from ..labels.annotations import find_annotation_files
from ..labels.presets import PRESETS, find_preset
from ..project import Project, find_project
from ..review.server import DEFAULT_PORT, Server
from ..review.workspace import Sources, Workspace
from ..storage.output_folder import OutputFolder
from . import command_parser
from .annotation_flags import add_annotation_flags, read_options
from .streams import say

_EXAMPLES = """examples:
  surgformer review        in a project, where it also trains, checks and predicts
  surgformer review videos --labels labels --phases Access Dissection Closure
  surgformer review videos --labels labels --results predicted"""


def main(argv: Sequence[str]) -> None:
    with open_server(argv) as server:
        server.run()


@contextmanager
def open_server(argv: Sequence[str]) -> Iterator[Server]:
    """Everything short of answering requests."""
    parser = _parser()
    arguments, project = parser.parse_args(argv), find_project()
    if not (project or arguments.videos or arguments.case):
        parser.error("name a video, a folder or a --case, or run it in a project")
    if not (project or arguments.labels):
        parser.error("--labels is required outside a project")
    sources = _sources(arguments)
    if project:
        sources = _within(project, sources, arguments)
    _check_paths(arguments, sources.labels.path)

    with OutputFolder(sources.labels.path) as folder:
        workspace = Workspace(sources, folder)
        with closing(Server(workspace, arguments.port)) as server:
            if not sources.project:
                workspace.labels.remember(workspace.cases if arguments.join_parts or arguments.case else [])
            count = len(workspace.cases)
            say(f"{count} {'case' if count == 1 else 'cases'}; labels are saved in {folder.path}. Ctrl-C stops.")
            say(server.address, to=sys.stdout)
            if not arguments.no_browser:
                # Some browsers' commands return only when they are closed.
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            yield server


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("review", _EXAMPLES)
    add = parser.add_argument
    add("videos", type=Path, nargs="*", metavar="VIDEO_OR_DIR")
    add("--labels", type=Path, metavar="DIR", help="where labels are saved, as `train` reads them")
    add("--results", type=Path, metavar="DIR", help="predictions to correct; they are never changed")
    add("--references", type=Path, metavar="PATH", help="other annotations, to compare with")
    add("--dataset", help=f"one of {', '.join(PRESETS)}")
    add("--phases", nargs="+", metavar="NAME", help="your own; by default the last used, or the results'")
    add("--case", action="append", nargs="+", default=[], metavar=("NAME", "FILE"), help="files of one operation")
    add("--join-parts", action="store_true", help="X_part1, X_part2..., or a subfolder's numbered files, are one case")
    add("--port", type=int, metavar="P", help=f"default: {DEFAULT_PORT}, or any free one")
    add("--no-browser", action="store_true", help="only print the address")
    add_annotation_flags(parser, "labels", "reference", brief=True)
    return parser


def _sources(arguments: argparse.Namespace) -> Sources:
    """As the flags alone give them."""
    is_named = arguments.dataset or arguments.phases
    preset = find_preset(arguments.dataset, arguments.phases, arguments.labels_tier) if is_named else None
    joined, join = joined_cases(arguments.case), arguments.join_parts
    return Sources(
        CaseSource(arguments.videos, joined=joined, join_parts=join, join_folders=join),
        LabelSource(arguments.labels, preset, read_options(arguments, "labels")),
        arguments.results,
        arguments.references and LabelSource(arguments.references, preset, read_options(arguments, "reference")),
    )


def _within(project: Project, given: Sources, arguments: argparse.Namespace) -> Sources:
    """The project supplies what the flags leave open. The app trains only if they change none of its inputs."""
    own_labels = project.source.labels or LabelSource(project.labels, project.preset)
    labels = given.labels
    own_labels = replace(own_labels, options=replace(own_labels.options, role=labels.options.role))
    if not arguments.labels or arguments.labels.resolve() == project.labels.resolve():
        options = own_labels.options.overridden_by(labels.options)
        labels = replace(own_labels, preset=labels.preset or own_labels.preset, options=options)
    elif not labels.preset and not (arguments.videos or arguments.case):
        labels = replace(labels, preset=project.preset)
    if arguments.videos or arguments.case:
        return replace(given, labels=labels)
    cases = replace(project.source, join_folders=arguments.join_parts or project.source.join_folders)
    results = given.results or project.predicted_dir
    is_own = (cases, labels, results.resolve()) == (project.source, own_labels, project.predicted_dir.resolve())
    return Sources(cases, labels, results, given.references, project if is_own else None)


def _check_paths(arguments: argparse.Namespace, labels: Path) -> None:
    for flag, path in (("--results", arguments.results), ("--references", arguments.references)):
        if path and path.resolve().is_relative_to(labels.resolve()):
            raise InputError(f"{flag} must lie outside --labels, or `train` would take its files for labels", path)
    files = [Path(file) for _, *files in arguments.case for file in files]
    for path in (*arguments.videos, *files, arguments.results, arguments.references):
        if path and not path.exists():
            raise MissingInputError("no such file or folder", path)
    if arguments.references:
        find_annotation_files(arguments.references)
