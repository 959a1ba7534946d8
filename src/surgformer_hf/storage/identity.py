"""What tells one recording from another, wherever it lies and whatever it is called.

An identity is `SAMPLE-WHOLE`. WHOLE is a hash of every byte, which takes minutes for an archive, so it is remembered
for as long as the file is untouched. SAMPLE is a hash of three megabytes. It stands alone in what older releases
stored, and where nobody may be kept waiting for a first hash. So compare identities with `matches`, never `==`.
"""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError, MissingInputError
from .cache import Cache, cache_root
from .files import PICTURE_SUFFIXES, digest, visible_files

Files = Path | Sequence[Path]
"""A video, a folder of its frames as pictures, or in order the files of one operation."""
Fact = TypeVar("Fact")

_SAMPLED_BYTES = 1 << 20
_SAMPLE_DIGITS = 16
_END_BYTES = 1 << 16
# An edit within one tick of the file system's clock would leave no trace. FAT's tick is 2 s, and others' a few ms.
_COARSE_TICK_NS, _FINE_TICK_NS = 2_000_000_000, 20_000_000
_IS_WINDOWS = sys.platform == "win32"
_WINDOWS_TICKS_TO_1970 = 116_444_736_000_000_000  # Of 100 ns each, from 1601.


class Identity(str):
    """A recording's identity, read from the text that files hold.

    >>> sample, whole = Identity("0123456789abcdef"), Identity("0123456789abcdef-1111")
    >>> sample.is_whole, whole.sample == sample, sample.matches(whole), whole.matches("0123456789abcdef-2222")
    (False, True, True, False)
    """

    __slots__ = ()

    @property
    def sample(self) -> str:
        return self[:_SAMPLE_DIGITS]

    @property
    def is_whole(self) -> bool:
        """Whether it vouches for every byte."""
        return len(self) > _SAMPLE_DIGITS

    def matches(self, other: str) -> bool:
        """Whether the two agree as far as both go."""
        shorter, longer = sorted((self, other), key=len)
        return shorter == longer or (len(shorter) == _SAMPLE_DIGITS and longer.startswith(f"{shorter}-"))


def recording_identity(files: Files, wait: bool = True) -> str:
    """Without `wait`, it is the sample alone unless every file has been hashed before."""
    sample, paths = sampled_identity(files), _paths(files)
    hashes = [remember("whole", path, _hash_whole) if wait else recall("whole", path) for path in paths]
    return f"{sample}-{digest(hashes)}" if all(hashes) else sample


def sampled_identity(files: Files) -> str:
    """It takes milliseconds, and misses an edit that keeps the size and lies between the samples."""
    return digest([remember("sample", path, sample_hash) for path in _paths(files)])


def sample_of(identity: str) -> str:
    return Identity(identity).sample


def same_recording(one: str, other: str) -> bool:
    return Identity(one).matches(other)


def end_of(path: Path, size: int) -> tuple[int, str]:
    """That size, and a hash of the bytes just before it. A file that has only grown since still gives the same."""
    with path.open("rb") as file:
        file.seek(max(size - _END_BYTES, 0))
        return size, hashlib.sha256(file.read(min(max(size, 0), _END_BYTES))).hexdigest()[:16]


def remember(fact: str, files: Files, compute: Callable[[Any], Fact]) -> Fact:
    """`compute(files)`, which gives what JSON can hold, and is not run again until one of them is touched."""
    entry, began = _entry(fact, files), time.time_ns()
    if (known := _read(entry)) is not None:
        return known
    value = compute(files)
    if entry != _entry(fact, files):
        raise InputError("changed while it was read; run the command again once it is complete", _paths(files)[-1])
    if all(_is_settled(path, began) for path in _contents(files)):
        with suppress(OSError):  # A cache that cannot be written to costs only time.
            (Cache("recordings").folder / entry.name).write_text(json.dumps({"format_version": 1, "value": value}))
    return value


def recall(fact: str, files: Files) -> Any:
    """What `remember` has computed for these files as they are now, or None."""
    return _read(_entry(fact, files))


def remembered_facts(samples: Collection[str]) -> list[Path]:
    """The cache's entries about the files that had these sampled identities, wherever those are now."""
    folder = Cache("recordings").folder
    stamps = {entry.stem for entry in folder.glob("*.sample") if digest([_read(entry)]) in samples}
    return [entry for entry in folder.glob("*") if entry.stem in stamps]


def _entry(fact: str, files: Files) -> Path:
    return cache_root().joinpath("recordings", f"{file_stamp(files)}.{fact}")


def _read(entry: Path) -> Any:
    with suppress(OSError, ValueError, TypeError, LookupError):
        return json.loads(entry.read_bytes())["value"]
    return None


def file_stamp(files: Files) -> str:
    """Digest what the file system says of the files, as git's index does, so that any touch changes it.

    The change time gives away an edit that restores the date. Moving their folder changes nothing.
    """
    facts = []
    try:
        for path in _contents(files):
            status = path.stat()
            facts.append((path.name, status.st_ino, status.st_size, status.st_mtime_ns, _changed_ns(path, status)))
    except FileNotFoundError as error:
        raise MissingInputError("no such file", error.filename) from None
    return digest(facts)


def _is_settled(path: Path, now_ns: int) -> bool:
    """Tell whether the file's last change lies a whole tick back, so that the next one will alter its stamp."""
    changed = _changed_ns(path, path.stat())
    return abs(now_ns - changed) > (_FINE_TICK_NS if changed % 10_000_000 else _COARSE_TICK_NS)


def _changed_ns(path: Path, status: os.stat_result) -> int:
    """When the file's content or dates last changed. On Windows `st_ctime` is the time of creation instead."""
    return (_windows_change_ns(path) or status.st_mtime_ns) if _IS_WINDOWS else status.st_ctime_ns


def _windows_change_ns(path: Path) -> int | None:
    """NTFS keeps a change time that `os.stat` does not give. It is None on FAT, and for a file that is locked."""
    if sys.platform != "win32":
        return None
    import ctypes
    import msvcrt

    basic_info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO: created, read, written, changed, and the attributes.
    with suppress(OSError), path.open("rb") as file:
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
        ctypes.windll.kernel32.GetFileInformationByHandleEx(handle, 0, basic_info, ctypes.sizeof(basic_info))
    return (basic_info[3] - _WINDOWS_TICKS_TO_1970) * 100 if basic_info[3] else None


def _paths(files: Files) -> Sequence[Path]:
    return [files] if isinstance(files, Path) else files


def _contents(files: Files) -> Iterator[Path]:
    for path in _paths(files):
        yield from visible_files(path, PICTURE_SUFFIXES) if path.is_dir() else [path]


def _hash_whole(path: Path) -> str:
    if path.is_dir():  # A picture's name says when it was taken.
        return digest([(picture.name, _hash_whole(picture)) for picture in _contents(path)])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sample_hash(path: Path) -> str:
    """Stored labels, results and checkpoints hold this value, so it must never change."""
    if path.is_dir():
        pictures = list(_contents(path))
        sampled = pictures[:: max(len(pictures) // 8, 1)] + pictures[-1:]
        return digest([picture.stat().st_size for picture in pictures], [sample_hash(picture) for picture in sampled])
    if not path.is_file():
        raise MissingInputError("no such file", path)
    size = path.stat().st_size
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in (0, size // 2, max(size - _SAMPLED_BYTES, 0)):
            file.seek(offset)
            hasher.update(file.read(_SAMPLED_BYTES))
    return hasher.hexdigest()[:16]
