"""The labels in a folder, the app's tables and a team's other files alike, each set beside the recording it is for."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..cases.case import Cases, label_key
from ..cases.label_names import CaseVideos
from ..cases.labelled import LabelSource
from ..errors import InputError
from ..labels.annotations import Reading, read_labels
from ..labels.formats import SUFFIXES
from ..labels.saved.versions import Version, Versions, checksum, saved_names
from ..storage.files import visible_files
from ..storage.identity import Identity
from .ties import LabelsId, Ties, file_key

_Stamp = tuple[int, int, int]


class SavedTable(NamedTuple):
    """What the app saved under one name.

    Attributes:
        version: The one that goes with the table as it is, or else the newest.
        is_edited: Whether someone changed the table outside the app, which makes it one of the team's files.
        has_file: Labels that were all taken back leave versions and no table.
    """

    name: str
    path: Path
    version: Version
    is_edited: bool
    has_file: bool


@dataclass
class PlacedLabels:
    """
    Attributes:
        reading: Of the team's files, by the names of the recordings.
        tables: By the name of a recording, the app's tables that are for it or that have its name.
        stray_tables: The others.
        followed: As in `Cases`.
    """

    reading: Reading | None = None
    tables: dict[str, list[SavedTable]] = field(default_factory=lambda: defaultdict(list))
    stray_tables: list[SavedTable] = field(default_factory=list)
    followed: dict[str, str] = field(default_factory=dict)


class LabelFiles:
    """Reads a labels' folder again and again. The team's files are parsed only when something has changed."""

    def __init__(self, source: LabelSource, may_scan: bool) -> None:
        self._source, self._may_scan = source, may_scan
        self._root = source.path.parent if source.path.is_file() else source.path
        self._stamps: dict[Path, _Stamp] = {}
        self._checksums: dict[tuple[Path, _Stamp], str] = {}
        self._reading: tuple[object, Reading] | None = None

    def place(
        self,
        recordings: Cases,
        identities: Mapping[str, Identity],
        ties: Ties,
        lengths: object,
        only: Collection[str] | None,
    ) -> PlacedLabels:
        """Find each recording's labels: by its content where that was noted, and else by its name.

        Args:
            lengths: Changes when more is known of the recordings' lengths, which may settle how a file is read.
            only: The names of the recordings whose labels are wanted, if not all.
        """
        self._stamps = dict(self._stamped_files())
        self._checksums = {key: value for key, value in self._checksums.items() if self._stamps.get(key[0]) == key[1]}
        if self._source.path.exists():
            ties.keep_files({file_key(path, self._root) for path in self._stamps})
        by_content = _ByContent(identities)
        placed, tables = PlacedLabels(), list(filter(None, map(self.table, saved_names(self._source.path))))
        for table in tables:
            if name := self._recording_of(table, recordings, by_content):
                placed.tables[name].append(table)
            elif table.has_file and not table.is_edited:
                placed.stray_tables.append(table)

        ours = frozenset(table.path for table in tables if not table.is_edited)
        theirs = {path: stamp for path, stamp in self._stamps.items() if path not in ours}
        followed = dict(self._followed(theirs, recordings, by_content, ties))
        placed.followed = followed | {
            label_key(table.name): name
            for name, found in placed.tables.items()
            for table in found
            if table.name != name and table.has_file
        }
        if theirs:
            cases = Cases(recordings, recordings.other_names, followed)
            state = theirs, list(recordings), dict(identities), followed, lengths
            if self._reading is None or self._reading[0] != state:
                self._reading = state, self._read(cases, ours, only)
            placed.reading = self._reading[1]
        return placed

    def table(self, name: str) -> SavedTable | None:
        """What the app has saved under that name, as it is now."""
        path, versions = self._source.path / f"{name}.csv", Versions(self._source.path, name)
        try:
            content = checksum(path.read_bytes()) if path.is_file() else None
        except OSError:  # The reader of the team's files says why it cannot be read.
            return None
        if version := versions.vouching_for(content):
            return SavedTable(name, path, version, is_edited=False, has_file=content is not None)
        newest = next((each for each in versions.newest_first() if each.is_for_marks or not each.is_aside), None)
        if newest is None or not (content or newest.is_for_marks):
            return None
        return SavedTable(name, path, newest, is_edited=content is not None, has_file=content is not None)

    def id_of(self, name: str, path: Path, is_saved_in_app: bool = False) -> LabelsId:
        return LabelsId(label_key(name), file_key(path, self._root), "" if is_saved_in_app else self._checksum(path))

    def have_changed(self) -> bool:
        """Tell whether any file has come, gone or changed since `place`."""
        return dict(self._stamped_files()) != self._stamps

    def note_saved(self, path: Path) -> None:
        """Take in a table that the app has just written or removed."""
        self._stamps.pop(path, None)
        with suppress(FileNotFoundError):
            self._stamps[path] = _stamp(path)

    def _read(self, cases: Cases, ours: frozenset[Path], only: Collection[str] | None) -> Reading:
        source = replace(self._source, without=self._source.without | ours)
        videos = CaseVideos(cases, measured=(cases if only is None else only) if self._may_scan else ())
        return read_labels(source.listing(), source.preset, replace(source.options, sample_fps=1.0), videos, only)

    def _recording_of(self, table: SavedTable, recordings: Cases, by_content: "_ByContent") -> str | None:
        named = None
        with suppress(InputError):  # Several recordings answer to the name.
            named = case.name if (case := recordings.match_today(table.name)) else None
        found = by_content.names(table.version.recording)
        if named in found or (not found and table.has_file):
            return named
        return found[0] if found else None

    def _followed(
        self, files: Mapping[Path, _Stamp], recordings: Cases, by_content: "_ByContent", ties: Ties
    ) -> Iterator[tuple[str, str]]:
        """For the team's labels whose recording has another name now, or shares its name, the `label_key` and that."""
        path_of = {file_key(path, self._root): path for path in files}
        by_key = defaultdict(list)
        for tie in ties:
            if tie.labels.file in path_of:
                by_key[tie.labels.name].append(tie)
        bearers = defaultdict(list)
        for name in (*recordings.other_names, *(case.name for case in recordings)):
            bearers[label_key(name)].append(recordings.other_names.get(name, name))

        for key, (tie, *others) in by_key.items():
            found, named = by_content.names(tie.recording), bearers.get(key, [])
            if not found or any(not other.is_to(Identity(tie.recording)) for other in others):
                continue
            # With a new recording under the old name, a file that has changed too may be for either.
            content = self._checksum(path_of[tie.labels.file])
            if content != tie.labels.checksum and named and set(named).isdisjoint(found):
                continue
            ties.note_content(tie, content)
            if len(named) != 1 or named[0] not in found:
                yield key, next((name for name in found if name in named), found[0])

    def _checksum(self, path: Path) -> str:
        key = path, self._stamps.get(path, (0, 0, 0))
        if key not in self._checksums:
            with suppress(OSError):
                self._checksums[key] = checksum(path.read_bytes())
        return self._checksums.get(key, "")

    def _stamped_files(self) -> Iterator[tuple[Path, _Stamp]]:
        root = self._source.path
        for path in [root] if root.is_file() else visible_files(root, SUFFIXES):
            if path not in self._source.without:
                with suppress(FileNotFoundError):
                    yield path, _stamp(path)


class _ByContent:
    def __init__(self, identities: Mapping[str, Identity]) -> None:
        self._identities, self._by_sample = identities, defaultdict(list)
        for name, identity in identities.items():
            self._by_sample[identity.sample].append(name)

    def names(self, recording: str) -> list[str]:
        """Those that the recording with this identity has today."""
        candidates = self._by_sample.get(Identity(recording).sample, ())
        return [name for name in candidates if self._identities[name].matches(recording)]


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
