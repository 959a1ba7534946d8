"""Our own files: the tables of `review` and `labels`, and what `predict` writes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from ...timeline import UNLABELLED, Timeline
from . import sheet
from .grids import Grid, cell_at
from .layout import Layout
from .source import Source
from .track import Span, Track, Unit

TABLE_VERSION = 1
RECORD_VERSION = 1
MARK = r'"format"\s*:\s*"surgformer-prediction"'
OFFLINE_MARK = "with the help of later frames"

_PROBABILITY = re.compile(r"[01][.,]\d{6}")


class _Segment(msgspec.Struct):
    start: float
    end: float
    phase: str


class _Version(msgspec.Struct):
    format_version: int


class _Record(msgspec.Struct):
    segments: list[_Segment]
    duration: float
    uses_later_frames: bool
    settings: Any = True


def read_record(source: Source) -> list[Track]:
    _refuse_newer(source, source.json(_Version).format_version, RECORD_VERSION)
    record = source.json(_Record)
    if record.settings is None:
        raise source.error("is from a run of `surgformer predict` that did not finish; run it again")
    spans = ((segment.start, segment.end, segment.phase) for segment in record.segments)
    facts = {"length": record.duration, "is_prediction": True, "uses_later_frames": record.uses_later_frames}
    return [Track.of(source.path, spans, Unit.SECONDS, **facts)]


def read_chapters(source: Source) -> list[Track]:
    """FFmpeg's metadata file. Without a time base, its chapters count nanoseconds."""

    def span(chapter: str) -> Span:
        fields = dict(re.findall(r"(?m)^(\w+)=((?:\\[\s\S]|[^\\\n])*)", chapter))
        try:
            numerator, denominator = map(float, fields.get("TIMEBASE", "1/1e9").split("/"))
            start, end = (float(fields[name]) * numerator / denominator for name in ("START", "END"))
        except (KeyError, ValueError, ZeroDivisionError):
            raise source.error("has a chapter whose TIMEBASE, START or END is missing or not a number") from None
        return start, end, re.sub(r"\\([\s\S])", r"\1", fields.get("title", ""))

    head, *chapters = re.split(r"(?m)^\[CHAPTER\]", source.text)
    return [Track.of(source.path, map(span, chapters), uses_later_frames=OFFLINE_MARK in head)]


def read_table(source: Source, grid: Grid) -> list[Track] | None:
    headings, rows = [cell.strip() for cell in grid.rows[0][1]], grid.rows[1:]
    if source.options.column is not None:
        return None
    if headings[:3] == ["start", "end", "phase"] and headings[3:] and {*headings[3:]} <= {"source", "format_version"}:
        if "format_version" in headings:
            versions = {cell_at(cells, headings.index("format_version")) for _, cells in rows}
            _refuse_newer(source, max(map(float, filter(str.isdecimal, versions)), default=0), TABLE_VERSION)
        layout = Layout(rows, {"start": 0, "end": 1, "phase": 2}, "s", headings[:3])
        return sheet.read_layout(source, grid, layout, includes_ends=False, is_reviewed="source" in headings)

    # In our predictions the further columns are named after phases, which may be called "Start" or "End".
    if headings[:2] == ["time", "phase"] and len(headings) > 3 and rows:
        are_probabilities = all(_PROBABILITY.fullmatch(cell.strip()) for cell in rows[0][1][2:])
        if (are_probabilities and len(rows[0][1]) > 3) or all(map(source.vocabulary.is_phase, headings[2:])):
            return sheet.read_layout(source, grid, Layout(rows, {"time": 0, "phase": 1}, "s"), is_prediction=True)
    return None


def write_table(timeline: Timeline) -> str:
    """A row for each stretch, in seconds. The unlabelled ones have an empty phase, so the rows cover the recording."""
    rows = (
        (_seconds(first / timeline.fps), _seconds(after / timeline.fps), as_text(phase or ""), TABLE_VERSION)
        for first, after, phase in runs_of(timeline)
    )
    return as_table(("start", "end", "phase", "format_version"), rows)


def runs_of(timeline: Timeline) -> Iterator[tuple[int, int, str | None]]:
    """The first sample, the sample after the last, and the phase of each stretch, labelled or not."""
    firsts = np.flatnonzero(np.diff(timeline.phase_ids, prepend=UNLABELLED - 1)).tolist()
    for first, after in zip(firsts, [*firsts[1:], len(timeline)], strict=True):
        phase_id = timeline.phase_ids[first]
        yield first, after, None if phase_id == UNLABELLED else timeline.phase_names[phase_id]


def tick_at(seconds: float, ticks_per_second: float) -> int:
    """The last tick that begins by that time. A phase written to start there is read back from the same sample."""
    return int(seconds * ticks_per_second + 1e-6)


def as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def as_table(header: Sequence[str], rows: Iterable[Sequence[Any]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def _seconds(seconds: float) -> str:
    # Four decimals, since 1.234 among whole numbers could be a thousand and more.
    return f"{tick_at(seconds, 10_000) / 10_000:.4f}".removesuffix(".0000")


def _refuse_newer(source: Source, version: float, newest: int) -> None:
    if version > newest:
        raise source.error(f"has format version {version:g}: upgrade surgformer-hf")
