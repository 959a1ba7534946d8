"""The results that `predict` left in a folder, read back for review and for clips."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, MissingInputError
from ..labels.names import name_key
from ..storage.files import visible_files
from ..storage.identity import sampled_identity
from ..timeline import UNLABELLED, Run, Timeline
from .exports import read_record, timeline_of

_name_key = cache(name_key)  # A thousand results name the same few phases.


@dataclass(frozen=True, eq=False)
class Result:
    name: str
    """Its path below the results' folder, without a suffix."""
    path: Path
    record: dict[str, Any]

    @property
    def seconds(self) -> int:
        return round(self.record["duration"])

    def is_of(self, files: Sequence[Path]) -> bool:
        """Recorders use their file names again, so only the content can tell."""
        return "source" not in self.record or self.record["source"]["content"] == sampled_identity(files)

    def runs(self, phases: Sequence[str]) -> list[Run]:
        """Its segments, with ids that count in `phases`."""
        id_of = dict(zip(self.record["phases"], self._ids_in(phases), strict=True))
        return [(round(each["start"]), round(each["end"]), id_of[each["phase"]]) for each in self.record["segments"]]

    def timeline(self, phases: Sequence[str]) -> Timeline:
        """With the table's probabilities, unless the table is gone or no longer as it was written."""
        own, ids = timeline_of(self.record), np.array([*self._ids_in(phases), UNLABELLED])
        probabilities = self._probabilities(phases)
        return replace(own, phase_ids=ids[own.phase_ids], phase_names=tuple(phases), probabilities=probabilities)

    def _ids_in(self, phases: Sequence[str]) -> list[int]:
        id_of = {_name_key(phase): index for index, phase in enumerate(phases)}
        if unknown := [phase for phase in self.record["phases"] if _name_key(phase) not in id_of]:
            raise InputError(f"its model has the phase {unknown[0]!r}, which is not among {list(phases)}", self.path)
        return [id_of[_name_key(phase)] for phase in self.record["phases"]]

    def _probabilities(self, phases: Sequence[str]) -> NDArray[np.float32] | None:
        ids = self._ids_in(phases)
        table, columns = self.path.with_suffix(".csv"), range(2, 2 + len(ids))
        probabilities = np.zeros((self.seconds, len(phases)), dtype=np.float32)
        try:
            found = np.loadtxt(
                table, np.float32, None, ",", skiprows=1, usecols=columns, encoding="utf-8", quotechar='"'
            )
            probabilities[:, ids] = found.reshape(self.seconds, len(ids))
        except (OSError, ValueError):
            return None
        return probabilities if np.isfinite(probabilities).all() else None


class ResultFolder:
    """A folder of results, or one result's file. It may be read again while `predict` adds to it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise MissingInputError("no such file or folder", path)
        self.path = path
        self._known: dict[Path, tuple[int, Result | None]] = {}

    def read(self) -> list[Result]:
        """The finished results. One that cannot be read gets a warning."""
        is_folder = self.path.is_dir()
        paths = visible_files(self.path, frozenset({".json"})) if is_folder else [self.path.with_suffix(".json")]
        results = (self._read(path, self.path if is_folder else self.path.parent) for path in paths if path.is_file())
        return [result for result in results if result]

    def _read(self, path: Path, root: Path) -> Result | None:
        written = path.stat().st_mtime_ns
        if path not in self._known or self._known[path][0] != written:
            try:
                record = read_record(path)
            except ValueError as error:
                warnings.warn(f"{error}; left out", stacklevel=2)
                record = None
            name = path.relative_to(root).with_suffix("").as_posix()
            is_finished = record is not None and record.get("settings") is not None
            self._known[path] = written, Result(name, path, record) if record and is_finished else None
        return self._known[path][1]
