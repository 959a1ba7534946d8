"""The one place for what can be made again. It holds patients' frames, so only its owner may enter it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from .. import progress
from ..errors import explain_writing
from .files import remove, staged, write_json
from .ledger import checksum
from .locks import file_lock

CacheDir = str | os.PathLike[str] | None
Kind = Literal["converted", "encoders", "features", "frames", "manifests", "recordings", "rows"]

# The other kinds are about recordings, and stay until those are forgotten.
_ENTRIES_KEPT: dict[Kind, int] = {"converted": 4, "encoders": 4, "manifests": 64}
_CHECKSUMS, _PRIVATE_MARK = ".checksums.json", ".private"
_OWNER_ONLY = 0o700
_IS_WINDOWS = sys.platform == "win32"
# The owner, the system and the administrators: those whom Windows lets into a user's own folders.
_WINDOWS_ACCOUNTS = ("*S-1-3-4", "*S-1-5-18", "*S-1-5-32-544")


class Cache:
    """One kind of entry. Its folder is made if that is possible, since a read-only cache is still of use.

    `add` and `find` keep folders that are written once. A store whose entries grow, or are too large to check at every
    opening, lays out `folder` itself and writes under `locked`.

    Args:
        cache_dir: In place of the usual cache. One that exists keeps its permissions, so that a team can share it.

    >>> with TemporaryDirectory() as path:
    ...     cache = Cache("manifests", path)
    ...     entry = cache.add("key", lambda draft: (draft / "file").write_text("..."))
    ...     cache.find("key") == entry, cache.find("other")
    (True, None)
    """

    def __init__(self, kind: Kind, cache_dir: CacheDir = None) -> None:
        root = cache_root(cache_dir)
        self.folder, self._entries_kept = root / kind, _ENTRIES_KEPT.get(kind)
        with suppress(OSError):
            is_shared = bool(cache_dir) and root.exists()
            root.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
            self.folder.mkdir(exist_ok=True)
            if not is_shared:
                # The variable may name a folder that is not ours alone, such as /tmp.
                is_ours = all(entry.name in (*get_args(Kind), _PRIVATE_MARK) for entry in root.iterdir())
                _make_private(root if is_ours else self.folder)

    def find(self, key: str) -> Path | None:
        """The entry's folder, if every file in it is as it was written."""
        entry = self.folder / key
        try:
            if json.loads((entry / _CHECKSUMS).read_bytes()) != _checksums(entry):
                return None
        except (OSError, ValueError):
            return None
        with suppress(OSError):  # The date decides which entries are kept.
            os.utime(entry)
        return entry

    def add(self, key: str, write: Callable[[Path], object]) -> Path:
        """Have `write` fill an empty folder, unless the entry is there. Of processes that ask at once, one writes."""
        entry = self.folder / key
        with self.locked("entries"), explain_writing(self.folder):
            if not self.find(key):
                remove(entry)
                self._make_room()
                with staged(entry) as draft:
                    draft.mkdir()
                    write(draft)
                    write_json(draft / _CHECKSUMS, _checksums(draft))
        return entry

    def locked(self, name: str) -> AbstractContextManager[object]:
        """Wait until no other process or thread holds that name, which may be a path below the folder."""
        path = self.folder / f"{name}.lock"
        with explain_writing(self.folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            return file_lock(path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a private folder that lasts as long as the block: in the cache, if that can be written to."""
        folder = self.folder / f"scratch-{secrets.token_hex(8)}"
        try:
            folder.mkdir()  # On Windows, `tempfile` tries for hours where a share is read-only.
        except OSError:
            with TemporaryDirectory() as path:
                yield Path(path)
            return
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _make_room(self) -> None:
        if self._entries_kept:
            entries = sorted(filter(Path.is_dir, self.folder.iterdir()), key=lambda path: -path.stat().st_mtime)
            for entry in entries[self._entries_kept - 1 :]:
                shutil.rmtree(entry, ignore_errors=True)  # On Windows, another process may have it open.


def cache_root(cache_dir: CacheDir = None) -> Path:
    """Where the cache is. This makes no folder, so it is quick enough to ask for every file of an archive."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(cache_dir or os.environ.get("SURGFORMER_CACHE") or f"{caches}/surgformer-hf").expanduser()


def _checksums(entry: Path) -> dict[str, str | None]:
    return {path.name: checksum(path) for path in entry.iterdir() if path.name != _CHECKSUMS}


def _make_private(folder: Path) -> None:
    if not _IS_WINDOWS:
        if folder.stat().st_mode & 0o077:
            folder.chmod(_OWNER_ONLY)
    elif not (folder / _PRIVATE_MARK).exists():
        # Windows has access lists instead of modes. Setting one visits every file below, so it is done only once.
        grants = (f"{account}:(OI)(CI)F" for account in _WINDOWS_ACCOUNTS)
        icacls = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "icacls.exe")
        command = [str(icacls), str(folder), "/inheritance:r", "/grant:r", *grants]
        if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode:
            progress.note(f"{folder}: its drive cannot keep other users out, and it holds what recordings show")
        (folder / _PRIVATE_MARK).touch()
