"""How bad input is reported."""

import errno
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .model.input_error import InputError, MissingInputError

__all__ = [
    "TOO_LARGE",
    "FullDiskError",
    "InputError",
    "KeptFileError",
    "MissingInputError",
    "counted",
    "explain_writing",
    "hide_passwords",
    "is_address",
    "listed",
    "setting_name",
    "spelling_settings",
]

TOO_LARGE = "takes no file of that size; lift the limit (`ulimit -f`), or use a drive that is not FAT32"

_ADDRESS = re.compile(
    r"""[a-z][a-z0-9+.-]+:/                            # A scheme, which a Path leaves with one slash.
      | (//)?[^/\\@\s]*:(?!\\).*@                      # user:password@
      | (\d{1,3}(\.\d{1,3}){3}|[\w.-]{2,}(?=:))(:\d+)?[/?]  # A host by its number, or with a port.
      | [\w.-]+[/?].*(pass\w*|pwd|token|key|secret)=""",
    re.IGNORECASE | re.VERBOSE,
)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_HOST = re.compile(r"(\[[0-9a-f:]+\]|[\w.-]+)(:\d+)?(?=[/?#]|$)", re.IGNORECASE)


_spellings: list[Callable[[str], str | None]] = []


class KeptFileError(InputError, FileExistsError):
    """A file is in the way that is not ours to replace."""


class FullDiskError(InputError, OSError):
    """Nothing more can be written, so going on to the next piece of work is pointless."""


@contextmanager
def explain_writing(folder: Path, only_if_full: bool = False) -> Iterator[None]:
    """Turn a failure to write into an `InputError` that names the user's folder, not a hidden draft."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise FullDiskError("the disk is full; make room and run the command again", folder) from error
        if error.errno == errno.EFBIG:
            raise InputError(TOO_LARGE, folder) from error
        if only_if_full or isinstance(error, InputError):
            raise
        raise InputError(f"cannot be written to ({error.strerror or error})", folder) from error


def setting_name(name: str) -> str:
    """A setting, for a message, as the user would give it: `label_fps` in Python and `--label_fps` to a command."""
    return next(filter(None, (spell(name) for spell in reversed(_spellings))), name)


@contextmanager
def spelling_settings(spell: Callable[[str], str | None]) -> Iterator[None]:
    """Have `setting_name` ask this function first. It answers None for a name that it leaves to the others."""
    _spellings.append(spell)
    try:
        yield
    finally:
        _spellings.pop()


def listed(names: Sequence[str], most: int = 5) -> str:
    """
    >>> listed(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, one: str, many: str) -> str:
    """
    >>> counted(2, "case is", "cases are")
    '2 cases are'
    """
    return f"{count} {one if count == 1 else many}"


def is_address(text: str) -> bool:
    """Whether it looks like a stream's or a download's address, even one that lacks its scheme."""
    return bool(_ADDRESS.match(text))


def hide_passwords(address: str) -> str:
    """Only the scheme, the host and the port: cameras and download links put secrets in every other part.

    >>> hide_passwords("rtsp://admin:hunter2@camera:554/user=admin&password=hunter2")
    'rtsp://camera:554/…'
    """
    if not is_address(address):
        return address
    scheme = found[0] if (found := _SCHEME.match(address)) else ""
    login, _, rest = address[len(scheme) :].rpartition("@")
    # After a path or a query has begun, an `@` may lie within a password, and then no host follows it.
    if not (host := _HOST.match(rest)) or re.search(r"[/?#]", login):
        return f"{scheme}…"
    return f"{scheme}{host[0]}{'/…' * (rest[host.end() :] not in ('', '/'))}"
