"""Each recording's prepared frames, decoded once into the private cache and kept while the recording is.

    frames/IDENTITY/PREPARATION/   `frames.uint8`, (frames, 3, height, width), and `index.json`
    frames/locations/*.json        which recording lay at a path, when a run last met it there

Nothing here needs torch.
"""

import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec
import numpy as np
from numpy.typing import NDArray

from ... import progress
from ...cases.case import Case
from ...cases.joined_video import JoinedVideo
from ...cases.operations import operation_of
from ...cases.pictures import PictureFolder
from ...errors import InputError, explain_writing
from ...migrations.frames import older_entries, older_stores
from ...model.frame_preparation import FramePreparation
from ...storage.cache import Cache, CacheDir
from ...storage.files import VIDEO_SUFFIXES, digest, link_or_copy, staged, write_text
from ...storage.identity import sample_of, sampled_identity

FORMAT_VERSION = 2
_FRAMES, _INDEX, _LOCATIONS = "frames.uint8", "index.json", "locations"


class _Index(msgspec.Struct):
    shape: tuple[int, int, int]
    duration: int
    seconds: list[int]
    """The first second of each frame."""
    gaps: list[tuple[float, float]] = []
    damaged_times: list[float] = []
    checksums: list[int] = []
    """The CRC-32 of each frame. A store is too large to check whole, so a frame is checked as it is read."""
    format_version: int = FORMAT_VERSION


class _Location(msgspec.Struct):
    identity: str
    folder_inodes: dict[str, int]
    """By the path of each of its files, as a URI, which any file's name can be written in."""
    format_version: int = FORMAT_VERSION


class FrameStore(NamedTuple):
    """It keeps no file open, so a run may have more videos than a process may have files."""

    folder: Path
    shape: tuple[int, int, int]
    duration: int
    seconds: NDArray[np.int64]
    gaps: list[tuple[float, float]]
    """The stretches in which the recording has no picture."""
    checksums: list[int]

    @property
    def size(self) -> int:
        return len(self.seconds) * int(np.prod(self.shape))

    def rows_at(self, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        """The latest stored frame at each second; before the first frame, the first."""
        return np.maximum(np.searchsorted(self.seconds, seconds, side="right") - 1, 0)

    def frames_at(self, seconds: NDArray[np.int64]) -> NDArray[np.uint8]:
        frames = np.empty((len(seconds), *self.shape), dtype=np.uint8)
        with (self.folder / _FRAMES).open("rb") as file:
            for frame, row in zip(frames, self.rows_at(seconds).tolist(), strict=True):
                file.seek(row * frame.nbytes)
                is_whole = file.readinto(frame.data) == frame.nbytes
                if not is_whole or (self.checksums and zlib.crc32(frame.data) != self.checksums[row]):
                    with suppress(OSError):
                        (self.folder / _INDEX).unlink()
                    raise InputError("is damaged; run the command again, which decodes it anew", file.name)
        return frames


def prepare_store(case: Case, preparation: FramePreparation, cache_dir: CacheDir = None) -> FrameStore:
    """A recording's store, made now unless it is there. Of the processes that ask at once, one decodes."""
    cache, identity = Cache("frames", cache_dir), case.identity()
    pictures = case.open() if case.is_pictures else None
    timing = pictures.times.tolist() if isinstance(pictures, PictureFolder) else None
    shape = (3, preparation.height, preparation.width)
    folder = cache.folder / identity / digest(shape, preparation.do_crop_margin, timing, FORMAT_VERSION)
    with suppress(InputError, OSError):  # A read-only store is still of use.
        _record_location(cache, case, identity)

    if (index := _read_whole(folder)) is None:
        with cache.locked(f"{identity}/{folder.name}"), explain_writing(cache.folder, only_if_full=True):
            if (index := _read_whole(folder)) is None:
                shutil.rmtree(folder, ignore_errors=True)
                footage = pictures or case.open()
                for older in older_stores(case, shape, preparation.do_crop_margin, cache_dir):
                    index = index or _take_over(older, footage, folder)
                return _store(folder, index or _decode(case, footage, preparation, folder))
    if damaged := index.damaged_times:  # Decoding says so itself.
        progress.note(f"{case.files[0]}: {len(damaged)} of its stored frames are damaged, from {damaged[0]:.1f} s on")
    return _store(folder, index)


def open_store(folder: Path) -> FrameStore:
    """The store that `prepare_store` left in that folder."""
    if (index := _read_whole(folder)) is None:
        raise InputError("these frames have left the cache; load the clips again", folder)
    return _store(folder, index)


def remove_departed(cache_dir: CacheDir = None) -> None:
    """Delete the frames of recordings that were replaced, or have left a folder that is still there."""
    root = Cache("frames", cache_dir).folder
    # Listed before the locations are read: another run records a location first, and then makes its entry.
    entries, present = list(root.glob("*-*/")), set()
    with suppress(OSError):  # Where we may not read or write all of a shared cache, its owner tidies it.
        for path in (root / _LOCATIONS).glob("[!.]*.json"):
            if (location := _read_location(path)) and not _has_left(location):
                present.add(location.identity)
            else:
                path.unlink(missing_ok=True)
        for entry in entries:
            if entry.name not in present:
                shutil.rmtree(entry)


def stored_entries(case: Case, cache_dir: CacheDir = None, identities: Iterable[str] = ()) -> list[Path]:
    """The files and folders that hold this case's frames, name or path, in the cache and in earlier releases'.

    Args:
        case: If its recording is gone, its one file is the path that its name stands for, with or without a suffix.
        identities: Any others that its recording is known to have had, as from its results.
    """
    root, place = Cache("frames", cache_dir).folder, _place(case)
    locations = {path: found for path in sorted(root.glob(f"{_LOCATIONS}/*.json")) if (found := _read_location(path))}
    prefix, files = digest(place), {file.resolve().as_uri() for file in case.files}
    samples = set(map(sample_of, identities))
    for path, location in locations.items():
        if path.name.startswith(prefix) or not files.isdisjoint(location.folder_inodes):
            samples.add(sample_of(location.identity))
    with suppress(InputError, OSError):
        samples |= {sampled_identity(case.files), *case.file_samples()}
    entries = [entry for entry in sorted(root.glob("*-*/")) if sample_of(entry.name) in samples]
    entries += [path for path, location in locations.items() if sample_of(location.identity) in samples]

    is_gone = not case.files[0].exists()
    spellings = [case.files, *([Path(f"{place}{suffix}")] for suffix in VIDEO_SUFFIXES if is_gone)]
    # Rows name every video of a run. None outlives the preparing of one, unless a kill left it.
    rows = sorted(Cache("rows", cache_dir).folder.glob("*"))
    return list(dict.fromkeys([*entries, *rows, *older_entries(spellings, cache_dir)]))


def _store(folder: Path, index: _Index) -> FrameStore:
    return FrameStore(folder, index.shape, index.duration, np.array(index.seconds), index.gaps, index.checksums)


def _read_whole(folder: Path) -> _Index | None:
    """A cleaner of caches or a power cut can leave a part of a store."""
    with suppress(OSError, ValueError):
        index = msgspec.json.decode((folder / _INDEX).read_bytes(), type=_Index)
        if index.seconds and (folder / _FRAMES).stat().st_size == _store(folder, index).size:
            return index
    return None


def _decode(case: Case, footage: JoinedVideo | PictureFolder, preparation: FramePreparation, folder: Path) -> _Index:
    seconds = footage.times if isinstance(footage, PictureFolder) else np.arange(footage.seconds)
    checksums = []
    with staged(folder) as draft:
        draft.mkdir()
        with (draft / _FRAMES).open("wb") as file:
            for frame in map(preparation, footage.frames_at(seconds)):
                file.write(frame.data)
                checksums.append(zlib.crc32(frame.data))
        if case.identity() != folder.parent.name:
            raise InputError("changed while it was read; run the command again once it is complete", case.files[-1])
        index = _Index(
            (3, preparation.height, preparation.width), footage.seconds, seconds.tolist(), checksums=checksums
        )
        if (draft / _FRAMES).stat().st_size != _store(draft, index).size:
            raise InputError("its frames do not have the processor's size, as do_resize=False needs", case.files[0])
        return _write_index(draft, index, footage)


def _write_index(folder: Path, index: _Index, footage: JoinedVideo | PictureFolder) -> _Index:
    if isinstance(footage, JoinedVideo):
        index.gaps = [(float(start), float(end)) for start, end in footage.gaps]
        index.damaged_times = list(map(float, footage.damaged_times))
    index.format_version = FORMAT_VERSION
    write_text(folder / _INDEX, msgspec.json.encode(index).decode())
    return index


def _place(case: Case) -> str:
    """The path that the case's name stands for, which is all that is known of it once its recording is deleted."""
    first = Path(os.path.abspath(case.files[0]))  # noqa: PTH100  A link's name is the one that the user knows.
    stem = (first.with_suffix("") if first.suffix.lower() in VIDEO_SUFFIXES else first).as_posix()
    spellings = (stem, operation_of(stem), first.parent.as_posix())
    return next((spelling for spelling in spellings if spelling.endswith(f"/{case.name}")), stem)


def _record_location(cache: Cache, case: Case, identity: str) -> None:
    files = [file.resolve() for file in case.files]
    path = cache.folder / _LOCATIONS / f"{digest(_place(case))}-{digest(*files)}.json"
    location = _Location(identity, {file.as_uri(): file.parent.stat().st_ino for file in files})
    if _read_location(path) != location:
        path.parent.mkdir(exist_ok=True)
        with cache.locked(_LOCATIONS):
            write_text(path, msgspec.json.encode(location).decode())


def _read_location(path: Path) -> _Location | None:
    with suppress(FileNotFoundError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=_Location)
    return None


def _has_left(location: _Location) -> bool:
    """Without its drive, a folder is gone, or is a mount point: another folder of the same name, and mostly empty."""
    for uri, inode in location.folder_inodes.items():
        file = _path_of(uri)
        with suppress(OSError):
            if not file.exists() and file.parent.stat().st_ino == inode and any(file.parent.iterdir()):
                return True
    return False


def _path_of(uri: str) -> Path:
    """On Windows, the host in `file://nas/or/op1.mp4` is that of a share."""
    host, path = urlsplit(uri)[1:3]
    return Path(url2pathname(f"//{host}{path}" if host else path))


def _take_over(older: Path, footage: JoinedVideo | PictureFolder, folder: Path) -> _Index | None:
    if not (index := _read_whole(older)) or index.duration != footage.seconds:
        return None
    with staged(folder) as draft:
        draft.mkdir()
        link_or_copy(older / _FRAMES, draft / _FRAMES)  # The older store stays whole until the new one is.
        return _write_index(draft, index, footage)
