"""`surgformer labels`."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.label_names import CaseVideos
from ..cases.labelled import LabelSource
from ..cases.splits import LABEL_FOLDERS
from ..errors import InputError, MissingInputError, listed
from ..labels.annotations import errors_together, read_labels
from ..labels.formats import SUFFIXES
from ..labels.listing import Listing
from ..labels.presets import find_preset
from ..labels.writing import COUNTING_FRAMES, FORMATS, export_labels
from ..progress import Reporter, reporting_to
from ..results.label_report import Report, label_report, report_tables
from ..results.tables import inert, print_tables
from ..storage.files import VIDEO_SUFFIXES
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options
from .streams import say

_EPILOG = """It reads tables (csv, tsv, txt, xlsx, xls, ods), BORIS, ELAN, CVAT, Label Studio, VIA 3, SRT,
WebVTT, predictions, and the files of the public data sets.

examples:
  surgformer labels                      in a project
  surgformer labels labels --videos videos
  surgformer labels labelled --to elan --output for-elan"""

_FEW_VIDEOS = 2


class _Notes(Reporter):
    def __init__(self) -> None:
        self.texts: dict[str, None] = {}

    def note(self, text: str) -> None:
        self.texts[text] = None


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    _check(arguments)
    source, paths = _source(arguments)
    assert source.labels is not None
    options, notes = source.labels.options, _Notes()
    # Overlaps and predictions are to be shown here, where other commands refuse them.
    lenient = replace(options, allow_overlaps=options.allow_overlaps or not arguments.to, allow_predictions=True)
    labels = replace(source.labels, options=lenient)
    with reporting_to(notes):
        listing = _listing(paths)
        cases = find_cases(replace(source, labels=labels)) if source.videos else Cases([])
        if not labels.preset and any(case.is_pictures for case in cases):  # A data set knows its pictures' rate.
            labels = replace(labels, preset=read_labels(listing, None, lenient).preset)
            cases = find_cases(replace(source, labels=labels))
        read = read_labels(listing, labels.preset, lenient, CaseVideos(cases, measured=cases))
        read.notes.report()
    annotations, errors = read.annotations | read.strays, list(read.problems.values())
    unlabelled = [case.name for case in cases if case.name not in annotations and case.name not in read.problems]
    if unlabelled and any(path.is_dir() for path in paths):
        notes.note(f"no labels for {len(unlabelled)} of the recordings: {listed(unlabelled)}")
    if not annotations or (errors and arguments.to):
        raise errors_together(errors or [InputError("labels nothing", paths[0])])

    report = label_report(annotations, cases, options, list(notes.texts))
    if arguments.to:
        recordings = {case.name: case.files[0] for case in cases if len(case.files) == 1 and not case.is_pictures}
        fps, prefix = arguments.output_fps or 25.0, arguments.url_prefix or ""
        report["written"] = export_labels(annotations, arguments.to, arguments.output, recordings, fps, prefix)
    if arguments.json:
        print(json.dumps(report | {"problems": [*report["problems"], *map(str, errors)]}, indent=2))
    else:
        _show(report, arguments.segments or len(annotations) <= _FEW_VIDEOS, arguments.output, bool(errors))
    if errors:
        raise errors_together(errors)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("labels", _EPILOG)
    add = parser.add_argument
    add(
        "paths",
        type=Path,
        nargs="*",
        metavar="PATH",
        help="label files, predictions or their folders; or the project's",
    )
    add("--videos", type=Path, metavar="DIR", help="the recordings, if not beside the labels or in ../videos")
    add("--frame-fps", type=float, metavar="R", help="the rate at which the names of extracted pictures count")
    add("--dataset", metavar="NAME", help="a public data set, such as cholec80, for its phases and rate")
    add("--phases", nargs="+", metavar="NAME", help="your own, in id order; by default, those that the files name")
    add("--rate", type=float, default=1.0, metavar="FPS", help="samples kept for each second (default: 1)")
    add("--segments", action="store_true", help="list every video's segments")
    add("--json", action="store_true", help="print JSON")
    add("--to", choices=FORMATS, metavar="FORMAT", help=f"write them as {', '.join(FORMATS)}")
    add("--output", type=Path, metavar="DIR", help="the folder to write them into")
    add("--output-fps", type=float, metavar="R", help="the rate of the frames that are written (default: 25)")
    add("--url-prefix", metavar="URL", help="what Label Studio needs before a recording's name")
    add_annotation_flags(parser, "")
    add("--reference-fps", "--prediction-fps", dest="fps", type=float, help=argparse.SUPPRESS)  # As `score` spells it.
    return parser


def _check(arguments: argparse.Namespace) -> None:
    if bool(arguments.to) != bool(arguments.output):
        raise InputError("give --to and --output together")
    if arguments.to not in COUNTING_FRAMES:
        reject_unused_flags(arguments, {"output_fps": None}, f"without --to {' or '.join(COUNTING_FRAMES)}")
    elif not arguments.rate <= (25 if arguments.output_fps is None else arguments.output_fps) <= 120:
        raise InputError(f"--output-fps must be from --rate, {arguments.rate:g}, to 120")
    if arguments.to != "label-studio":
        reject_unused_flags(arguments, {"url_prefix": None}, "without --to label-studio")


def _source(arguments: argparse.Namespace) -> tuple[CaseSource, list[Path]]:
    """The recordings and how to read their labels, and where those are. Flags override a project's settings."""
    from ..project import find_project

    options, paths = read_options(arguments, "", arguments.rate), list(map(_labels_in, arguments.paths))
    preset, project = None, find_project()
    if project and all(_is_inside(path, project.labels) for path in paths):
        source, paths, preset = project.source, paths or [project.labels], project.preset
        assert source.labels is not None
        options = source.labels.options.overridden_by(options)
    elif paths:
        source = CaseSource(_recordings_near(paths[0]), may_be_empty=True)
    else:
        raise InputError("name the label files or their folder, or run this in a project")
    if arguments.videos:
        if not arguments.videos.is_dir():
            raise MissingInputError("is not a folder of recordings", arguments.videos)
        source = replace(source, videos=[arguments.videos], joined={}, may_be_empty=False)
    if arguments.dataset or arguments.phases:
        preset = find_preset(arguments.dataset, arguments.phases, options.tier)
    labels = LabelSource(paths[0], preset, options)
    return replace(source, labels=labels, frame_fps=arguments.frame_fps or source.frame_fps), paths


def _labels_in(path: Path) -> Path:
    """A data set's folder stands for its labels, as it does in training."""
    return next((path / name for name in LABEL_FOLDERS if (path / name).is_dir()), path)


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _recordings_near(labels: Path) -> list[Path]:
    folder = labels if labels.is_dir() else labels.parent
    if (videos := Path(os.path.normpath(folder / os.pardir / "videos"))).is_dir():
        return [videos]
    return [folder] if any(path.suffix.lower() in VIDEO_SUFFIXES for path in folder.glob("*")) else []


def _listing(paths: Sequence[Path]) -> Listing:
    listing = Listing({}, [])
    for path in paths:
        if not path.exists():
            raise MissingInputError("no such file or folder", path)
        files, skipped = LabelSource(path).listing()
        if not files:
            raise InputError(f"holds no annotation files ({', '.join(sorted(SUFFIXES))})", path)
        listing.files.update(files)
        listing.skipped.extend(skipped)
    return listing


def _show(report: Report, with_segments: bool, output: Path | None, has_errors: bool) -> None:
    print_tables(report_tables(report, with_segments))
    for title, lines in (("Notes", report["assumptions"]), ("Problems", report["problems"])):
        if lines or not has_errors:
            say(f"{title}:" + ("".join(f"\n  {inert(line)}" for line in lines) or " none"), to=sys.stdout)
    if (written := report.get("written")) and output:
        say(f"Wrote {listed([str(output / name) for name in written], most=1)}", to=sys.stdout)
