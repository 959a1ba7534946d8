"""Our own files: the tables of `review` and `labels`, and what `predict` writes."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...stored_prediction import MARK, StoredPrediction
from ...timeline import UNLABELLED, Timeline, runs_of
from . import sheet
from .grids import Grid, cell_at
from .layout import Layout
from .source import LabelFile, read_bytes
from .track import Span, Track, Unit

TABLE_VERSION = 1
OFFLINE_MARK = "with the help of later frames"
PREDICTION_MARK = "predicted by a model"
"""Stands in the head of the subtitles and chapters that `predict` writes."""

UNCHECKED, SEEN, SET, INFERRED, ACCEPTED, IMPORTED, UNCONFIRMED = SOURCES = (
    "unchecked",
    "seen",
    "set",
    "inferred",
    "accepted",
    "imported",
    "unconfirmed",
)
"""In the app's tables, who decided a stretch: nobody; a person who had it on screen; a person, for the stretch as a
whole; the guide, between a person's answers; a model, whose prediction a person let stand; another file; or
nobody yet, though the row names a phase."""
UNDECIDED = frozenset({UNCHECKED, UNCONFIRMED})
PREDICTED = "predicted"
"""The source of every row where a prediction was written as a table."""

_PROBABILITY = re.compile(r"[01][.,]\d{6}")
_CHALLENGE_SUFFIX = "-phase.txt"


def read_record(source: LabelFile) -> list[Track]:
    stored = StoredPrediction.parse(source.text, source.path)
    spans = ((segment.start, segment.end, segment.phase) for segment in stored.segments)
    facts = {"length": stored.duration, "uses_later_frames": stored.uses_later_frames}
    return [Track.of(source.path, spans, Unit.SECONDS, is_prediction=True, is_ours=True, **facts)]


def repeats_among(paths: Sequence[Path]) -> set[Path]:
    """Of the files that `predict` wrote, those that say no more than a case's table, or than its JSON without one."""
    present, repeats = set(paths), set()
    for record in (path for path in paths if path.suffix == ".json" and _is_record(path)):
        table, *others = (
            record.with_name(record.stem + end) for end in (".csv", ".vtt", ".ffmetadata", _CHALLENGE_SUFFIX)
        )
        repeats.update([*others, record] if table in present else others)
    if repeats:
        tables = {path.with_suffix(".csv") for path in repeats}
        repeats.update(path for path in paths if path.name == "summary.csv" and path not in tables)
    return repeats


def is_output_of_a_model(path: Path) -> bool:
    """By the JSON that `predict` put beside it. Our tables of predictions show it themselves."""
    if path.name.endswith(_CHALLENGE_SUFFIX):
        return _is_record(path.with_name(path.name.removesuffix(_CHALLENGE_SUFFIX) + ".json"))
    return path.suffix in (".vtt", ".ffmetadata") and _is_record(path.with_suffix(".json"))


def marks_in(head: str) -> dict[str, Any]:
    """What the remarks at the top of our subtitles and chapters say, as fields of `Track`."""
    is_offline = OFFLINE_MARK in head
    is_prediction = is_offline or PREDICTION_MARK in head
    return {"uses_later_frames": is_offline, "is_prediction": is_prediction, "is_ours": is_prediction}


def _is_record(path: Path) -> bool:
    try:
        return bool(re.search(MARK.encode(), read_bytes(path)))
    except (ValueError, OSError):
        return False


def read_chapters(source: LabelFile) -> list[Track]:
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
    return [Track.of(source.path, map(span, chapters), **marks_in(head))]


def read_table(source: LabelFile, grid: Grid) -> list[Track] | None:
    headings, rows = [cell.strip() for cell in grid.rows[0][1]], grid.rows[1:]
    column = source.options.column
    if headings[:3] == ["start", "end", "phase"] and headings[3:] and {*headings[3:]} <= {"source", "format_version"}:
        if column in headings:
            source.heeded.add("column")
        return _read_segments(source, grid, headings)

    # In our predictions the further columns are named after phases, which may be called "Start" or "End".
    if headings[:2] == ["time", "phase"] and len(headings) > 3 and rows and column in (None, "phase"):
        are_probabilities = len(rows[0][1]) > 3 and all(_PROBABILITY.fullmatch(c.strip()) for c in rows[0][1][2:4])
        if are_probabilities or all(map(source.vocabulary.is_phase, headings[2:4])):
            source.heeded.update(["column"] if column else [])
            layout = Layout(rows, {"time": 0, "phase": 1}, "s", is_exact=True)
            return sheet.read_layout(source, grid, layout, is_prediction=True, is_ours=True)
    return None


def _read_segments(source: LabelFile, grid: Grid, headings: list[str]) -> list[Track] | None:
    def column(name: str) -> list[str]:
        return [cell_at(cells, headings.index(name)) for _, cells in grid.rows[1:]] if name in headings else []

    sources, versions = column("source"), column("format_version")
    if any(sources) and not {*SOURCES, PREDICTED}.intersection(sources):
        return None  # Someone's own column of that name.
    if (version := max(map(float, filter(str.isdecimal, versions)), default=0)) > TABLE_VERSION:
        raise source.error(f"has format version {version:g}: upgrade surgformer-hf")
    rows = [row for row in grid.rows[1:] if cell_at(row[1], 0) or cell_at(row[1], 1)]
    layout = Layout(rows, {"start": 0, "end": 1, "phase": 2}, "s", headings[:3], is_exact=True)
    (track,) = sheet.read_layout(source, grid, layout, includes_ends=False, is_ours=True)
    if PREDICTED in sources:
        return [track.with_(is_prediction=True)]
    by_row = [cell_at(cells, headings.index("source")) for _, cells in rows] if any(sources) else []
    if UNCONFIRMED in by_row:
        labels = ["" if who == UNCONFIRMED else label for label, who in zip(track.labels, by_row, strict=True)]
        track = track.with_(labels=labels)
    assert track.ends is not None
    return [track.with_(sources=tuple(zip(track.starts.tolist(), track.ends.tolist(), by_row, strict=False)))]


def write_table(timeline: Timeline, is_prediction: bool = False) -> str:
    """A row for each stretch, in seconds. The unlabelled ones have an empty phase, so the rows cover the recording."""
    further = {"source": PREDICTED} if is_prediction else {}
    further["format_version"] = str(TABLE_VERSION)
    names, fps = cells_by_id(timeline), timeline.fps
    rows = (
        (_seconds(start / fps), _seconds(end / fps), names[phase_id], *further.values())
        for start, end, phase_id in runs_of(timeline.phase_ids)
    )
    return as_table(("start", "end", "phase", *further), rows)


def cells_by_id(timeline: Timeline, unlabelled: str = "") -> dict[int, str]:
    return dict(enumerate(map(as_text, timeline.phase_names))) | {UNLABELLED: unlabelled}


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
