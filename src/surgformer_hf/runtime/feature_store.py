"""An encoder's features of each recording, kept so that no frame is encoded twice."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ..errors import explain_writing
from ..storage.files import flush_to_disk, read_versioned_json, write_json

FORMAT_VERSION = 1

_STORED_TYPE = np.dtype("<f4")


class Features(NamedTuple):
    values: NDArray[np.float32]
    """(steps, width)."""
    seconds: int
    """The recording's length."""


Encode = Callable[[int], tuple[int, Iterable[NDArray[np.float32]]]]
"""Given the first step that is still missing: the recording's length, and the features from there on, in batches."""


@dataclass(frozen=True)
class FeatureStore:
    """One encoder's folder. A recording has `KEY.float32`, which grows row by row, and once whole `KEY.json`."""

    folder: Path
    width: int

    def get(self, key: str, encode: Encode) -> Features:
        """The stored features, completed first if need be. Of several processes, one encodes and the others wait."""
        rows, index = self.folder / f"{key}.float32", self.folder / f"{key}.json"
        with explain_writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            rows.touch()
        with FileLock(self.folder / f"{key}.lock"), explain_writing(self.folder, only_if_full=True):
            about = read_versioned_json(index, FORMAT_VERSION) if index.exists() else {}
            if about.get("steps") != self._count_rows(rows):
                seconds = self._complete(rows, encode)
                about = {"format_version": FORMAT_VERSION, "seconds": seconds, "steps": self._count_rows(rows)}
                write_json(index, about | {"width": self.width})
        # Mapped, not read: a few hundred operations would otherwise fill a laptop's memory.
        return Features(np.memmap(rows, _STORED_TYPE, "r", shape=(about["steps"], self.width)), about["seconds"])

    def _complete(self, rows: Path, encode: Encode) -> int:
        done = self._count_rows(rows)
        seconds, batches = encode(done)
        with rows.open("ab") as file:
            file.truncate(done * self.width * _STORED_TYPE.itemsize)  # A kill may have left half a row.
            for batch in batches:
                file.write(batch.astype(_STORED_TYPE).tobytes())
                file.flush()
        flush_to_disk(rows)
        return seconds

    def _count_rows(self, rows: Path) -> int:
        return rows.stat().st_size // (self.width * _STORED_TYPE.itemsize)
