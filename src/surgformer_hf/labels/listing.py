"""Which of a folder's files may hold labels, and what is said about those that were read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .. import progress
from ..errors import InputError, counted, listed
from ..storage.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, visible_files
from .formats import SUFFIXES, may_hold_labels, own
from .formats.grids import is_numeric, text_grid
from .formats.layout import header_position
from .formats.source import read_text

# What people and the public data sets keep beside their labels.
_COMPANIONS = re.compile(
    r"(videos|phases|map_steps|map_instruments?|case_\d+_video)\.csv"
    r"|((label_)?mapping|video_encoder_details|(readme|licen[cs]e|notes?|todo|changelog|comments|remarks)([\s_.-].*)?)\.txt"
)
_FOOTAGE_AND_PAGES = VIDEO_SUFFIXES | PICTURE_SUFFIXES | {".html"}


class Listing(NamedTuple):
    files: dict[Path, str]
    """Each with the name that its place gives it."""
    skipped: list[Path]


def list_label_files(source: Path) -> Listing:
    """The files at or below a path. Of the several that `predict` writes for a case, one stands for all."""
    if not source.is_dir():
        return Listing({source: source.stem}, [])
    listing = Listing({}, [])
    paths = [path for path in visible_files(source) if path.suffix.lower() not in _FOOTAGE_AND_PAGES]
    repeats = own.repeats_among(paths)
    for path in (path for path in paths if path not in repeats):
        if may_hold_labels(path) and not _is_companion(path):
            listing.files[path] = path.relative_to(source).with_suffix("").as_posix()
        else:
            listing.skipped.append(path)
    return listing


def find_annotation_files(source: Path) -> dict[Path, str]:
    """The label files at or below a path, of which there must be some, each with the name that its place gives it."""
    files, skipped = list_label_files(source)
    if not files:
        raise InputError(f"holds no annotation files ({', '.join(sorted(SUFFIXES))})", source)
    Notes(skipped).report()
    return files


class Notes:
    """How some files were read, gathered so that each thing is said once, however many files it holds for."""

    def __init__(self, skipped: Iterable[Path] = ()) -> None:
        self.skipped = list(skipped)
        self._paths: dict[str, dict[Path, None]] = defaultdict(dict)

    def add(self, path: Path, *texts: str) -> None:
        for text in texts:
            self._paths[text][path] = None

    def report(self) -> None:
        if self.skipped:
            count = counted(len(self.skipped), "file that holds", "files that hold")
            progress.note(f"skipped {count} no labels that can be read: {listed(list(map(str, self.skipped)))}")
        for text, (first, *others) in self._paths.items():
            progress.note(f"{first} and {len(others)} more: {text}" if others else f"{first}: {text}")


def _is_companion(path: Path) -> bool:
    """A team may well call its own sheet `phases.csv`, so the name alone does not decide."""
    if not _COMPANIONS.fullmatch(path.name.lower()):
        return False
    try:
        grid = text_grid(path, read_text(path))
    except (InputError, OSError):
        return True
    has_segments = path.stem.lower() == "phases" and any(sum(map(is_numeric, cells)) == 2 for _, cells in grid.rows)
    return header_position(grid) is None and not has_segments
