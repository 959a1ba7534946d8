"""The hidden record, in a user's folder, of which files we wrote there, as what bytes and about what."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .files import write_text

FORMAT_VERSION = 1


class Entry(NamedTuple):
    owner: str
    checksums: list[str]
    """One, or while the file is being replaced, the old and the new: a kill may leave either."""


class Ledger:
    """Entries by the files' names below the folder. It holds no date or path, so a moved folder keeps it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parsed: tuple[bytes | None, dict[str, Entry]] = (None, {})

    def entries(self) -> dict[str, Entry]:
        """As they are on disk now, where another rank may have added to them."""
        if not self._path.exists():
            return {}
        stored, (parsed, entries) = self._path.read_bytes(), self._parsed
        if stored != parsed:
            try:
                content = json.loads(stored)
                is_newer = content["format_version"] > FORMAT_VERSION
                entries = {} if is_newer else {name: Entry(*entry) for name, entry in content["files"].items()}
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError("is damaged; delete it, which loses none of your files", self._path) from error
            if is_newer:
                raise InputError(f"has format version {content['format_version']}: upgrade surgformer-hf", self._path)
            self._parsed = stored, entries
        return entries

    def update(self, changes: dict[str, Entry | None]) -> None:
        """None forgets a file."""
        entries = {name: entry for name, entry in (self.entries() | changes).items() if entry}
        text = json.dumps({"format_version": FORMAT_VERSION, "files": entries}, sort_keys=True) + "\n"
        write_text(self._path, text)
        self._parsed = text.encode(), entries


def checksum(path: Path) -> str | None:
    """None for what is no file, such as a broken link."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
