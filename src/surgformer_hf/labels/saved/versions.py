"""Every saved state of a case's labels, as numbered files in the labels' hidden folder."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...storage.files import digest, read_versioned_json, write_text
from .spans import Span

FORMAT_VERSION = 1

# A version a key press would fill a disk, so older ones are thinned to each page's last in every ten minutes.
_RECENT, _PERIOD_SECONDS = 100, 600


@dataclass(frozen=True)
class Version:
    spans: list[Span]
    checked: bool
    editor: str
    """The page that saved it."""
    recording: str
    """The identity of the recording that was labelled."""
    table: str | None
    """The checksum of the CSV that goes with it, if there is one."""
    saved: int
    """Unix time."""
    number: int


class _File(NamedTuple):
    number: int
    sitting: str
    """The same for the versions that one page saved within one period."""
    path: Path


class Versions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def newest_first(self) -> Iterator[Version]:
        for number, _, path in reversed(self._files()):
            try:
                record = read_versioned_json(path, FORMAT_VERSION)
                del record["format_version"]
                record.update(spans=[Span(*span) for span in record["spans"]], number=number)
                yield Version(**record)
            except (InputError, KeyError, TypeError) as error:
                # Without it the CSV is someone else's file, which is shown and kept.
                warnings.warn(f"{path}: cannot be read, and is passed over ({error})", stacklevel=2)

    def next_number(self) -> int:
        return max((number for number, _, _ in self._files()), default=0) + 1

    def add(self, version: Version) -> Path:
        path = self.folder / f"{version.number:06}-{digest(version.editor, version.saved // _PERIOD_SECONDS)}.json"
        write_text(path, json.dumps({"format_version": FORMAT_VERSION, **vars(version)}) + "\n")
        return path

    def thin(self) -> None:
        for file, following in pairwise(self._files()[: -_RECENT + 1]):
            if file.sitting == following.sitting:
                file.path.unlink()

    def _files(self) -> list[_File]:
        named = ((path.stem.split("-", 1), path) for path in self.folder.glob("*-*.json"))
        return sorted(_File(int(number), sitting, path) for (number, sitting), path in named if number.isdecimal())
