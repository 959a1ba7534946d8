"""What tells one recording from another, wherever it lies and whatever it is called.

An identity is `SAMPLE-WHOLE`. WHOLE is a hash of every byte, which takes minutes for an archive, so it is remembered
for as long as the file is untouched. SAMPLE is a hash of three megabytes. It stands alone in what older releases
stored, and where nobody may be kept waiting for a first hash. So compare identities with `same_recording`, never `==`.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError, MissingInputError
from .cache import cache_folder
from .files import PICTURE_SUFFIXES, digest, visible_files

Files = Path | Sequence[Path]
"""A video, a folder of its frames as pictures, or in order the files of one operation."""
Fact = TypeVar("Fact")

_SAMPLED_BYTES = 1 << 20
_SAMPLE_DIGITS = 16
# An edit within one tick of the file system's clock would leave no trace. FAT's tick is 2 s, and others' a few ms.
_COARSE_TICK_NS, _FINE_TICK_NS = 2_000_000_000, 20_000_000


def recording_identity(files: Files, wait: bool = True) -> str:
    """Without `wait`, it is the sample alone unless every file has been hashed before."""
    sample, paths = sampled_identity(files), _paths(files)
    hashes = [remember("whole", path, _hash_whole) if wait else recall("whole", path) for path in paths]
    return f"{sample}-{digest(hashes)}" if all(hashes) else sample


def sampled_identity(files: Files) -> str:
    """It takes milliseconds, and misses an edit that keeps the size and lies between the samples."""
    return digest([remember("sample", path, sample_hash) for path in _paths(files)])


def sample_of(identity: str) -> str:
    return identity[:_SAMPLE_DIGITS]


def same_recording(one: str, other: str) -> bool:
    """Whether two identities agree as far as both go.

    >>> sample = "0123456789abcdef"
    >>> same_recording(sample, f"{sample}-1111"), same_recording(f"{sample}-1111", f"{sample}-2222")
    (True, False)
    """
    shorter, longer = sorted((one, other), key=len)
    return shorter == longer or (len(shorter) == _SAMPLE_DIGITS and longer.startswith(f"{shorter}-"))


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
            entry.write_text(json.dumps({"format_version": 1, "value": value}))
    return value


def recall(fact: str, files: Files) -> Any:
    """What `remember` has computed for these files as they are now, or None."""
    return _read(_entry(fact, files))


def forget_facts(files: Files) -> None:
    for subset in (files, *_paths(files)):
        for entry in cache_folder("recordings").glob(f"{file_stamp(subset)}.*"):
            entry.unlink(missing_ok=True)


def _entry(fact: str, files: Files) -> Path:
    return cache_folder("recordings") / f"{file_stamp(files)}.{fact}"


def _read(entry: Path) -> Any:
    with suppress(OSError, ValueError, TypeError, LookupError):
        return json.loads(entry.read_bytes())["value"]
    return None


def file_stamp(files: Files) -> str:
    """As in git's index. The change time gives away an edit that restores the date; a moved folder changes nothing."""
    try:
        statuses = [(path.name, path.stat()) for path in _contents(files)]
    except FileNotFoundError as error:
        raise MissingInputError("no such file", error.filename) from None
    return digest([(name, own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for name, own in statuses])


def _is_settled(path: Path, now_ns: int) -> bool:
    changed = path.stat().st_ctime_ns
    return abs(now_ns - changed) > (_FINE_TICK_NS if changed % 10_000_000 else _COARSE_TICK_NS)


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
