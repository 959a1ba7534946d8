"""The one owner of writing into a user's folder.

We replace or remove a file only if we wrote it, it is unchanged since, and it has the same owner key: any string that
says what the file is about, such as a recording's or a run's identity.
"""

import os
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Self

from ..errors import InputError, KeptFileError, explain_writing
from .files import draft_path, flush_to_disk, is_held_open, patiently, remove, replace_file
from .identity import same_recording
from .ledger import Entry, Ledger, checksum
from .locks import file_lock

HIDDEN_FOLDER = ".surgformer"
_REPLACING, _LAST = "replacing", ".comes-last"

Name = str | PurePath
"""A path below the folder, such as `2024/case.csv`."""


class OutputFolder:
    """A folder to write into. Entering it makes it, shows that it is writable, and keeps other runs out.

    Args:
        joined: For the further processes of one run, which enter once the first has, and take no lock of their own.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as path, OutputFolder(path) as folder:
    ...     folder.check(["scores.md"])
    ...     with folder.writing() as draft:
    ...         _ = (draft / "scores.md").write_text("...")
    ...     folder.owns("scores.md")
    True
    """

    def __init__(self, path: str | os.PathLike[str], joined: bool = False) -> None:
        self.path, self._is_joined = Path(path), joined
        self._hidden = self.path / HIDDEN_FOLDER
        self._ledger = Ledger(self._hidden / "ledger")
        self._on_exit, self._turn = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        if self._is_joined:
            return self
        if self.path.exists() and not self.path.is_dir():
            raise InputError("is a file, and the output must be a folder", self.path)
        with ExitStack() as stack, explain_writing(self.path):
            stack.callback(self._leave_no_trace, list(takewhile(_is_absent, [self.path, *self.path.parents])))
            self._hidden.mkdir(parents=True, exist_ok=True)
            self._try_writing()
            try:
                stack.enter_context(file_lock(self._hidden / "run.lock", timeout=0, thread_local=False))
            except TimeoutError:
                stack.pop_all()
                raise InputError("another run is writing here; wait, or choose another folder", self.path) from None
            for left_by_a_kill in self._hidden.glob("draft-*"):
                remove(draft_path(left_by_a_kill))
            self._finish_replacing()
            self._fold_journal()
            stack.callback(self._fold_journal_if_possible)
            self._on_exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._on_exit.close()

    @property
    def was_cut_short(self) -> bool:
        """Whether a kill came while files with a key file were replaced. Entering the folder puts that right."""
        return (self._hidden / _REPLACING).exists()

    def owner_of(self, name: Name) -> str | None:
        """What we wrote that file about, whether or not it is still there; None if we never wrote it."""
        entry = self._ledger.get(_key(name))
        return entry and entry.owner

    def is_for(self, name: Name, owner: str) -> bool:
        """Whether we wrote that file for that owner. A recording may have been known by its sample then."""
        return (own := self.owner_of(name)) is not None and same_recording(own, owner)

    def names(self, owner: str | None = None) -> list[str]:
        """The files that we wrote, for that owner or about any. They may have changed or gone since."""
        entries = self._ledger.entries().items()
        return sorted(name for name, entry in entries if owner is None or same_recording(entry.owner, owner))

    def owns(self, name: Name, owner: str = "") -> bool:
        """Whether the file is there, exactly as we wrote it for that owner."""
        return (self.path / name).is_file() and not self._reason_to_keep(_key(name), owner)

    def check(self, names: Iterable[Name], owner: str = "") -> None:
        """Raise `KeptFileError` if one of these files, or a file in one of these folders, may not be replaced."""
        for name in _files_among(self.path, names):
            self._require_replaceable(name, owner)
            nearest = next(folder for folder in (self.path / name).parents if folder.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise InputError("is not a folder that can be written to", nearest)

    @contextmanager
    def writing(self, owner: str = "", key_file: str | None = None) -> Iterator[Path]:
        """An empty hidden folder. If the block succeeds, the files in and below it move into the output folder.

        If one of them may not, `KeptFileError` is raised and none does. A kill leaves each file whole, old or new.

        Args:
            key_file: For files that are right only together, the one that readers open first, such as a model's
                config. It is absent while the others are replaced, and the next run finishes what a kill cut short.
        """
        with explain_writing(self.path, only_if_full=True):
            draft = draft_path(self._hidden / f"draft-{secrets.token_hex(8)}")
            draft.mkdir()  # On Windows, files from `mkdtemp` would keep its private permissions.
            try:
                yield draft
                self._publish(draft, owner, key_file)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def adopt(self, names: Iterable[Name], owner: str = "") -> None:
        """Record these files or folders as ours, as they are now.

        It is for what a library has just written in place, and for an earlier release's files, once the caller has
        shown that they are unchanged.
        """
        checksums = {name: checksum(self.path / name) for name in _files_among(self.path, names)}
        if entries := {name: Entry(owner, [found]) for name, found in checksums.items() if found}:
            with self._changing():
                self._ledger.update({**entries})

    def remove(self, names: Iterable[Name], owner: str = "") -> list[str]:
        """Delete those of the files that we may, and return the names of those that are kept."""
        with self._changing():
            keys = _files_among(self.path, names)
            kept = [name for name in keys if self._reason_to_keep(name, owner) or is_held_open(self.path / name)]
            if gone := [name for name in keys if name not in kept and self.is_for(name, owner)]:
                for name in gone:
                    remove(self.path / name)
                    with suppress(OSError):  # A folder that is left empty may bear a patient's name.
                        for parent in PurePath(name).parents[:-1]:
                            (self.path / parent).rmdir()
                self._ledger.update(dict.fromkeys(gone))
        return kept

    def disown(self, names: Iterable[Name]) -> None:
        """Take these files out of the ledger, which bears their names. Those that are there stay."""
        if known := [_key(name) for name in names if self.owner_of(name) is not None]:
            with self._changing():
                self._ledger.update(dict.fromkeys(known))

    def _publish(self, draft: Path, owner: str, key_file: str | None) -> None:
        new = {name: checksum(draft / name) or "" for name in _files_among(draft, ["."])}
        for name in new:
            # Some libraries save for the owner alone. A new folder shows what the umask allows.
            with suppress(OSError):
                (draft / name).chmod(draft.stat().st_mode & 0o666)
            flush_to_disk(draft / name)
        with self._changing():
            old = {name: checksum(self.path / name) for name in new}
            for name in new:
                # Nothing is lost where the bytes are the same, so a file from before the ledger is then taken over.
                if old[name] != new[name] or (self.owner_of(name) is not None and not self.is_for(name, owner)):
                    self._require_replaceable(name, owner)
            to_move = [name for name in new if key_file or old[name] != new[name]]
            for name in to_move:
                self.require_closed(name)
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self._ledger.update({name: Entry(owner, [new[name], old[name] or new[name]]) for name in new})
            if key_file:
                patiently(lambda: (draft / key_file).rename(draft / f"{key_file}{_LAST}"))
                patiently(lambda: draft.rename(self._hidden / _REPLACING))
                self._finish_replacing()
            else:
                for name in to_move:
                    replace_file(draft / name, self.path / name)
            self._ledger.update({name: Entry(owner, [new[name]]) for name in new}, flush=False)

    def _finish_replacing(self) -> None:
        if not (waiting := draft_path(self._hidden / _REPLACING)).exists():
            return
        names = sorted(_files_among(waiting, ["."]), key=lambda name: name.endswith(_LAST))
        targets = [name.removesuffix(_LAST) for name in names]
        for name in targets:
            self._require_replaceable(name, self.owner_of(name) or "")
            self.require_closed(name)
        if targets:
            remove(self.path / targets[-1])
        for name, target in zip(names, targets, strict=True):
            replace_file(waiting / name, self.path / target)
        remove(waiting)

    def _try_writing(self) -> None:
        """Make and delete a file. On Windows, `tempfile` tries for hours where a share is read-only."""
        trial = self.path / f".trial-{secrets.token_hex(4)}"
        trial.touch()
        remove(trial)

    def _fold_journal(self) -> None:
        with self._changing():
            self._ledger.fold_journal()

    def _fold_journal_if_possible(self) -> None:
        with suppress(InputError):  # The journal is as good, and a full disk must not hide the run's own error.
            self._fold_journal()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """The threads and processes of one run take turns."""
        with explain_writing(self.path), self._turn, file_lock(self._hidden / "ledger.lock"):
            yield

    def _require_replaceable(self, name: str, owner: str) -> None:
        if reason := self._reason_to_keep(name, owner):
            raise KeptFileError(f"{reason}, so it is kept; move it, or choose another output folder", self.path / name)

    def require_closed(self, name: str) -> None:
        """Raise `KeptFileError` if another program keeps the file from being replaced."""
        if is_held_open(self.path / name):
            raise KeptFileError("is open in another program; close it and run the command again", self.path / name)

    def _reason_to_keep(self, name: str, owner: str) -> str | None:
        if _is_absent(self.path / name):
            return None
        entry = self._ledger.get(name)
        if entry is None:
            return "is not known to be surgformer's own"
        if checksum(self.path / name) not in entry.checksums:
            return "was changed after surgformer wrote it"
        return None if same_recording(entry.owner, owner) else "belongs to another recording or run"

    def _leave_no_trace(self, made: list[Path]) -> None:
        """A run that wrote nothing takes away the folders that it made."""
        with suppress(OSError):
            if not any((self._hidden / name).exists() for name in ("ledger", "ledger.journal")):
                for lock in self._hidden.glob("*.lock"):
                    lock.unlink()
                for folder in (self._hidden, *made):
                    folder.rmdir()


def _key(name: Name) -> str:
    path = PurePath(name)
    if path.anchor or ".." in path.parts or HIDDEN_FOLDER in path.parts:
        raise InputError(f"{str(name)!r} is not a name for a file inside the output folder")
    return path.as_posix()


def _files_among(root: Path, names: Iterable[Name]) -> list[str]:
    """The names, with each folder's replaced by those of the files in and below it."""
    paths = (root / _key(name) for name in names)
    files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    below = (file.relative_to(root) for file in files if not file.is_dir())
    return [name.as_posix() for name in below if HIDDEN_FOLDER not in name.parts]


def _is_absent(path: Path) -> bool:
    return not os.path.lexists(path)
