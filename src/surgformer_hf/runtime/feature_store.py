"""Encoders' features of each recording, kept so that no frame is encoded twice.

    features/ENCODER/KEY.float32   a row for each step, which grows as the recording is encoded
    features/ENCODER/KEY.json      how many rows are safely on disk, and what reading the recording showed

ENCODER stands for the network, its precision and its step. KEY begins with the recording's identity.
"""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np

from ..cases.case import Case
from ..errors import FullDiskError, InputError, explain_writing
from ..migrations.features import key_in_release_0_2, looks_undamaged
from ..storage.cache import Cache, CacheDir
from ..storage.files import digest, write_text
from ..storage.identity import sample_of, sampled_identity
from .predictor import Floats

if TYPE_CHECKING:
    from ..cases.joined_video import JoinedVideo
    from ..cases.pictures import PictureFolder

FORMAT_VERSION = 1

_STORED_TYPE = np.dtype("<f4")


class RecordingFacts(msgspec.Struct, frozen=True):
    """What opening and decoding a recording showed; see `JoinedVideo`. Stored, it spares doing either again."""

    is_incomplete: bool = False
    gaps: tuple[tuple[float, float], ...] = ()
    joints: tuple[float, ...] = ()
    damaged_times: tuple[float, ...] = ()

    @classmethod
    def of(cls, recording: "JoinedVideo | PictureFolder", earlier: "RecordingFacts | None" = None) -> Self:
        """`earlier` has what was found in the part that an earlier run decoded."""
        from ..cases.joined_video import JoinedVideo

        if not isinstance(recording, JoinedVideo):
            return cls()
        earlier = earlier or cls()
        return cls(
            bool(recording.is_incomplete),
            tuple(sorted({(float(start), float(end)) for start, end in (*recording.gaps, *earlier.gaps)})),
            tuple(map(float, recording.joints)),
            tuple(sorted({*map(float, recording.damaged_times), *earlier.damaged_times})),
        )


@dataclass(frozen=True)
class Features:
    """One recording's. It holds neither the values nor an open file, so thousands can be kept at hand."""

    read: Callable[[], Floats]
    seconds: int
    dtype: str
    """The precision in which they were computed."""
    facts: RecordingFacts

    @property
    def values(self) -> Floats:
        """(steps, width), read anew each time."""
        return self.read()


class Index(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        steps: The rows that are safely on disk.
        checksum: Their CRC-32, which can be carried on as they grow.
        file_samples: With `place`, these let `stored_files` find the entry after the recording has changed.
        taken_over: Of an older release's entry, whether it has been given to a recording's whole identity.
    """

    format_version: int = FORMAT_VERSION
    seconds: int
    steps: int
    width: int
    checksum: int | None = None
    is_whole: bool = True
    facts: RecordingFacts = RecordingFacts()
    file_samples: tuple[str, ...] = ()
    place: str = ""
    taken_over: bool = False

    @classmethod
    def of(cls, case: Case, seconds: int, steps: int, width: int, is_whole: bool, facts: RecordingFacts) -> Self:
        samples, place = tuple(case.file_samples()), _place(case)
        return cls(
            seconds=seconds, steps=steps, width=width, is_whole=is_whole, facts=facts, file_samples=samples, place=place
        )


class _Version(msgspec.Struct):
    format_version: int


class Entry:
    """One recording's features from one encoder."""

    def __init__(self, store: Cache, encoder: str, key: str) -> None:
        self._store, self._name, self.folder = store, f"{encoder}/{key}", store.folder / encoder
        self.rows_file, self._index = self.folder / f"{key}.float32", self.folder / f"{key}.json"

    def index(self) -> Index | None:
        """Read the index, and check the rows against it. None if either is missing or damaged."""
        try:
            content = self._index.read_bytes()
            if (version := msgspec.json.decode(content, type=_Version).format_version) > FORMAT_VERSION:
                raise InputError(f"has format version {version}: upgrade surgformer-hf", self._index)
            index = msgspec.json.decode(content, type=Index)
            if min(index.seconds, index.steps, index.width) < 1:
                return None
            if self.rows_file.stat().st_size < index.steps * index.width * _STORED_TYPE.itemsize:
                return None
            rows = self.read(index)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return None
        if index.checksum is None and looks_undamaged(rows):
            return msgspec.structs.replace(index, checksum=zlib.crc32(rows.data))
        return index if index.checksum == zlib.crc32(rows.data) else None

    def features(self, index: Index, dtype: str) -> Features:
        return Features(partial(self.read, index), index.seconds, dtype, index.facts)

    def read(self, index: Index) -> Floats:
        return np.fromfile(self.rows_file, _STORED_TYPE, index.steps * index.width).reshape(index.steps, index.width)

    @contextmanager
    def writing(self) -> Iterator[bool]:
        """Of several processes, one writes and the others wait. Yields False if the store is read-only."""
        try:
            lock = self._store.locked(self._name)
        except FullDiskError:
            raise
        except InputError:
            yield False
            return
        with lock:
            yield True

    def extend(self, earlier: Index | None, rows: Floats, index: Index) -> Index:
        """Put the rows after the `earlier` ones, and return `index` with their checksum."""
        content = rows.astype(_STORED_TYPE).tobytes()
        before = earlier.checksum if earlier and earlier.checksum else 0
        index = msgspec.structs.replace(index, checksum=zlib.crc32(content, before))
        with explain_writing(self.folder):
            with self.rows_file.open("ab") as file:
                file.truncate((index.steps - len(rows)) * index.width * _STORED_TYPE.itemsize)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self.write_index(index)
        return index

    def write_index(self, index: Index) -> None:
        write_text(self._index, msgspec.json.encode(index).decode() + "\n")


def key_of(case: Case, wait: bool = True) -> str:
    """What a picture shows does not say at which second it stands, so that is part of a folder's key."""
    identity = case.identity(wait)
    return f"{identity}-{picture_times(case)}" if case.is_pictures else identity


def picture_times(case: Case) -> str | None:
    """For a folder of pictures, a digest of the seconds at which they stand."""
    if not case.is_pictures:
        return None
    pictures = _pictures(case)
    return digest(pictures.times.tolist(), pictures.seconds)


def stored_files(case: Case, identities: Iterable[str] = (), cache_dir: CacheDir = None) -> list[Path]:
    """All that any encoder has stored of a case's files: alone or joined, as they are now or as they were before.

    Args:
        identities: Any others that its recording is known to have had, as from its results.
    """
    samples = set(map(sample_of, identities))
    with suppress(InputError, OSError):  # The recording itself may be gone.
        samples |= {sampled_identity(case.files), *case.file_samples()}
        samples.add(key_in_release_0_2(case))
    files = sorted(Cache("features", cache_dir).folder.glob("*/*"))
    indices = []
    for path in (path for path in files if path.suffix == ".json"):
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            indices.append((sample_of(path.name), msgspec.json.decode(path.read_bytes(), type=Index)))
    place = _place(case)
    samples |= {sample for sample, index in indices if index.place == place}
    samples |= {sample for sample, index in indices if not samples.isdisjoint(index.file_samples)}
    return [path for path in files if sample_of(path.name.removeprefix(".partial-")) in samples]


def _pictures(case: Case) -> "PictureFolder":
    from ..cases.pictures import PictureFolder

    pictures = case.open()
    assert isinstance(pictures, PictureFolder)
    return pictures


def _place(case: Case) -> str:
    return digest(os.path.abspath(case.files[0]))  # noqa: PTH100  Links are not resolved.
