"""Writing files whole or not at all, and telling when they have changed."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, MissingInputError

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .m2v .vob .ts .mts .m2ts .wmv .asf .flv .mxf .3gp".split()  # noqa: SIM905
)
PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})

_SAMPLED_BYTES = 1 << 20


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path to make a file or a new folder at; it takes `destination`'s place only if the block succeeds.

    The name is fixed, so the next run clears what a killed one left behind.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".partial-{destination.name}")
    _remove(draft)
    try:
        yield draft
        if draft.is_file():
            flush_to_disk(draft)
        draft.replace(destination)
    finally:
        _remove(draft)


def flush_to_disk(path: Path) -> None:
    """Without this, a power cut after a rename can leave an empty file in the old one's place."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Into a cache or a draft; a user's folder is written through `OutputFolder`."""
    with staged(path) as draft:
        # A file's name that is not UTF-8 becomes escapes, from which JSON gives the very name back.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def printable(name: str) -> str:
    """A file's name with the bytes that are not UTF-8 as escapes, for what takes nothing but true text."""
    return name.encode(errors="backslashreplace").decode()


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error})", path) from error
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError("not a file that surgformer wrote; it has no format_version", path)
    if content["format_version"] > newest_version:
        raise InputError(f"has format version {content['format_version']}: upgrade surgformer-hf", path)
    return content


def visible_files(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """The files of those types in or below a folder, without hidden ones and Office's lock files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )


def digest(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def recording_identity(parts: Path | Sequence[Path]) -> str:
    """The same for a recording wherever it lies and whatever it is called, and another for any other recording.

    Args:
        parts: A video, a folder of its frames as pictures, or in order the files of one operation. To find the
            operations that share a file, compare the identities of their single files.
    """
    paths = [parts] if isinstance(parts, Path) else parts
    return digest([_pictures_digest(path) if path.is_dir() else content_digest(path) for path in paths])


def content_digest(path: Path) -> str:
    """From the size, start, middle and end of a file: recordings are too large to read whole at each run."""
    if not path.is_file():
        raise MissingInputError("no such file", path)
    size = path.stat().st_size
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in (0, size // 2, max(size - _SAMPLED_BYTES, 0)):
            file.seek(offset)
            hasher.update(file.read(_SAMPLED_BYTES))
    return hasher.hexdigest()[:16]


def _pictures_digest(folder: Path) -> str:
    pictures = visible_files(folder, PICTURE_SUFFIXES)
    sampled = pictures[:: max(len(pictures) // 8, 1)] + pictures[-1:]
    return digest([picture.stat().st_size for picture in pictures], [content_digest(picture) for picture in sampled])


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
