"""The recordings in a folder, and the names that each answers to."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import InputError
from ..labels.names import video_key
from ..storage.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, visible_files
from .parts import natural_order, operation_of


class Footage(NamedTuple):
    """What one label file describes."""

    name: str
    source: Path
    """A video file, a folder of pictures, or the folder of `parts`."""
    parts: tuple[Path, ...] = ()
    """The video files in order: one, or several that a recorder split an operation into. None for pictures."""


def find_footage(folder: Path) -> dict[str, Footage]:
    """All that labels could describe in or below a folder, by `video_key`.

    That is each video, or without any, each folder of pictures. It is also each case in several files:
    `case01/a.mp4` with `case01/b.mp4`, or `case01_part1.mp4` with `case01_part2.mp4`. What lies in a subfolder
    answers to its last name too, where nothing else has it.
    """
    singles = [
        Footage(path.relative_to(folder).with_suffix("").as_posix(), path, (path,))
        for path in visible_files(folder, VIDEO_SUFFIXES)
    ] or [
        Footage(path.relative_to(folder).as_posix(), path)
        for path in sorted({picture.parent for picture in visible_files(folder, PICTURE_SUFFIXES)} - {folder})
    ]
    found: dict[str, Footage] = {}
    for footage in singles:
        if (other := found.setdefault(video_key(footage.name), footage)) != footage:
            raise InputError(f"names the same video as {other.source}", footage.source)
    found = {video_key(case.name): case for case in _split_cases(singles)} | found

    by_last_name = defaultdict(list)
    for footage in found.values():
        by_last_name[video_key(PurePosixPath(footage.name).name)].append(footage)
    return {key: named[0] for key, named in by_last_name.items() if len(named) == 1} | found


def _split_cases(singles: Iterable[Footage]) -> list[Footage]:
    cases: dict[str, set[Path]] = defaultdict(set)
    for name, _, parts in singles:
        for case in {operation_of(name), PurePosixPath(name).parent.as_posix()} - {name, "."}:
            cases[case].update(parts)
    ordered = {name: sorted(parts, key=natural_order) for name, parts in cases.items() if parts}
    return [Footage(name, parts[0].parent, tuple(parts)) for name, parts in ordered.items()]
