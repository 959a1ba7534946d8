"""The labels of each case in a folder, and how far they have come: the app's own tables, and a team's other files."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from ..errors import InputError
from ..labels.formats import SUFFIXES
from ..labels.saved.folder_settings import Settings
from ..labels.saved.store import LENGTH_SLACK, Labels, SavedLabels
from ..labels.saved.versions import Versions, saved_names, version_of
from ..storage.files import visible_files
from ..storage.output_folder import OutputFolder
from .case import Case, Cases
from .labelled import CaseLabels, LabelSource, read_case_labels

_Stamp = tuple[int, int, int]


class LabelFolder:
    """Reading never hashes or scans a recording. Any thread may call it.

    Args:
        output: The same folder, entered, for whoever saves labels.

    >>> case = Case("op1", (Path("op1.mp4"),))
    >>> LabelFolder(LabelSource(Path("no labels yet")), Cases([case])).read(case).state
    'none'
    """

    def __init__(self, source: LabelSource, cases: Cases, output: OutputFolder | None = None) -> None:
        self._source, self._output = source, output or OutputFolder(source.path)
        self._phases = source.preset.phases if source.preset else None
        self._lock = threading.RLock()
        self._cases = Cases([])
        self._saved_as: dict[str, str] = {}
        self._stray_tables: list[str] = []
        self._is_ours: dict[tuple[Path, _Stamp], bool] = {}
        self._foreign: CaseLabels | None = None
        self._measured: set[str] = set()
        self.refresh(cases)

    def refresh(self, cases: Cases | None = None) -> None:
        """Look again at the folder, and take these cases from now on. Only the files that changed are read."""
        with self._lock:
            if cases is not None and list(cases) != list(self._cases):
                self._cases, self._foreign = cases, None
                self._pair_saved_names()
            known, foreign = self._is_ours, self._files(ours=False)
            self._is_ours = {
                key: known[key] if key in known else self._was_written_by_app(key[0]) for key in self._stamped_files()
            }
            if self._files(ours=False) != foreign:
                self._foreign = None

    def read(self, case: Case) -> Labels:
        """Labels that are known to stop before the recording does are not checked, whatever they were saved as."""
        with self._lock:
            labels = self._saved(case).load()
        if labels.state == "checked" and labels.labelling.seconds < (case.known_seconds() or 0) - LENGTH_SLACK:
            return replace(labels, labelling=msgspec.structs.replace(labels.labelling, checked=False, rest=()))
        return labels

    @contextmanager
    def editing(self, case: Case) -> Iterator[SavedLabels]:
        """The case's labels as they are on disk now, which no other thread reads or changes within the block."""
        with self._lock:
            self.refresh()
            yield self._saved(case)
            self.refresh()

    @property
    def strays(self) -> list[str]:
        """The names of labels that fit no case."""
        with self._lock:
            foreign = self._read_foreign()
            unreadable = [name for name in foreign.problems if name not in self._cases]
            return sorted({*self._stray_tables, *foreign.strays, *unreadable})

    def remember(self, cases: Iterable[Case]) -> None:
        """Note the phases, and which of these cases are joined, for the next command that uses the folder."""
        with self._lock:
            before = Settings.read(self._source.path)
            joined = {
                case.name: {"files": [path.name for path in case.files], "content": case.identity(wait=False)}
                for case in cases
                if len(case.files) > 1 and not case.problem
            }
            if (settings := Settings(list(self._phases or before.phases), before.joined | joined)) != before:
                settings.write(self._source.path)

    def _saved(self, case: Case) -> SavedLabels:
        foreign = self._read_foreign()
        if case.name in foreign.problems and case.name not in self._measured and case.known_seconds():
            self._measured.add(case.name)  # The true length may settle what the header did not.
            again = read_case_labels(self._cases, self._foreign_source(), only={case.name}, measure=False)
            foreign.annotations.update(again.annotations)
        found = foreign.annotations.get(case.name) or foreign.problems.get(case.name)
        name = self._saved_as.get(case.name, case.name)
        return SavedLabels(self._output, name, self._phases, found, partial(case.identity, wait=False))

    def _read_foreign(self) -> CaseLabels:
        if self._foreign is None and not self._files(ours=False):
            self._foreign = CaseLabels({}, {}, [])
        if self._foreign is None:
            self._foreign = read_case_labels(self._cases, self._foreign_source(), measure=False)
            self._measured.clear()
        return self._foreign

    def _foreign_source(self) -> LabelSource:
        return replace(self._source, without=frozenset(path for path, _ in self._files(ours=True)))

    def _files(self, ours: bool) -> set[tuple[Path, _Stamp]]:
        return {key for key, is_ours in self._is_ours.items() if is_ours == ours}

    def _stamped_files(self) -> Iterator[tuple[Path, _Stamp]]:
        root = self._source.path
        for path in [root] if root.is_file() else visible_files(root, SUFFIXES):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield path, (status.st_ino, status.st_mtime_ns, status.st_size)

    def _was_written_by_app(self, path: Path) -> bool:
        with suppress(OSError):  # The reader of other files says why it cannot be read.
            return version_of(self._source.path, path) is not None
        return False

    def _pair_saved_names(self) -> None:
        """Labels may be saved under a name that a case no longer has, such as `op1` for `2024/op1`. They stay so."""
        names = saved_names(self._source.path)
        self._saved_as, self._stray_tables = {name: name for name in names if name in self._cases}, []
        for name in (name for name in names if name not in self._cases):
            has_table = (self._source.path / f"{name}.csv").is_file()
            if (case := self._case_saved_as(name, has_table)) and case.name not in self._saved_as:
                self._saved_as[case.name] = name
            elif has_table:
                self._stray_tables.append(name)

    def _case_saved_as(self, name: str, has_table: bool) -> Case | None:
        try:
            case = self._cases.match(name)
            if has_table or not case:
                return case
            candidates = [case]
        except InputError:  # Several cases answer to the name, and the recording decides.
            candidates = list(self._cases)
        version = next(Versions(self._source.path, name).newest_first(), None)
        return next((case for case in candidates if version and _is_recording(case, version.recording)), None)


def _is_recording(case: Case, identity: str) -> bool:
    with suppress(InputError, OSError):
        return case.is_recording(identity, wait=False)
    return False
