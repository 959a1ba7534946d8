"""Loading and saving one case's labels, so that nobody's work is replaced unseen.

The CSV in the labels' folder is what counts. A version, written just before it, adds what a table cannot hold and
vouches for the table by its checksum. A table that no version vouches for is someone else's: it is shown, and is not
replaced until a person has agreed and a copy has been put aside. Files of other names are never touched.
"""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import InputError, explain_writing
from ...storage.files import digest, flush_to_disk
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED
from ..annotations import Annotation
from .foreign import stamp_of
from .spans import UNCHECKED, Span, as_csv, imported_spans
from .versions import Version, Versions

HIDDEN_FOLDER = ".review"
LENGTH_SLACK = 2
"""The seconds by which labels may fall short of a recording and still cover it."""


class ConflictError(InputError):
    """The labels are no longer those that the page started from."""


@dataclass(frozen=True)
class Labels:
    spans: list[Span] = field(default_factory=list)
    checked: bool = False
    revision: str = ""
    """Changes whenever they do."""
    editor: str | None = None
    hold: str | None = None
    """Why they may not be edited as they stand."""
    can_take_over: bool = False
    """Whether a person's agreement lifts the hold."""
    note: str | None = None


class CaseLabels:
    """
    Args:
        find_foreign: Reads the case's labels from the folder's files, passing over the one that it is given.
        recording: The recording's identity. Without it, a change of recording goes unseen and nothing can be saved.
    """

    def __init__(
        self,
        folder: OutputFolder,
        name: str,
        phases: Sequence[str],
        find_foreign: Callable[[Path | None], Annotation | None],
        recording: str = "",
    ) -> None:
        self.versions = Versions(folder.path / HIDDEN_FOLDER / "versions" / name)
        self._folder, self._name, self._path = folder, f"{name}.csv", folder.path / f"{name}.csv"
        self._phases, self._find_foreign, self._recording = phases, find_foreign, recording

    def load(self) -> Labels:
        table, version = self._on_disk()
        own = self._own(version) if version else Labels()
        try:
            foreign = self._find_foreign(self._path if version else None)
        except (ValueError, OSError) as error:
            return replace(own, note=str(error)) if table and version else self._unreadable(str(error))
        if foreign and table and version:
            return replace(own, note=f"{foreign.path.name} has labels for this case too. {self._name} is what counts.")
        if foreign:
            return self._foreign(foreign, table)
        return self._unreadable(f"{self._name} has no labels for this case.") if table and not version else own

    def save(self, spans: list[Span], checked: bool, revision: str, editor: str) -> str:
        """Returns the new revision. A page may follow its own last save, whose answer it may never have had."""
        current = self.load()
        if current.hold or (revision != current.revision and editor != current.editor):
            raise ConflictError("These labels were changed in another tab or on disk.")
        return self._write(spans, checked, editor)

    def take_over(self, revision: str, seconds: int) -> Path | None:
        """Make held labels editable. If a file has to give way for that, returns where it is kept from now on."""
        current = self.load()
        if current.revision != revision or not current.can_take_over:
            raise ConflictError("These labels were changed in another tab or on disk.")
        kept = self._put_aside() if self._path.exists() else None
        spans = [span._replace(end=min(span.end, seconds)) for span in current.spans if span.start < seconds]
        if (end := spans[-1].end if spans else 0) < seconds:
            spans.append(Span(end, seconds, None, UNCHECKED))
        self._write(spans, current.checked and end >= seconds - LENGTH_SLACK, "")
        return kept

    def _on_disk(self) -> tuple[str | None, Version | None]:
        """The CSV's checksum, and the version that vouches for it: after a kill between the writes, not the last."""
        table = _checksum(self._path.read_bytes() if self._path.is_file() else None)
        return table, next((version for version in self.versions.newest_first() if version.table == table), None)

    def _own(self, version: Version) -> Labels:
        revision = digest(version.number, version.table)
        if unknown := {span.phase for span in version.spans} - {None, *self._phases}:
            hold = f"{self._name} has the phase “{unknown.pop()}”. Start the app again with it among the phases."
            return Labels(revision=revision, hold=hold)
        if version.table and self._recording not in ("", version.recording):
            hold = f"{self._name} was made for another recording of this name. Check that it fits before you edit it."
            return Labels(version.spans, False, revision, hold=hold, can_take_over=True)
        return Labels(version.spans, version.checked, revision, version.editor)

    def _foreign(self, annotation: Annotation, table: str | None) -> Labels:
        path, timeline = annotation.path, annotation.timeline
        hold = (
            f"These labels come from {path.name}, written or changed outside this app. "
            f"Edits go to {self._name}, in whole seconds, which then counts in its place. "
            + (f"Today's {self._name} is kept in {HIDDEN_FOLDER}/originals." if table else "The file is left as it is.")
        )
        is_whole = bool((timeline.phase_ids != UNLABELLED).all())
        return Labels(imported_spans(timeline), is_whole, digest(path, stamp_of(path), table), None, hold, True)

    def _unreadable(self, cause: str) -> Labels:
        return Labels(revision=digest(cause), hold=f"The labels cannot be shown or edited. {cause}")

    def _put_aside(self) -> Path:
        originals = self._folder.path / HIDDEN_FOLDER / "originals"
        with explain_writing(self._folder.path):
            originals.mkdir(parents=True, exist_ok=True)
            kept = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=originals)) / self._path.name
            shutil.copyfile(self._path, kept)
            flush_to_disk(kept)
        return kept

    def _write(self, spans: list[Span], checked: bool, editor: str) -> str:
        table, number = as_csv(spans), self.versions.next_number()
        version = Version(spans, checked, editor, self._recording, _checksum(table), int(time.time()), number)
        with explain_writing(self._folder.path):
            record = self.versions.add(version)
            try:
                self._publish(table)
            except BaseException:
                record.unlink()
                raise
            self.versions.thin()
        return digest(number, version.table)

    def _publish(self, table: bytes | None) -> None:
        # What lies there is vouched for by a version or has been put aside, even if the folder's ledger is lost.
        if not self._folder.owns(self._name, self._recording):
            self._folder.adopt([self._name], self._recording)
        if table is None:
            self._folder.remove([self._name], self._recording)
            return
        with self._folder.writing(self._recording) as draft:
            (draft / self._name).parent.mkdir(parents=True, exist_ok=True)
            (draft / self._name).write_bytes(table)


def _checksum(table: bytes | None) -> str | None:
    return None if table is None else hashlib.sha256(table).hexdigest()[:32]
