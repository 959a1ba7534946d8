"""Writing files whole or not at all, and telling when they have changed."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .m2v .vob .ts .mts .m2ts .wmv .asf .flv .mxf .3gp".split()  # noqa: SIM905
)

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
        draft.replace(destination)
    finally:
        _remove(draft)


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise ValueError(f"{path}: not a file that surgformer wrote; it has no format_version")
    if content["format_version"] > newest_version:
        raise ValueError(f"{path}: has format version {content['format_version']}: upgrade surgformer-hf")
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


def content_digest(path: Path) -> str:
    """From the size, start, middle and end of a file: recordings are too large to read whole at each run."""
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    size = path.stat().st_size
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in (0, size // 2, max(size - _SAMPLED_BYTES, 0)):
            file.seek(offset)
            hasher.update(file.read(_SAMPLED_BYTES))
    return hasher.hexdigest()[:16]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
