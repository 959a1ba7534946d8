"""A case's labels as the app keeps them: what a person said, apart from what was filled in around it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from ...errors import InputError
from ...outside import OutsideMarks
from ...timeline import runs_of
from ..formats.own import IMPORTED, SEEN, SET, SOURCES, UNCHECKED, UNDECIDED, as_table, as_text

FROM_A_PERSON = (SEEN, SET, IMPORTED)


class Span(NamedTuple):
    start: int
    end: int
    phase: str | None
    """None where nobody checked, whatever a model predicts there, and where a person says that there is no phase."""
    source: str


class Answer(NamedTuple):
    second: int
    phase: str | None
    """None for "I can't tell", and for "outside the body"."""
    marked_outside: bool = False


class Labelling(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """All that a person has done to one case. Nothing that is inferred is kept, until they mark the case as checked.

    Attributes:
        stretches: What they set or accepted on the timeline. They cover the recording, with `unchecked` between.
        answers: In the order in which they were given. Of two for one second, the later counts.
        starts: The seconds at which they said that a phase begins, so that the second before has another.
        open_starts: Those of the starts whose phase still runs on as they play.
        rest: What marking the case as checked filled in, and unmarking empties again.
        unconfirmed: Rows that an earlier release saved unseen. They stay in the table, and are no labels.

    >>> Labelling((Span(0, 9, None, "unchecked"),), answers=(Answer(4, "Repair"),)).spans[1]
    Span(start=4, end=5, phase='Repair', source='seen')
    """

    stretches: tuple[Span, ...] = ()
    checked: bool = False
    answers: tuple[Answer, ...] = ()
    starts: tuple[int, ...] = ()
    open_starts: tuple[int, ...] = ()
    rest: tuple[Span, ...] = ()
    unconfirmed: tuple[Span, ...] = ()
    outside: OutsideMarks = OutsideMarks()

    @property
    def seconds(self) -> int:
        return self.stretches[-1].end if self.stretches else 0

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """The rows of the case's table."""
        return layered(self.seconds, self.unconfirmed, self.rest, decided(self.said))

    @cached_property
    def said(self) -> tuple[Span, ...]:
        """The stretches with the answers laid over them."""
        answers = (Span(second, second + 1, phase, SEEN) for second, phase in self.answered.items())
        return layered(self.seconds, self.stretches, answers)

    @property
    def answered(self) -> dict[int, str]:
        """The phase at each second whose last answer names one."""
        latest = {answer.second: answer.phase for answer in self.answers}
        return {second: phase for second, phase in latest.items() if phase}

    @property
    def skipped(self) -> tuple[int, ...]:
        """The seconds whose last answer was "I can't tell" or "outside the body"."""
        latest = {answer.second: answer.phase for answer in self.answers}
        return tuple(second for second, phase in latest.items() if not phase)

    @property
    def phases(self) -> set[str]:
        """Those in its table."""
        return {span.phase for span in self.spans if span.phase}

    @property
    def named_phases(self) -> set[str]:
        """Also those that only an earlier answer or a covered stretch has."""
        parts: tuple[Span | Answer, ...] = (*self.stretches, *self.rest, *self.unconfirmed, *self.answers)
        return {part.phase for part in parts if part.phase}

    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def renamed(self, new_name: Callable[[str], str | None]) -> Self:
        """With other names for the phases. Where one is given none, that time has no phase."""

        def rename(spans: Iterable[Span]) -> tuple[Span, ...]:
            return tuple(
                span._replace(phase=name, source=span.source if name or not span.phase else SET)
                for span in spans
                for name in [span.phase and new_name(span.phase)]
            )

        dropped = [Span(at, at + 1, None, SET) for at, phase in self.answered.items() if not new_name(phase)]
        return self.replace(
            stretches=layered(self.seconds, rename(self.stretches), dropped),
            rest=rename(self.rest),
            unconfirmed=tuple(span for span in rename(self.unconfirmed) if span.phase),
            answers=tuple(
                answer._replace(phase=answer.phase and new_name(answer.phase))
                for answer in self.answers
                if not answer.phase or new_name(answer.phase)
            ),
        )

    def fitted(self, seconds: int) -> Self:
        """Cut or padded to a recording's length."""
        if seconds == self.seconds:
            return self

        def cut(spans: Iterable[Span]) -> tuple[Span, ...]:
            return tuple(span._replace(end=min(span.end, seconds)) for span in spans if span.start < seconds)

        return self.replace(
            stretches=layered(seconds, self.stretches),
            rest=cut(self.rest),
            unconfirmed=cut(self.unconfirmed),
            answers=tuple(answer for answer in self.answers if answer.second < seconds),
            starts=tuple(start for start in self.starts if start < seconds),
            open_starts=tuple(start for start in self.open_starts if start < seconds),
        )

    def check(self, phases: Collection[str], most_seconds: int) -> None:
        """Refuse what a page cannot have sent."""
        if not self.stretches:
            raise InputError("labels must be a list of rows: start, end, phase and source")
        for position, span in zip([0, *(span.end for span in self.stretches)], self.stretches, strict=False):
            if not position == span.start < span.end <= most_seconds:
                raise InputError(f"rows must follow each other from 0 in whole seconds, and {list(span)} does not")
        filled_in = (*self.rest, *self.unconfirmed)
        for span in (*self.stretches, *filled_in):
            if span.source not in SOURCES or (span.phase is not None and span.source == UNCHECKED):
                raise InputError(f"{list(span)} has an unknown source, or a phase that it cannot have")
        times = [*self.starts, *self.open_starts, *(answer.second for answer in self.answers)]
        times += [time for span in filled_in for time in (span.start, span.end - 1)]
        if not all(0 <= time < self.seconds for time in times):
            raise InputError("an answer, a start or a row lies outside the labels")
        if unknown := self.named_phases.difference(phases):
            raise InputError(f"“{min(unknown)}” is not among the phases that the app was started with")
        if self.checked and not self.phases:
            raise InputError("a case without labels cannot be marked as checked")


def layered(seconds: int, *layers: Iterable[Span]) -> tuple[Span, ...]:
    """Rows from 0 to `seconds`, in which each span covers those before it, and the time that none covers is unchecked.

    >>> [tuple(row) for row in layered(9, [Span(0, 6, "Access", "set")], [Span(4, 12, "Repair", "set")])]
    [(0, 4, 'Access', 'set'), (4, 9, 'Repair', 'set')]
    """
    code_of: dict[tuple[str | None, str], int] = {(None, UNCHECKED): 0}
    codes = np.zeros(seconds, dtype=np.int32)
    for layer in layers:
        for start, end, phase, source in layer:
            codes[start:end] = code_of.setdefault((phase, source), len(code_of))
    kinds = list(code_of)
    return tuple(Span(start, end, *kinds[code]) for start, end, code in runs_of(codes))


def decided(spans: Iterable[Span]) -> list[Span]:
    """Those of the spans that a person gave, accepted or confirmed."""
    return [span for span in spans if span.source not in UNDECIDED]


def as_csv(spans: Sequence[Span]) -> bytes:
    """The table that `train` and `score` read."""
    rows = ((start, end, as_text(phase or ""), source) for start, end, phase, source in spans)
    return as_table(Span._fields, rows).encode()
