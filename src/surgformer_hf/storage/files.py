"""Writing files whole or not at all, and finding and reading them."""

import errno
import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from ..errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mxf", ".3gp", ".ogv", ".dv"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".h264", ".264", ".h265", ".265", ".hevc"}
    | {".dcm", ".dicom"}
)
PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})

_PAUSES_FOR_READERS = (0.002, 0.01, 0.01, 0.05, 0.05, 0.1, 0.1, 0.2, 0.5, 1)
_EXTENDED = "\\\\?\\"
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path to make a file or a new folder at; it takes `destination`'s place only if the block succeeds.

    The name is fixed, so the next run clears what a killed one left behind.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_path(destination.with_name(f".partial-{destination.name}"))
    remove(draft)
    try:
        yield draft
        if draft.is_file():
            flush_to_disk(draft)
        replace_file(draft, destination)
    except OSError as error:
        if error.errno == errno.EFBIG:  # It names no file, or else the one that was being copied.
            error.filename = os.fspath(destination)
        raise
    finally:
        remove(draft)


def draft_path(path: Path) -> Path:
    """Spell a draft's path so that it works wherever its destination does, although it is longer."""
    return Path(extended_length(path.resolve())) if sys.platform == "win32" else path


def extended_length(path: PurePath) -> str:
    """Spell an absolute path in the way that Windows does not limit to 260 characters."""
    text = str(path)
    if text.startswith(_EXTENDED):
        return text
    is_on_a_share = text.startswith("\\\\")
    return f"{_EXTENDED}UNC{text[1:]}" if is_on_a_share else _EXTENDED + text


def replace_file(new: Path, old: Path) -> None:
    try:
        patiently(lambda: new.replace(old))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with staged(old) as draft:  # A folder on the way is a link to another drive.
            shutil.move(new, draft)


def link_or_copy(file: Path, to: Path) -> None:
    try:
        to.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, to)


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        patiently(lambda: shutil.rmtree(path))
    else:
        patiently(lambda: path.unlink(missing_ok=True))


def is_held_open(path: Path) -> bool:
    """Tell whether another program keeps the file from being replaced, as Excel does on Windows."""
    try:
        patiently(lambda: path.replace(path))  # It changes nothing, but needs the same access.
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        return True
    return False


def patiently(change: Callable[[], object]) -> None:
    """Try for two seconds: Windows refuses to rename or delete a file while anyone reads it, as virus scanners do."""
    for pause in _PAUSES_FOR_READERS:
        try:
            change()
        except PermissionError:
            time.sleep(pause)
        else:
            return
    change()


def flush_to_disk(path: Path) -> None:
    """Without this, a power cut after a rename can leave an empty file in the old one's place."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Into a cache or a draft; a user's folder is written through `OutputFolder`."""
    with staged(path) as draft:
        # A file's name that is not UTF-8 becomes escapes, from which JSON gives the very name back.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def holds(path: Path, text: str) -> bool:
    """Tell whether the file is just what `write_text` would make of the text."""
    return path.is_file() and path.read_bytes() == text.encode(errors="backslashreplace")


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


def visible_files(folder: Path, suffixes: frozenset[str] | None = None) -> list[Path]:
    """The files in or below a folder, without hidden ones and Office's lock files. Links are followed."""
    found = []
    ancestry = {os.fspath(folder): {os.path.realpath(folder)}}
    for parent, folders, names in os.walk(folder, onerror=_raise_unless_gone, followlinks=True):
        above = ancestry.pop(parent)
        for name in list(folders):
            path = os.path.join(parent, name)  # noqa: PTH118  It must be spelt as `walk` spells it.
            if name.startswith(".") or (real := os.path.realpath(path)) in above:  # A link may lead back up.
                folders.remove(name)
            else:
                ancestry[path] = above | {real}
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(path for path in found if suffixes is None or path.suffix.lower() in suffixes)


def _raise_unless_gone(error: OSError) -> None:
    """A folder that cannot be listed may hold cases, so it must not pass for an empty one."""
    name = Path(error.filename).name
    if not isinstance(error, FileNotFoundError | NotADirectoryError) and name not in _SYSTEM_FOLDERS:
        raise InputError(f"cannot be listed ({error.strerror})", error.filename) from error


def digest(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]
