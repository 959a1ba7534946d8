"""Every saved state of a case's labels, as numbered files in the labels' hidden folder."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from ... import progress
from ...errors import InputError
from ...migrations.saved_labels import upgrade_version
from ...storage.files import digest, read_versioned_json, write_text
from .spans import Labelling

HIDDEN_FOLDER = ".review"
FORMAT_VERSION = 3

# A version a key press would fill a disk, so older ones are thinned to each page's last in every ten minutes.
_RECENT, _PERIOD_SECONDS = 100, 600


class Version(msgspec.Struct, frozen=True, kw_only=True):
    """One saved state of a case's labels.

    Attributes:
        phases: The list that the case was labelled with; empty where an earlier release did not note it.
        editor: The page that saved it.
        action: What that page had just done, in its own words.
        recording: The identity of the recording that was labelled.
        table: The checksum of the CSV that goes with it, if there is one.
        is_aside: Whether it gave way to other labels before it was ever the table's.
        is_for_marks: Whether it only adds marks of outside the body to labels in someone else's file.
        saved: Unix time.
    """

    number: int
    labelling: Labelling
    phases: tuple[str, ...] = ()
    editor: str
    action: str = ""
    recording: str
    table: str | None
    is_aside: bool = False
    is_for_marks: bool = False
    saved: int


class _File(NamedTuple):
    number: int
    sitting: str
    """The same for the versions that one page saved within one period."""
    path: Path


class Versions:
    """Those of the table `NAME.csv` in a labels' folder."""

    def __init__(self, labels: Path, name: str) -> None:
        self._folder = labels / HIDDEN_FOLDER / "versions" / name

    def newest_first(self) -> Iterator[Version]:
        for number, _, path in reversed(self._files()):
            try:
                yield _read(path, number)
            except FileNotFoundError:
                continue  # The app thinned it out while another command was reading.
            except InputError as error:
                # Without it the CSV is someone else's file, which is shown and kept.
                progress.note(f"{path}: cannot be read, and is passed over ({error})")

    def vouching_for(self, table: str | None) -> Version | None:
        """The version that goes with a table of that checksum: after a kill between the two writes, not the last."""
        return next((each for each in self.newest_first() if each.table == table and not each.is_aside), None)

    def next_number(self) -> int:
        return max((number for number, _, _ in self._files()), default=0) + 1

    def write(self, version: Version) -> Path:
        """A version whose number is taken replaces that one."""
        # One that was put aside is a sitting of its own, and so is never thinned out.
        sitting = (
            digest(version.number) if version.is_aside else digest(version.editor, version.saved // _PERIOD_SECONDS)
        )
        taken = {number: path for number, _, path in self._files()}
        path = taken.get(version.number, self._folder / f"{version.number:06}-{sitting}.json")
        write_text(path, json.dumps({"format_version": FORMAT_VERSION, **msgspec.to_builtins(version)}) + "\n")
        return path

    def paths(self) -> list[Path]:
        """All its files, also one that a kill left half written."""
        return sorted(self._folder.glob("*.json"))

    def thin(self) -> None:
        for file, following in pairwise(self._files()[: -_RECENT + 1]):
            if file.sitting == following.sitting:
                file.path.unlink()

    def _files(self) -> list[_File]:
        named = ((path.stem.split("-", 1), path) for path in self._folder.glob("*-*.json"))
        return sorted(_File(int(number), sitting, path) for (number, sitting), path in named if number.isdecimal())


def version_of(labels: Path, table: Path) -> Version | None:
    """The version that goes with a file in a labels' folder; None if the app did not write the file as it is now."""
    if table.suffix != ".csv" or not (labels / HIDDEN_FOLDER).is_dir():
        return None
    name = table.relative_to(labels).as_posix().removesuffix(".csv")
    return Versions(labels, name).vouching_for(checksum(table.read_bytes()))


def saved_names(labels: Path) -> list[str]:
    """The names under which the app has saved labels in a folder."""
    root = labels / HIDDEN_FOLDER / "versions"
    return sorted(Path(folder).relative_to(root).as_posix() for folder, _, files in os.walk(root) if files)


def originals_of(labels: Path, name: str) -> list[Path]:
    """The copies of files that gave way to the table `NAME.csv`. Earlier releases left out the name's folders."""
    kept = {*(labels / HIDDEN_FOLDER).glob(f"originals/*/{glob.escape(name)}.csv")}
    if (short_name := Path(name).name) not in saved_names(labels):
        kept.update((labels / HIDDEN_FOLDER).glob(f"originals/*/{glob.escape(short_name)}.csv"))
    return sorted(kept)


def checksum(table: bytes) -> str:
    return hashlib.sha256(table).hexdigest()[:32]


def _read(path: Path, number: int) -> Version:
    stored = read_versioned_json(path, FORMAT_VERSION)
    try:
        return msgspec.convert(upgrade_version(stored) | {"number": number}, Version)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"is damaged: {error}") from error
