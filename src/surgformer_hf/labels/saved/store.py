"""Loading and saving one case's labels, so that nobody's work is replaced unseen.

The CSV in the labels' folder is what counts. A version, written just before it, adds what a table cannot hold and
vouches for the table by its checksum. A table that no version vouches for is someone else's: it is shown, and is not
replaced until a person has agreed and a copy has been put aside. Files of other names are never touched.
"""

import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ...errors import InputError, explain_writing
from ...outside import OutsideMarks
from ...storage.files import digest, flush_to_disk
from ...storage.identity import same_recording
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED, Timeline, runs_of
from ..annotations import Annotation
from ..formats.own import IMPORTED, INFERRED, SET, SOURCES, UNCHECKED, UNCONFIRMED
from ..names import name_key
from ..options import ReadOptions
from ..presets import FOUND, Preset
from ..vocabulary import Vocabulary
from .spans import Labelling, Span, as_csv, decided, layered
from .versions import HIDDEN_FOLDER, Version, Versions, checksum

LENGTH_SLACK = 2
"""The seconds by which labels may fall short of a recording and still cover it."""

LabelState = Literal["none", "in progress", "checked"]


class ConflictError(InputError):
    """The labels are no longer those that the page started from."""


@dataclass(frozen=True)
class Labels:
    """A case's labels as they stand in the folder.

    Attributes:
        revision: Changes whenever they do.
        editor: The page that saved them.
        recording: The identity of the recording that they were made for, if the app saved them.
        phases: The list that they were made with, in today's names; empty where that is not known.
        unknown_phase: A phase of theirs that is not among today's, so that they cannot be read.
        hold: Why they may not be edited as they stand.
        can_take_over: Whether a person's agreement lifts the hold.
        is_for_another: Whether they were made for another recording of the case's name.
    """

    labelling: Labelling = field(default_factory=Labelling)
    revision: str = ""
    editor: str | None = None
    recording: str | None = None
    phases: tuple[str, ...] = ()
    unknown_phase: str | None = None
    hold: str | None = None
    can_take_over: bool = False
    is_for_another: bool = False
    note: str | None = None

    @property
    def spans(self) -> tuple[Span, ...]:
        """Those that are about this recording."""
        return () if self.is_for_another else self.labelling.spans

    @property
    def is_imported(self) -> bool:
        """Whether they come from a file that the app did not write."""
        return self.can_take_over and not self.is_for_another

    @property
    def state(self) -> LabelState:
        if not any(span.phase for span in self.spans):
            return "none"
        return "checked" if self.labelling.checked else "in progress"

    @property
    def labelled_seconds(self) -> int:
        return sum(span.end - span.start for span in decided(self.spans) if span.phase)

    def timeline(self, phases: Sequence[str]) -> Timeline:
        id_of = {name_key(phase): index for index, phase in enumerate(phases)}
        phase_ids = np.full(self.spans[-1].end if self.spans else 0, UNLABELLED)
        for start, end, phase, _ in decided(self.spans):
            if phase and name_key(phase) not in id_of:
                raise InputError(f"the labels have the phase {phase!r}, which is not among {list(phases)}")
            if phase:
                phase_ids[start:end] = id_of[name_key(phase)]
        return Timeline(phase_ids, tuple(phases))


class SavedLabels:
    """The labels that are kept under one name. Only the methods that write need `folder` to have been entered.

    Args:
        vocabulary: Today's phases, and what earlier names stand for; None to take any name as it is.
        foreign: The case's labels from files that the app did not write, or why they cannot be read.
        recording: Gives the recording's identity, which costs a read of it.
    """

    def __init__(
        self,
        folder: OutputFolder,
        name: str,
        vocabulary: Vocabulary | Sequence[str] | None,
        foreign: Annotation | Exception | None,
        recording: Callable[[], str],
    ) -> None:
        self.versions = Versions(folder.path, name)
        self.known_phases: tuple[str, ...] = ()
        """The list that labels from another file were made with, which they keep when they are taken over."""
        self._folder, self._name, self._path = folder, f"{name}.csv", folder.path / f"{name}.csv"
        if isinstance(vocabulary, Sequence):
            vocabulary = Vocabulary(Preset(FOUND, tuple(vocabulary)), ReadOptions())
        self._vocabulary, self._foreign, self._recording = vocabulary, foreign, recording
        self._todays_phases = vocabulary._preset.phases if vocabulary else ()

    def load(self) -> Labels:
        table, version = self._on_disk()
        saved = self._labels_of(version) if version else Labels()
        if isinstance(self._foreign, Exception):
            return replace(saved, note=str(self._foreign)) if table and version else _unreadable(str(self._foreign))
        if self._foreign and table and version:
            note = f"{self._foreign.path.name} has labels for this case too. {self._name} is what counts."
            return replace(saved, note=note)
        if self._foreign:
            return self._imported(self._foreign, table)
        return _unreadable(f"{self._name} has no labels for this case.") if table and not version else saved

    def save(self, labelling: Labelling, revision: str, editor: str, action: str = "") -> str:
        """Returns the new revision. A page may follow its own last save, whose answer it may never have had."""
        current = self.load()
        if revision != current.revision and editor != current.editor:
            raise ConflictError("These labels were changed in another tab or on disk.")
        if current.hold:
            return self._save_marks(current, labelling, editor, action)
        is_fresh_start = not current.labelling.phases
        is_newly_checked = labelling.checked and not current.labelling.checked
        phases = self._todays_phases if is_fresh_start or is_newly_checked else current.phases
        return self._write(labelling, phases, editor, action)

    def confirm(self, seconds: int, phases: Sequence[str] | None = None) -> None:
        """Save that the labels fit the recording as it is now, which lasts that long, and those phases or today's."""
        _, version = self._on_disk()
        if version is None or self._unknown_phase(version):
            raise InputError("has no labels from the app that can be confirmed", self._path)
        labelling = fitted_labels(self._in_todays_names(version.labelling), seconds)
        self._write(labelling, tuple(phases or self._todays_phases), "", "Confirmed that the labels fit")

    def earlier(self) -> Iterator[Version]:
        """All versions that are kept, the newest first, in today's names of the phases."""
        for version in self.versions.newest_first():
            yield msgspec.structs.replace(version, labelling=self._in_todays_names(version.labelling))

    def put_aside(self, labelling: Labelling, editor: str, recording: str | None) -> None:
        """Keep labels that are about to give way to others as a version, leaving the table as it is."""
        version = self._version(labelling, self._todays_phases, editor, "Put aside for the other labels", None)
        with explain_writing(self._folder.path):
            self.versions.write(
                msgspec.structs.replace(version, is_aside=True, recording=recording or version.recording)
            )

    def take_over(
        self, revision: str, seconds: int, instead: Labelling | None = None, is_checked: bool = False
    ) -> Path | None:
        """Make held labels editable, or put others in their place. Returns where a file that gave way is kept.

        Args:
            is_checked: Whether labels from another file count as checked, which their record decides.
        """
        current = self.load()
        if current.revision != revision or not (current.can_take_over or (current.hold and instead)):
            raise ConflictError("These labels were changed in another tab or on disk.")
        kept = self._keep_original() if self._path.exists() else None
        action = "Replaced the labels that were there" if instead else "Took over a label file"
        phases = () if instead else self.known_phases or current.phases
        if current.is_imported and not instead:
            labelling = _adopted(current.labelling, seconds, is_checked)
        else:
            labelling = fitted_labels(instead or current.labelling, seconds)
        self._write(labelling, phases or self._todays_phases, "", action)
        return kept

    def complete_identity(self) -> None:
        """Labels that know their recording only by its sample get its whole identity, if that is known by now."""
        _, version = self._on_disk()
        recording = self._recording()
        if version and len(recording) > len(version.recording) and same_recording(version.recording, recording):
            with explain_writing(self._folder.path):
                self.versions.write(msgspec.structs.replace(version, recording=recording))

    def _save_marks(self, held: Labels, labelling: Labelling, editor: str, action: str) -> str:
        """Where the scope is outside the body can be said of a case whose labels are in someone else's file."""
        if not held.is_imported or labelling.spans != held.labelling.fitted(labelling.seconds).spans:
            raise ConflictError("These labels were changed in another tab or on disk.")
        version = self._version(labelling, held.phases, editor, action, None)
        with explain_writing(self._folder.path):
            self.versions.write(msgspec.structs.replace(version, is_aside=True, is_for_marks=True))
        return self.load().revision

    def _latest_marks(self) -> OutsideMarks:
        """They outlast an edit of the table by hand, which has no place for them."""
        latest = next((each for each in self.versions.newest_first() if each.is_for_marks or not each.is_aside), None)
        is_for_recording = latest and same_recording(latest.recording, self._recording())
        return latest.labelling.outside if latest and is_for_recording else OutsideMarks()

    def _on_disk(self) -> tuple[str | None, Version | None]:
        table = checksum(self._path.read_bytes()) if self._path.is_file() else None
        return table, self.versions.vouching_for(table)

    def _labels_of(self, version: Version) -> Labels:
        labels = Labels(revision=digest(version.number, version.table), recording=version.recording)
        if unknown := self._unknown_phase(version):
            hold = f"{self._name} has the phase “{unknown}”. Start the app again with it among the phases."
            return replace(labels, hold=hold, unknown_phase=unknown)
        labelling = self._in_todays_names(version.labelling)
        phases = tuple(dict.fromkeys(filter(None, map(self._todays_name, version.phases))))
        if same_recording(version.recording, self._recording()):
            return replace(labels, labelling=labelling, phases=phases, editor=version.editor)
        if not labelling.phases:
            return labels
        hold = f"{self._name} was made for another recording of this name. Check that it fits before you edit it."
        return replace(labels, labelling=labelling, phases=phases, hold=hold, can_take_over=True, is_for_another=True)

    def _unknown_phase(self, version: Version) -> str | None:
        if self._vocabulary is None:
            return None
        return min((name for name in version.labelling.phases if self._vocabulary.id_of(name) is None), default=None)

    def _in_todays_names(self, labelling: Labelling) -> Labelling:
        """A phase that is gone keeps its name in the table, and is dropped from what the table does not show."""
        if all(self._todays_name(name) == name and name in self._todays_phases for name in labelling.named_phases):
            return labelling
        gone = (
            set()
            if self._vocabulary is None
            else {name for name in labelling.named_phases if self._vocabulary.id_of(name) is None}
        )
        hidden = gone - labelling.phases
        return labelling.renamed(lambda name: None if name in hidden else self._todays_name(name))

    def _todays_name(self, phase: str) -> str | None:
        """None for a phase that was renamed to nothing."""
        if self._vocabulary is None or (phase_id := self._vocabulary.id_of(phase)) is None:
            return phase
        return None if phase_id == UNLABELLED else self._todays_phases[phase_id]

    def _imported(self, annotation: Annotation, table: str | None) -> Labels:
        path, spans = annotation.path, _imported_spans(annotation)
        hold = (
            f"These labels come from {path.name}, which was written or changed outside this app. "
            f"If you edit them, {self._name} counts in its place, in whole seconds. "
            + (f"Today's file is kept in {HIDDEN_FOLDER}/originals." if table else "The file is left as it is.")
        )
        unconfirmed = tuple(span for span in spans if span.source == UNCONFIRMED)
        stretches = layered(len(annotation.timeline), decided(spans))
        marks = self._latest_marks()
        labelling = Labelling(stretches, checked=annotation.is_whole, unconfirmed=unconfirmed, outside=marks)
        return Labels(labelling, digest(path.name, spans, table, marks), hold=hold, can_take_over=True)

    def _keep_original(self) -> Path:
        # A folder from `mkdtemp` would be closed to colleagues.
        occasion = time.strftime("%Y-%m-%d-") + secrets.token_hex(4)
        kept = self._folder.path / HIDDEN_FOLDER / "originals" / occasion / self._name
        with explain_writing(self._folder.path):
            kept.parent.mkdir(parents=True)
            shutil.copyfile(self._path, kept)
            flush_to_disk(kept)
        return kept

    def _version(
        self, labelling: Labelling, phases: tuple[str, ...], editor: str, action: str, table: bytes | None
    ) -> Version:
        return Version(
            number=self.versions.next_number(),
            labelling=labelling,
            phases=phases,
            editor=editor,
            action=action,
            recording=self._recording(),
            table=None if table is None else checksum(table),
            saved=int(time.time()),
        )

    def _write(self, labelling: Labelling, phases: tuple[str, ...], editor: str, action: str) -> str:
        # A case without labels has no table, unless one is needed to keep another file from counting again.
        hides_a_file = self._foreign is not None and getattr(self._foreign, "path", None) != self._path
        table = as_csv(labelling.spans) if labelling.phases or hides_a_file else None
        version = self._version(labelling, phases, editor, action, table)
        with explain_writing(self._folder.path):
            record = self.versions.write(version)
            try:
                self._publish(table, version.recording)
            except BaseException:
                record.unlink()
                raise
            self.versions.thin()
        return digest(version.number, version.table)

    def _publish(self, table: bytes | None, recording: str) -> None:
        # What lies there is vouched for by a version or has been put aside, even if the folder's ledger is lost.
        if not self._folder.owns(self._name, recording):
            self._folder.adopt([self._name], recording)
        if table is None:
            self._folder.remove([self._name], recording)
            return
        with self._folder.writing(recording) as draft:
            (draft / self._name).parent.mkdir(parents=True, exist_ok=True)
            (draft / self._name).write_bytes(table)


def fitted_labels(labelling: Labelling, seconds: int) -> Labelling:
    """Cut or padded to a recording's length. The case stays checked only if its labels are still whole."""
    stays_checked = labelling.checked and labelling.seconds >= seconds - LENGTH_SLACK
    if labelling.checked and not stays_checked:
        # Unmarking would empty what the marking filled in, and a person has vouched for that.
        labelling = labelling.replace(
            stretches=layered(labelling.seconds, labelling.rest, decided(labelling.stretches)), rest=()
        )
    return labelling.fitted(seconds).replace(checked=stays_checked)


def _adopted(labelling: Labelling, seconds: int, is_checked: bool) -> Labelling:
    """Labels from another file as the app keeps them, so that taking them over leaves the case's state as it was."""
    labelling = labelling.fitted(seconds)
    if is_checked:
        gaps = tuple(span._replace(source=SET) for span in labelling.spans if span.source == UNCHECKED)
        return labelling.replace(checked=True, rest=gaps)
    inferred = [span._replace(source=UNCONFIRMED) for span in labelling.stretches if span.source == INFERRED]
    stretches = layered(seconds, (span for span in labelling.stretches if span.source != INFERRED))
    return labelling.replace(stretches=stretches, checked=False, unconfirmed=(*labelling.unconfirmed, *inferred))


def _imported_spans(annotation: Annotation) -> tuple[Span, ...]:
    """A table of the app's that was edited by hand keeps its sources, so what was inferred does not pass for seen."""
    timeline = annotation.timeline
    sources = np.where(timeline.phase_ids == UNLABELLED, SOURCES.index(UNCHECKED), SOURCES.index(IMPORTED))
    for source in set(SOURCES) - {UNCHECKED}:
        sources[annotation.samples_from(source)] = SOURCES.index(source)
    names = (*timeline.phase_names, None)  # The last is that of -1.
    return tuple(
        Span(start, end, names[timeline.phase_ids[start]], SOURCES[sources[start]])
        for start, end, _ in runs_of(timeline.phase_ids * len(SOURCES) + sources)
    )


def _unreadable(cause: str) -> Labels:
    return Labels(revision=digest(cause), hold=f"The labels cannot be shown or edited. {cause}")
