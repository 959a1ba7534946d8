"""`surgformer labels`."""

import argparse
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..cases.footage import Footage, find_footage
from ..errors import InputError, MissingInputError
from ..labels.annotations import read_annotations
from ..labels.found_phases import find_phases
from ..labels.presets import find_preset
from ..labels.writing import COUNTING_FRAMES, FORMATS, export_labels
from ..results.label_report import Report, label_report, report_tables
from ..results.prediction_files import find_prediction_files, with_records
from ..results.tables import print_tables
from ..storage.files import VIDEO_SUFFIXES
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options

_EPILOG = """It reads tables (csv, tsv, txt, xlsx, xls, ods), BORIS, ELAN, CVAT, Label Studio, VIA 3, SRT,
WebVTT, predictions, and the files of the public data sets.

examples:
  surgformer labels labels --videos videos
  surgformer labels labelled --to elan --output for-elan"""

_LABEL_FOLDERS = ("phase_annotations", "labels", "annotations")
_FEW_VIDEOS = 2


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    _check(arguments)
    options = read_options(arguments, "", arguments.rate)
    paths = [_labels_in(path) for path in arguments.paths]
    footage = _find_recordings(arguments.videos, paths)

    @cache
    def length_of(key: str) -> float | None:
        from ..cases.joined_video import JoinedVideo  # Only this needs the video libraries.

        return JoinedVideo(footage[key].parts).seconds if key in footage and footage[key].parts else None

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as assumed:
        files = {file: name for path in paths for file, name in find_prediction_files(path).items()}
        is_told = arguments.dataset or arguments.phases
        preset = find_preset(arguments.dataset, arguments.phases) if is_told else find_phases(files, options)
        # Overlaps are to be shown here, where every other command refuses them.
        lenient = replace(options, allow_overlaps=options.allow_overlaps or not arguments.to, allow_predictions=True)
        annotations = with_records(read_annotations(files, preset, lenient, length_of, skip_empty=len(files) > 1))
    if not annotations:
        raise InputError("labels nothing", paths[0])

    lengths = {key: length_of(key) for key in annotations if key in footage} if footage else None
    assumptions = [str(each.message) for each in assumed]
    report = label_report(annotations, lengths, assumptions, options.allow_overlaps, arguments.max_length_difference)
    if arguments.to:
        recordings = {key: found.parts[0] for key, found in footage.items() if len(found.parts) == 1}
        fps, prefix = arguments.output_fps or 25.0, arguments.url_prefix or ""
        report["written"] = export_labels(annotations, arguments.to, arguments.output, recordings, fps, prefix)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report, arguments.segments or len(annotations) <= _FEW_VIDEOS, arguments.output)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("labels", _EPILOG)
    add = parser.add_argument
    add("paths", type=Path, nargs="+", metavar="PATH", help="label files or predictions, or folders of them")
    add("--videos", type=Path, metavar="DIR", help="the recordings, if not beside the labels or in ../videos")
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


def _labels_in(path: Path) -> Path:
    """A data set's folder stands for its labels, as it does in training."""
    return next((path / name for name in _LABEL_FOLDERS if (path / name).is_dir()), path)


def _find_recordings(videos: Path | None, labels: Sequence[Path]) -> Mapping[str, Footage]:
    if videos is not None:
        if not videos.is_dir() or not (footage := find_footage(videos)):
            raise MissingInputError("is not a folder of recordings", videos)
        return footage
    folder = (labels[0] if labels[0].is_dir() else labels[0].parent).absolute()
    if (folder.parent / "videos").is_dir():
        return find_footage(folder.parent / "videos")
    return find_footage(folder) if any(path.suffix.lower() in VIDEO_SUFFIXES for path in folder.glob("*")) else {}


def _show(report: Report, with_segments: bool, output: Path | None) -> None:
    print_tables(report_tables(report, with_segments))
    for title, lines in (("Assumptions", report["assumptions"]), ("Problems", report["problems"])):
        print(f"{title}:" + ("".join(f"\n  {line}" for line in lines) or " none"))
    if written := report.get("written"):
        print(f"Wrote {output / written[0] if output else ''}" + f" and {len(written) - 1} more" * (len(written) > 1))
