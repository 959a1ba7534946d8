"""A case's labels as the app keeps them: stretches that cover the recording, each with who decided its phase."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ...model.video_index import MAX_SECONDS
from ...timeline import UNLABELLED, Timeline, runs_of
from ..formats.own import as_text

UNCHECKED, SET, ACCEPTED, IMPORTED = SOURCES = ("unchecked", "set", "accepted", "imported")


class Span(NamedTuple):
    start: int
    end: int
    phase: str | None
    """None where nobody checked, whatever a model predicts there, and where a person left it unlabelled."""
    source: str


def parse_spans(rows: Any, phases: Sequence[str]) -> list[Span]:
    """Check what a page sent."""
    if not isinstance(rows, list) or not rows or not all(isinstance(row, list) and len(row) == 4 for row in rows):
        raise InputError("labels must be a list of rows: start, end, phase and source")
    spans = [Span(*row) for row in rows]
    for position, span in zip([0, *(span.end for span in spans)], spans, strict=False):
        if not (type(span.start) is type(span.end) is int and position == span.start < span.end <= MAX_SECONDS + 1):
            raise InputError(f"rows must follow each other from 0 in whole seconds, and {list(span)} does not")
        if span.source not in SOURCES or span.phase not in ([None] if span.source == UNCHECKED else [None, *phases]):
            raise InputError(f"{list(span)} has an unknown source, or a phase that it cannot have")
    return spans


def imported_spans(timeline: Timeline) -> list[Span]:
    return [
        Span(start, end, None, UNCHECKED)
        if id_ == UNLABELLED
        else Span(start, end, timeline.phase_names[id_], IMPORTED)
        for start, end, id_ in runs_of(timeline.phase_ids)
    ]


def as_csv(spans: Sequence[Span]) -> bytes | None:
    """The table that `train` and `score` read; None if nothing is labelled, since they refuse such a table."""
    if not any(span.phase for span in spans):
        return None
    text = io.StringIO()
    rows = ((start, end, as_text(phase or ""), source) for start, end, phase, source in spans)
    csv.writer(text, lineterminator="\n").writerows([Span._fields, *rows])
    return text.getvalue().encode()
