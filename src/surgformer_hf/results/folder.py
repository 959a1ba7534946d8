"""The results in a folder, and which case each belongs to."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..cases.case import Case
from ..errors import InputError, MissingInputError
from ..labels.names import name_key
from ..storage.files import visible_files
from ..storage.identity import same_recording, sample_of
from ..storage.output_folder import OutputFolder
from ..stored_prediction import StoredPrediction, UnfinishedError
from ..timeline import UNLABELLED, Run, Timeline

_name_key = cache(name_key)  # A thousand results name the same few phases.
_LENGTH_SLACK = 2  # Training cuts its predictions to the labels, which may end a little early.


@dataclass(frozen=True, eq=False)
class Result:
    """
    Attributes:
        name: Its path below the results' folder, without a suffix.
        path: Its JSON.
        recording: The identity of the recording that it is about, if it says.
    """

    name: str
    path: Path
    prediction: StoredPrediction
    recording: str | None
    written: int
    """The JSON's modification time."""

    @property
    def seconds(self) -> int:
        return self.prediction.seconds

    @property
    def case_name(self) -> str:
        """`name`, without the characters that were added if something else had that name."""
        return self.name.removesuffix(name_suffix(self.recording)) if self.recording else self.name

    @property
    def record(self) -> dict[str, Any]:
        return {key: value for key, value in msgspec.to_builtins(self.prediction).items() if value is not None}

    @property
    def file_samples(self) -> tuple[str, ...]:
        """As `Case.file_samples`. Empty where it does not say, as release 0.1 did not for a joined case."""
        source = self.prediction.source
        if source and len(source.files) == 1:
            return (sample_of(source.content),)
        return source.parts if source else ()

    def runs(self, phases: Sequence[str]) -> list[Run]:
        """Its segments, with ids that count in `phases`."""
        id_of = dict(zip(self.prediction.phases, self._ids_in(phases), strict=True))
        return [Run(round(each.start), round(each.end), id_of[each.phase]) for each in self.prediction.segments]

    def timeline(self, phases: Sequence[str] | None = None) -> Timeline:
        """In its own phases or in those given. It has probabilities, unless its table is gone or unreadable."""
        own = self.prediction.timeline()
        if phases is None:
            return replace(own, probabilities=self._probabilities())
        ids, probabilities = self._ids_in(phases), None
        if (found := self._probabilities()) is not None:
            probabilities = np.zeros((self.seconds, len(phases)), dtype=np.float32)
            probabilities[:, ids] = found
        phase_ids = np.array([*ids, UNLABELLED])[own.phase_ids]
        return replace(own, phase_ids=phase_ids, phase_names=tuple(phases), probabilities=probabilities)

    def _ids_in(self, phases: Sequence[str]) -> list[int]:
        id_of = {_name_key(phase): index for index, phase in enumerate(phases)}
        id_of |= {phase: index for index, phase in enumerate(phases)}
        ids = [id_of.get(phase, id_of.get(_name_key(phase), UNLABELLED)) for phase in self.prediction.phases]
        if UNLABELLED in ids:
            unknown = self.prediction.phases[ids.index(UNLABELLED)]
            raise InputError(f"its model has the phase {unknown!r}, which is not among {list(phases)}", self.path)
        return ids

    def _probabilities(self) -> NDArray[np.float32] | None:
        table, count = self.path.with_suffix(".csv"), len(self.prediction.phases)
        try:
            found = np.loadtxt(
                table, np.float32, None, ",", skiprows=1, usecols=range(2, 2 + count), encoding="utf-8", quotechar='"'
            ).reshape(self.seconds, count)
        except (OSError, ValueError):
            return None
        return found if np.isfinite(found).all() else None


def name_suffix(recording: str) -> str:
    """What a result's name gains where the case's own name is taken."""
    return f"-{recording[:8]}"


class ResultFolder:
    """The finished results in and below a folder, or one result's file.

    Attributes:
        damaged: Why a result cannot be read, by its name.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as path:
    ...     list(ResultFolder(Path(path) / "predicted", missing_ok=True))
    []
    """

    def __init__(self, path: Path, missing_ok: bool = False) -> None:
        if not (missing_ok or path.exists()):
            raise MissingInputError("no such file or folder", path)
        self.path = path
        self._root = path.parent if path.is_file() else path
        self._written = OutputFolder(self._root)
        self._parsed: dict[Path, tuple[tuple[int, ...], Result | Exception | None]] = {}
        self._lock = threading.RLock()
        self._by_name: dict[str, Result] = {}
        self._by_sample: dict[str, dict[str, Result]] = defaultdict(dict)
        self._by_case_name: dict[str, dict[str, Result]] = defaultdict(dict)
        self.damaged: dict[str, Exception] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in what `predict` has written since. Only the files that changed are read."""
        if self.path.is_file():
            paths = [self.path.with_suffix(".json")]
        else:
            paths = visible_files(self.path, frozenset({".json"}))
        found = {self._name_of(path): self._load(path) for path in paths}
        with self._lock:
            for name in (self._by_name.keys() | self.damaged.keys()) - found.keys():
                self._put(name, None)
            for name, each in found.items():
                self._put(name, each)

    def reread(self, name: str) -> Result | None:
        """Take in one result that has just been written or removed."""
        path = self._root / f"{name}.json"
        self._parsed.pop(path, None)
        self._put(name, self._load(path))
        return self.named(name)

    def read(self) -> list[Result]:
        self.refresh()
        return list(self)

    def __iter__(self) -> Iterator[Result]:
        with self._lock:
            return iter(list(self._by_name.values()))

    def __len__(self) -> int:
        return len(self._by_name)

    def named(self, name: str) -> Result | None:
        return self._by_name.get(name)

    def of_recording(self, identity: str) -> list[Result]:
        """All results of it, under any name."""
        with self._lock:
            candidates = self._by_sample.get(sample_of(identity), {}).values()
            return [result for result in candidates if same_recording(result.recording or "", identity)]

    def of_name(self, case_name: str) -> list[Result]:
        """The results of all recordings that have had that name."""
        with self._lock:
            return list(self._by_case_name.get(case_name, {}).values())

    def of(self, case: Case, wait: bool = False) -> Result | None:
        """The result of this very recording: the one under the case's name or, if there is none, the newest.

        Args:
            wait: Whether to hash a recording that has not been hashed since it was touched. Otherwise it is known
                by its sample until then.
        """
        if not self._by_name or case.problem:
            return None
        with suppress(InputError, OSError):  # A recording that cannot be read cannot be shown to have a result.
            found = self.of_recording(case.identity(wait=False))
            if found and wait:
                found = self.of_recording(case.identity())
            if found:
                return max(found, key=lambda result: (result.case_name == case.name, result.written))
            # Older training runs did not record which recording a prediction is of. Name and length must do for those.
            result = self._by_name.get(case.name)
            if result and not result.recording and abs(result.seconds - case.seconds()) <= _LENGTH_SLACK:
                return result
        return None

    def joins(self) -> dict[str, dict[str, Any]]:
        """The cases in several files that have results, as `CaseSource.recorded` takes them. The newest come first."""
        joins: dict[str, dict[str, Any]] = {}
        for result in sorted(self, key=lambda result: result.written, reverse=True):
            if (source := result.prediction.source) and len(source.files) > 1:
                joins.setdefault(result.case_name, {"files": list(source.files), "content": result.recording})
        return joins

    def _put(self, name: str, found: Result | Exception | None) -> None:
        with self._lock:
            if found is not None and found is self._by_name.get(name):
                return
            self.damaged.pop(name, None)
            if old := self._by_name.pop(name, None):
                del self._by_sample[sample_of(old.recording or "")][name], self._by_case_name[old.case_name][name]
            if isinstance(found, Result):
                self._by_name[name] = self._by_case_name[found.case_name][name] = found
                self._by_sample[sample_of(found.recording or "")][name] = found
            elif found is not None:
                self.damaged[name] = found

    def _name_of(self, path: Path) -> str:
        return path.relative_to(self._root).with_suffix("").as_posix()

    def _load(self, path: Path) -> Result | Exception | None:
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = status.st_mtime_ns, status.st_size, status.st_ino
        if path not in self._parsed or self._parsed[path][0] != stamp:
            try:
                self._parsed[path] = stamp, self._parse(path, status.st_mtime_ns)
            except UnfinishedError:
                self._parsed[path] = stamp, None
            except (InputError, OSError) as error:
                self._parsed[path] = stamp, error
        return self._parsed[path][1]

    def _parse(self, path: Path, written: int) -> Result | None:
        name = self._name_of(path)
        if (prediction := StoredPrediction.read(path)) is None:
            if self._owner_of(name) and self._owner_of(name, ".csv"):  # It was ours, and has lost even its mark.
                raise InputError("is damaged", path)
            return None
        recording = prediction.source.content if prediction.source else None
        # An older result has only the recording's sample. The ledger has the rest, once `predict` has met it again.
        if recording and recording == sample_of(recording) and same_recording(self._owner_of(name), recording):
            recording = self._owner_of(name)
        return Result(name, path, prediction, recording, written)

    def _owner_of(self, name: str, suffix: str = ".json") -> str:
        with suppress(InputError, OSError):  # Results can be read beside a damaged ledger.
            return self._written.owner_of(name + suffix) or ""
        return ""
