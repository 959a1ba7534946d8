"""A case's labels as the app keeps them: stretches that cover the recording, each with where its phase came from."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from ...errors import InputError
from ..formats.own import SOURCES, UNCHECKED, as_table, as_text


class Span(NamedTuple):
    start: int
    end: int
    phase: str | None
    """None where nobody checked, whatever a model predicts there, and where a person left it unlabelled."""
    source: str


class Labelling(msgspec.Struct, frozen=True):
    """All that a person has done to one case. Only the spans reach its table.

    Attributes:
        rest: The stretches that marking the case as checked filled in, and that unmarking empties again.
        guided: Whether a question was answered, so that the guide fills in what is unchecked.
        skipped: The seconds at which the answer was "I can't tell".
    """

    spans: tuple[Span, ...] = ()
    checked: bool = False
    rest: tuple[tuple[int, int], ...] = ()
    guided: bool = False
    skipped: tuple[int, ...] = ()

    @property
    def seconds(self) -> int:
        return self.spans[-1].end if self.spans else 0

    @property
    def phases(self) -> set[str]:
        return {span.phase for span in self.spans if span.phase}

    def check(self, phases: Collection[str], most_seconds: int) -> None:
        """Refuse what a page cannot have sent."""
        if not self.spans:
            raise InputError("labels must be a list of rows: start, end, phase and source")
        for position, span in zip([0, *(span.end for span in self.spans)], self.spans, strict=False):
            if not position == span.start < span.end <= most_seconds:
                raise InputError(f"rows must follow each other from 0 in whole seconds, and {list(span)} does not")
            if span.source not in SOURCES or (span.phase is not None and span.source == UNCHECKED):
                raise InputError(f"{list(span)} has an unknown source, or a phase that it cannot have")
            if span.phase is not None and span.phase not in phases:
                raise InputError(f"“{span.phase}” is not among the phases that the app was started with")
        if self.checked and not self.phases:
            raise InputError("a case without labels cannot be marked as checked")


def fitted(spans: Sequence[Span], seconds: int) -> tuple[Span, ...]:
    """Cut or padded to a recording's length."""
    kept = tuple(span._replace(end=min(span.end, seconds)) for span in spans if span.start < seconds)
    end = kept[-1].end if kept else 0
    return kept if end == seconds else (*kept, Span(end, seconds, None, UNCHECKED))


def as_csv(spans: Sequence[Span]) -> bytes:
    """The table that `train` and `score` read."""
    rows = ((start, end, as_text(phase or ""), source) for start, end, phase, source in spans)
    return as_table(Span._fields, rows).encode()
