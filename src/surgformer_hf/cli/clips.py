"""`surgformer clips`."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..cases.joined_video import JoinedVideo
from ..errors import InputError, MissingInputError
from ..labels.annotations import find_annotation_files, read_annotations
from ..labels.found_phases import find_phases
from ..labels.names import name_key, video_key
from ..labels.presets import find_preset
from ..labels.saved.folder_settings import Settings
from ..results.catalogue import Catalogue, Files
from ..results.clips import clip_name, stretches_of, write_clip
from ..results.exports import timeline_of
from ..results.folder import Result, ResultFolder
from ..storage.files import VIDEO_SUFFIXES
from ..storage.identity import sampled_identity
from ..storage.output_folder import OutputFolder
from ..timeline import Timeline
from . import INPUT_ERRORS, command_parser, report_error
from .annotation_flags import add_annotation_flags, read_options

_EXAMPLE = """example:
  surgformer clips labels --videos videos --phase Clipping --output teaching"""


class _Source(NamedTuple):
    name: str
    path: Path
    timeline: Timeline
    files: Files | None
    is_predicted: bool
    result: Result | None = None


def main(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(argv)
    if not (arguments.margin >= 0 and arguments.min_seconds >= 0):
        raise InputError("--margin and --min-seconds must be 0 or more")
    sources = [source for path in arguments.sources for source in _read(path, arguments)]
    phases = list(dict.fromkeys(phase for source in sources for phase in source.timeline.phase_names))
    if name_key(arguments.phase) not in map(name_key, phases):
        raise InputError(f"there is no phase {arguments.phase!r}; the phases are {', '.join(phases)}")

    failures = 0
    with OutputFolder(arguments.output) as folder:
        for source in sources:
            try:
                _cut(source, folder, arguments)
            except BrokenPipeError:
                raise
            except INPUT_ERRORS as error:
                report_error(error)
                failures += 1
    return 1 if failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("clips", _EXAMPLE)
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="RESULT_OR_LABELS", help="files or folders")
    add("--phase", required=True, metavar="NAME", help="the phase to cut out")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--videos", type=Path, nargs="+", metavar="PATH", help="the recordings, unless they lie beside them")
    add("--min-seconds", type=float, default=0, metavar="S", help="leave out shorter stretches")
    add("--margin", type=int, default=0, metavar="S", help="seconds to add before and after")
    add("--dataset", help="names the phases of labels that only number them")
    add("--phases", nargs="+", metavar="NAME", help="likewise, your own, in id order")
    add_annotation_flags(parser, "labels", brief=True)
    return parser


def _read(path: Path, arguments: argparse.Namespace) -> Iterator[_Source]:
    results = ResultFolder(path).read()
    folder = path if path.is_dir() else path.parent
    catalogue = Catalogue(arguments.videos or _videos_near(folder, can_be_verified=bool(results)))
    for result in results:
        files = catalogue.find(result.name, result.record.get("source"))
        yield _Source(result.name, result.path, timeline_of(result.record), files, True, result)
    if results:
        return

    settings = Settings.read(folder)
    labels, options = find_annotation_files(path), read_options(arguments, "labels")
    is_named = arguments.dataset or arguments.phases
    preset = find_preset(arguments.dataset, arguments.phases) if is_named else find_phases(labels, options)
    joined = {video_key(name): catalogue.find(name, source) for name, source in settings.joined.items()}

    def files_of(key: str) -> Files | None:
        return joined.get(key) or catalogue.named(key)

    def seconds_of(key: str) -> float | None:
        return JoinedVideo(parts).seconds if (parts := files_of(key)) else None

    for key, annotation in read_annotations(labels, preset, options, seconds_of, skip_empty=True).items():
        yield _Source(annotation.name, annotation.path, annotation.timeline, files_of(key), annotation.is_prediction)


def _videos_near(folder: Path, can_be_verified: bool) -> list[Path]:
    """Labels know their recording only by name, so for them a folder that merely lies beside is too wild a guess."""
    parent = folder.resolve().parent
    for videos in (folder / "videos", parent / "videos"):
        if videos.is_dir():
            return [videos]
    near = [*parent.glob("*"), *(parent.glob("*/*") if can_be_verified else folder.glob("*"))]
    if found := sorted(path for path in near if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()):
        return found
    raise MissingInputError("has no recordings near it; say where they are with --videos", folder)


def _cut(source: _Source, folder: OutputFolder, arguments: argparse.Namespace) -> None:
    timeline, wanted = source.timeline, name_key(arguments.phase)
    phase = next((name for name in timeline.phase_names if name_key(name) == wanted), arguments.phase)
    if not stretches_of(timeline, phase, arguments.min_seconds, 0, len(timeline)):
        length = f" of {arguments.min_seconds:g} s or more" if arguments.min_seconds else ""
        warnings.warn(f"{source.name}: has no {phase}{length}", stacklevel=1)
        return
    if source.files is None:
        raise MissingInputError(f"the recording of {source.name} was not found; name it with --videos", source.path)
    if source.result and not source.result.is_of(source.files):
        raise InputError(f"is not the recording that {source.path} was made from", source.files[0])
    case, recording = JoinedVideo(source.files), sampled_identity(source.files)
    if not timeline.duration <= case.seconds + arguments.max_length_difference:
        lengths = f"its labels last {timeline.duration:g} s, and {source.files[0]} only {case.seconds} s"
        raise InputError(f"{lengths}; check --labels-fps, or allow it with --max-length-difference", source.path)

    stretches = stretches_of(timeline, phase, arguments.min_seconds, arguments.margin, case.seconds)
    clips = {clip_name(source.name, stretch, source.is_predicted): stretch for stretch in stretches}
    folder.check(clips, recording)
    for name, stretch in clips.items():
        if not folder.owns(name, recording):
            with folder.writing(recording) as draft:
                write_clip(draft / name, case, stretch)
        print(folder.path / name)
