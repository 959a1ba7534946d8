"""The hidden record, in a user's folder, of which files we wrote there, as what bytes and for what.

A run appends each change to a journal, since writing the whole ledger for each file would take quadratic time. When
it ends, or the next one begins, the journal is folded into the ledger.
"""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .files import remove, write_text

FORMAT_VERSION = 1


class Entry(NamedTuple):
    owner: str
    checksums: list[str]
    """One, or while the file is being replaced, the old and the new: a kill may leave either."""


class Ledger:
    """Entries by the files' names below the folder. It holds no date or path, so a moved folder keeps it.

    Any thread may read it at any time. Writers must take turns.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._journal = path, path.with_suffix(".journal")
        self._lock = threading.RLock()
        self._entries: dict[str, Entry] = {}
        self._stamp: tuple[int, ...] | None = None
        self._journal_read = 0

    def get(self, name: str) -> Entry | None:
        with self._lock:
            self._catch_up()
            return self._entries.get(name)

    def entries(self) -> dict[str, Entry]:
        with self._lock:
            self._catch_up()
            return dict(self._entries)

    def update(self, changes: Mapping[str, Entry | None], flush: bool = True) -> None:
        """None forgets a file."""
        with self._lock:
            self._catch_up()
            with self._journal.open("ab") as journal:
                journal.truncate(self._journal_read)  # A kill may have left half a line.
                journal.write(_line(changes).encode())
                journal.flush()
                if flush:
                    os.fsync(journal.fileno())

    def fold_journal(self) -> None:
        with self._lock:
            entries = self.entries()
            if self._journal.exists():
                write_text(self._path, _line(entries))
                remove(self._journal)

    def _catch_up(self) -> None:
        """With what other processes have written."""
        stamp, journal_size = _stamp(self._path), (_stamp(self._journal) or (0,))[0]
        if stamp != self._stamp or journal_size < self._journal_read:
            self._entries, self._journal_read = {}, 0
            if stamp:
                self._apply(self._path.read_bytes(), self._path)
            self._stamp = stamp
        if journal_size > self._journal_read:
            with self._journal.open("rb") as journal:
                journal.seek(self._journal_read)
                for line in journal:
                    if line.endswith(b"\n"):
                        self._apply(line, self._journal)
                        self._journal_read += len(line)

    def _apply(self, line: bytes, path: Path) -> None:
        try:
            content = json.loads(line)
            is_newer = content["format_version"] > FORMAT_VERSION
            for name, entry in {} if is_newer else content["files"].items():
                self._entries.pop(name, None)
                if entry:
                    self._entries[name] = Entry(*entry)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError("is damaged; delete it, which loses none of your files", path) from error
        if is_newer:
            raise InputError(f"has format version {content['format_version']}: upgrade surgformer-hf", path)


def checksum(path: Path) -> str | None:
    """None for what is no file, such as a broken link."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _line(entries: Mapping[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "files": entries}, sort_keys=True) + "\n"


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
