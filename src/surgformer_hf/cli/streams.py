"""What every command does with its standard output and error, and how it ends when it is cut short."""

import errno
import io
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

from ..errors import TOO_LARGE, hide_passwords

_DISK_IS_FULL = "the disk is full"
_CAUSES = {errno.ENOSPC: _DISK_IS_FULL, errno.EDQUOT: _DISK_IS_FULL, errno.EFBIG: f"its drive {TOO_LARGE}"}


def say(*words: object, to: TextIO | None = None) -> None:
    """To standard error by default, past the libraries' bars. A terminal would obey a name's control characters."""
    to, bars = to or sys.stderr, sys.modules.get("tqdm")
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], " ".join(map(str, words)))
    with bars.tqdm.external_write_mode(to) if bars else nullcontext():
        print(text + "\n", end="", file=to, flush=True)


def report_error(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.strerror:
        cause = _CAUSES.get(error.errno or 0, error.strerror)
        error = f"{error.filename}: {cause}" if error.filename else cause
    say("error:", re.sub(r"[\r\n]+(?!  )", " ", str(error)))  # Only a list of problems has indented lines.


def shell_line(words: Sequence[str]) -> str:
    """Quote a command so that it can be pasted into this system's shell, which on Windows is PowerShell."""
    return " ".join(map(_quoted_for_powershell, words)) if sys.platform == "win32" else shlex.join(words)


def _quoted_for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w=:./\\-]+", word):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"  # Curly quotes end a string too.


def escape_what_cannot_be_printed() -> None:
    """Have the streams escape a file's name that is not UTF-8, or a phase's in a terminal that knows only ASCII."""
    # Windows' console takes UTF-8, but a pipe gets the local code page, in which a printed path may be no path.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


@contextmanager
def hiding_passwords(argv: Sequence[str]) -> Iterator[bool]:
    """Whoever repeats an address from the command line on standard error, it has no secret. Yields if there is one."""
    hidden: dict[str, str] = {}
    for argument in argv:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if (safe := hide_passwords(value)) != value and not os.path.lexists(value):
            hidden |= dict.fromkeys((value, repr(value)[1:-1], str(Path(value))), safe)
    with redirect_stderr(_Replacing(sys.stderr, hidden)) if hidden else nullcontext():
        yield bool(hidden)


def exit_at_once(status: int) -> NoReturn:
    """Without waiting for threads that decode, run a model or read a stream. What we write is safe from a kill."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


class _Replacing:
    def __init__(self, stream: TextIO, replacements: dict[str, str]) -> None:
        self._stream, self._replacements = stream, replacements

    def write(self, text: str) -> int:
        for old in sorted(self._replacements, key=len, reverse=True):
            text = text.replace(old, self._replacements[old])
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
