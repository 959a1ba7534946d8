"""Holding one set of labels against the recording that it was found for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..cases.case import Case, Length
from ..cases.labelled import fitted
from ..errors import InputError, listed, setting_name
from ..labels.annotations import Annotation
from ..labels.formats.own import INFERRED
from ..labels.names import name_key
from ..labels.options import ReadOptions
from ..labels.saved.store import Labels
from ..labels.vocabulary import Vocabulary
from ..storage.identity import Identity, end_of
from ..timeline import UNLABELLED, Timeline, runs_of
from .label_files import SavedTable
from .problem import Problem
from .ties import LabelsId, Tie
from .vouching import VouchedLabels

_ROUNDING_SECONDS = 1  # An export may have rounded the times of the same labels.


@dataclass(frozen=True)
class PhaseList:
    """Today's phases, and how the names in labels and predictions are read."""

    names: tuple[str, ...]
    vocabulary: Vocabulary
    options: ReadOptions

    def among(self, earlier_names: Iterable[str]) -> set[str]:
        """Today's phases that those names stand for."""
        ids = map(self.vocabulary.id_of, earlier_names)
        return {self.names[phase_id] for phase_id in ids if phase_id is not None and phase_id != UNLABELLED}

    def timeline(self, timeline: Timeline) -> Timeline:
        """The same, counting in today's phases, which include all of its own."""
        if timeline.phase_names == self.names:
            return timeline
        id_of = {name_key(name): phase_id for phase_id, name in enumerate(self.names)}
        ids = np.array([*(id_of[name_key(name)] for name in timeline.phase_names), UNLABELLED])
        return replace(timeline, phase_ids=ids[timeline.phase_ids], phase_names=self.names)


@dataclass(frozen=True, eq=False)
class Claim:
    """Labels that may be a recording's: a table that the app saved, or else one of the team's files.

    Attributes:
        length: The recording's, if it has been measured.
        labels: As the case screen opens them.
        table: What the app has saved for the case, if anything.
        file: The team's labels, if they are what counts.
        tie: What the project has noted of these labels.
        first_phases: Their list of phases, if nothing else tells it.
    """

    case: Case
    identity: Identity
    length: Length | None
    phases: PhaseList
    id: LabelsId
    labels: Labels
    table: SavedTable | None
    file: Annotation | None
    tie: Tie | None
    first_phases: Sequence[str]

    @property
    def name(self) -> str:
        """What the labels call their video."""
        return self.file.name if self.file else self._table.name

    @property
    def path(self) -> Path:
        return self.file.path if self.file else self._table.path

    @property
    def made_for(self) -> Identity | None:
        """The recording that they were made for, where that was noted."""
        if self.file is None:
            return Identity(self._table.version.recording)
        if self.tie:
            return Identity(self.tie.recording)
        return Identity(self.table.version.recording) if self.table and self.table.path == self.path else None

    @cached_property
    def is_for_another(self) -> bool:
        if self.made_for is None or self.identity.matches(self.made_for):
            return False
        if self.tie is None:
            return True
        # The app's table still names the half-copied recording after its tie has moved on to the whole one.
        if self.file is None and self.tie.is_to(self.identity) and self.tie.began_as == self.made_for.sample:
            return False
        return not (self.tie.is_to(self.made_for) and self.tie.is_to_start_of(self.case))

    @cached_property
    def outcome(self) -> VouchedLabels | Problem | None:
        """What they say of the recording, or why they cannot count. None if they label nothing."""
        if phase := self.labels.unknown_phase:
            remedy = f"list it among the phases again, or map it with {setting_name('rename')} '{phase}=PHASE'"
            return Problem(f"{self.path}: has the phase {phase!r}, which is not among today's", remedy)
        if self.file is None and not self.labels.labelling.phases:
            return None
        if self.is_for_another:
            cause = f"{self.path}: was made for another recording than today's {self.case.name}"
            if self.length and not self.has_same_length:
                cause += f", one of {_clock(self._labelled_seconds)} and not {_clock(self.length.seconds)}"
            return Problem(
                cause, f"if it fits this one, run {self._confirm_command}, and else move it away", "recording"
            )
        try:
            return self._vouched()
        except InputError as error:
            return Problem.of(error, "correct the labels")

    @property
    def unconfirmed(self) -> Problem | None:
        """What keeps labels that count from being complete, where a person's word would do."""
        if not isinstance(vouched := self.outcome, VouchedLabels) or self.length is None:
            return None
        if self.file and vouched.gaps and not self.file.is_prediction and not self._has_unconfirmed_rows(vouched):
            gaps = listed([f"{_clock(start)}–{_clock(end)}" for start, end in vouched.gaps], 3)
            remedy = f"label that time or, if it has no phase, run {self._confirm_command}"
            return Problem(f"its labels leave out {gaps} of {_clock(self.length.seconds)}", remedy, "gaps")
        if vouched.unknown_phases:
            remedy = f"label that phase or, if it does not occur, run {self._confirm_command}"
            return Problem(f"it was labelled before {listed(vouched.unknown_phases)} was a phase", remedy, "phases")
        return None

    @property
    def has_same_length(self) -> bool:
        """Whether the recording is as long as the one that they were made for, as it is if it was encoded anew."""
        allowed = self.phases.options.max_length_difference
        return self.length is not None and abs(self.length.seconds - self._labelled_seconds) <= allowed

    def todays_tie(self) -> Tie:
        """The tie between these labels and the recording as it is now, which must have been measured."""
        assert self.length is not None
        tie, last = self.tie, self.case.files[-1]
        known = tuple(dict.fromkeys([*self._listed_phases, *self.known_phases]))
        if tie and tie.is_to(self.identity):
            recording, end, began_as = max(tie.recording, str(self.identity), key=len), tie.end, tie.began_as
        else:
            recording, end = str(self.identity), end_of(last, last.stat().st_size) if last.is_file() else None
            was_another = self.file is None and not self.identity.matches(self._table.version.recording)
            began_as = Identity(self._table.version.recording).sample if was_another else None
        gaps = tie.confirmed_gaps if tie else ()
        return Tie(self.id, recording, end, self.length.seconds, known, self.length.is_cut_off, gaps, began_as)

    def agrees_with(self, other: Timeline) -> bool:
        one, other = self.annotation.timeline, self.phases.timeline(other)
        length = max(len(one), len(other))
        first, second = (
            np.pad(each.phase_ids, (0, length - len(each)), constant_values=UNLABELLED) for each in (one, other)
        )
        return all(end - start <= _ROUNDING_SECONDS for start, end, differs in runs_of(first != second) if differs)

    @cached_property
    def annotation(self) -> Annotation:
        """The labels as they are written, in today's phases, with any rows that nobody has confirmed."""
        if self.file:
            return self.file._replace(timeline=self.phases.timeline(self.file.timeline))
        spans, id_of = self.labels.labelling.spans, {name: index for index, name in enumerate(self.phases.names)}
        phase_ids = [id_of.get(span.phase or "", UNLABELLED) for span in spans]
        lengths = [span.end - span.start for span in spans]
        timeline = Timeline(np.repeat(np.array(phase_ids, np.int64), lengths), self.phases.names)
        sources = tuple((span.start, span.end, span.source) for span in spans)
        return Annotation(self.name, self.path, timeline, may_end_early=True, sources=sources)

    @cached_property
    def known_phases(self) -> tuple[str, ...]:
        """Those of today's that the person chose among, and any others that the labels have come to use."""
        listed_then = self.phases.among(self._listed_phases)
        if len(listed_then) == len(self.phases.names):
            return self.phases.names
        durations = self.annotation.timeline.durations
        return tuple(phase for phase in self.phases.names if phase in listed_then or durations[phase])

    def _vouched(self) -> VouchedLabels:
        annotation, is_measured = self.annotation, self.length is not None
        if self.length:
            annotation = fitted(annotation, self.case, self.phases.options, self.length.seconds)
        if self.file is None:
            vouched = VouchedLabels.saved_in_app(annotation, is_measured and self.labels.labelling.checked)
        else:
            confirmed_gaps = self.tie.confirmed_gaps if self.tie else ()
            vouched = VouchedLabels.from_file(annotation, confirmed_gaps, is_measured and not self._has_open_end)
        unknown = tuple(phase for phase in self.phases.names if phase not in self.known_phases)
        return replace(vouched, unknown_phases=unknown)

    @property
    def _labelled_seconds(self) -> int:
        """The length of the recording that they were made for."""
        return self.tie.seconds if self.file and self.tie else self.labels.labelling.seconds

    @property
    def _has_open_end(self) -> bool:
        """Editing an unfinished table by hand does not vouch for what the app had inferred in it."""
        if not (self.file and self.table and self.table.path == self.path):
            return False
        return not self.table.version.labelling.checked and any(source == INFERRED for *_, source in self.file.sources)

    @staticmethod
    def _has_unconfirmed_rows(vouched: VouchedLabels) -> bool:
        return any((vouched.phase_ids[start:end] != UNLABELLED).any() for start, end in vouched.gaps)

    @property
    def _listed_phases(self) -> Sequence[str]:
        return self.labels.phases or (self.tie.phases if self.tie else self.first_phases)

    @property
    def _table(self) -> SavedTable:
        assert self.table is not None
        return self.table

    @property
    def _confirm_command(self) -> str:
        name = self.case.name
        return f'`surgformer confirm "{name}"`' if " " in name else f"`surgformer confirm {name}`"


def _clock(seconds: int) -> str:
    """
    >>> _clock(81), _clock(3725)
    ('1:21', '1:02:05')
    """
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"
