"""`surgformer clips`."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..cases.finding import find_cases
from ..cases.labelled import LabelSource
from ..errors import InputError
from ..labels.presets import Preset, find_preset
from ..project import Project, find_project
from ..results.clips.encoding import Mask
from ..results.clips.folder import ClipOptions, cut_clips
from ..results.clips.sources import TimedCase, cases_at, timed_cases
from ..results.folder import ResultFolder
from . import command_parser, report_error
from .annotation_flags import add_annotation_flags, read_options

_EXAMPLES = """examples:
  surgformer clips --phase Clipping    (in a project)
  surgformer clips labels --videos videos --phase Clipping --output teaching"""


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    project = None if arguments.sources and arguments.output else find_project()
    if not (project or (arguments.sources and arguments.output)):
        parser.error("outside a project, name the labels or results, and --output")
    masks = [Mask(*numbers) for numbers in arguments.mask]
    options = ClipOptions(arguments.phase, arguments.min_seconds, arguments.margin, masks, arguments.names)
    found = list(_in_project(project, arguments) if project and not arguments.sources else _in_sources(arguments))
    for problem in (problems := [each for each in found if isinstance(each, InputError)]):
        report_error(problem)
    output = project.folder / "clips" if project and not arguments.output else arguments.output
    failures = cut_clips([each for each in found if isinstance(each, TimedCase)], output, options)
    return 1 if failures or problems else 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("clips", _EXAMPLES)
    add = parser.add_argument
    add("sources", type=Path, nargs="*", metavar="RESULT_OR_LABELS", help="files or folders; a project's by default")
    add("--phase", required=True, action="append", metavar="NAME", help="the phase to cut out; may be repeated")
    add("--output", type=Path, metavar="DIR", help="a project's clips/ by default")
    add("--videos", type=Path, nargs="+", metavar="PATH", help="the recordings, unless they lie beside them")
    add("--min-seconds", type=float, default=0, metavar="S", help="leave out shorter stretches")
    add("--margin", type=int, default=0, metavar="S", help="seconds to add before and after, as far as labels go")
    rectangle = ("X", "Y", "WIDTH", "HEIGHT")
    add("--mask", type=int, action="append", default=[], nargs=4, metavar=rectangle, help="black out these pixels")
    add("--names", action="store_true", help="name the clips after their cases, which may name patients")
    add("--dataset", help="names the phases of labels that only number them")
    add("--phases", nargs="+", metavar="NAME", help="likewise, your own, in id order")
    add_annotation_flags(parser, "labels", brief=True)
    return parser


def _named_preset(arguments: argparse.Namespace) -> Preset | None:
    is_named = arguments.dataset or arguments.phases
    return find_preset(arguments.dataset, arguments.phases, arguments.labels_tier) if is_named else None


def _in_sources(arguments: argparse.Namespace) -> Iterator[TimedCase | InputError]:
    options = replace(read_options(arguments, "labels"), allow_predictions=True)  # Their clips say what they are.
    for path in arguments.sources:
        yield from cases_at(LabelSource(path, _named_preset(arguments), options), arguments.videos)


def _in_project(project: Project, arguments: argparse.Namespace) -> Iterator[TimedCase | InputError]:
    source, labels = project.source, project.label_source
    labels = replace(labels, options=labels.options.overridden_by(read_options(arguments, "labels")))
    labels = replace(labels, preset=_named_preset(arguments) or labels.preset)
    cases = find_cases(replace(source, labels=labels, videos=arguments.videos or source.videos))
    return timed_cases(cases, labels, ResultFolder(project.predicted_dir, missing_ok=True))
