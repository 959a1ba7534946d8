"""A table of frames, times or segments, as a program writes it or a person keeps it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import InputError
from ..names import video_key, without_video_suffix
from .grids import Grid, Row, cell_at
from .headings import letters_of
from .layout import Layout, find_layout
from .source import Source
from .times import parse_times, refuse_grouped_digits
from .track import Floats, NoLabelsError, Track, Unit

_SUMMARY = re.compile(r"(grand)?(totals?|sum|average|mean)(time|duration|length)?")
_DIGITS = re.compile(r"\d+")
_NO_TIME = ("", "-", "–", "—", "n/a", "na")


def read(source: Source, grid: Grid) -> list[Track]:
    return read_layout(source, grid, find_layout(source, grid))


def read_layout(source: Source, grid: Grid, layout: Layout, **facts: Any) -> list[Track]:
    """A track for each video. `facts` are fields of `Track` that the format settles."""
    rows = _rows_of_labels(source, layout)
    if not rows:
        raise NoLabelsError("has a header but no rows", source.path)
    videos = _by_video(source, rows, layout.columns["video"]) if "video" in layout.columns else {"": rows}
    if len(videos) == 1:
        return [_track(source, grid, layout, rows).with_(aliases=tuple(filter(None, videos)), **facts)]
    return [_track(source, grid, layout, own).with_(video=v, **facts) for v, own in videos.items() if source.wants(v)]


def _rows_of_labels(source: Source, layout: Layout) -> list[Row]:
    """Without totals, repeated headers, remarks, and phases that are listed but did not happen."""
    phase, start = layout.columns["phase"], layout.columns[layout.time_role]
    times = [start, *(layout.columns[role] for role in ("end", "duration") if role in layout.columns)]

    def says_total(cell: str) -> bool:
        return bool(_SUMMARY.fullmatch(letters_of(cell))) and not source.vocabulary.is_phase(cell.strip())

    def holds_a_label(cells: Sequence[str]) -> bool:
        label = cell_at(cells, phase)
        if is_plain(label) and (layout.time_role == "picture" or cell_at(cells, start)[:1].isdigit()):
            return True
        if any(map(says_total, cells if not label else [cell_at(cells, i) for i in layout.columns.values()])):
            return False
        has_no_time = all(cell_at(cells, index).lower() in _NO_TIME for index in times)
        if has_no_time and (not label or layout.time_role == "start"):
            if label:
                source.notes.append("rows that name a phase but give no time are passed over")
            return False
        return not layout.headings or letters_of(cell_at(cells, start)) != letters_of(layout.headings[start])

    is_plain = cache(lambda label: bool(label) and not says_total(label))
    return [row for row in layout.rows if holds_a_label(row[1])]


def _by_video(source: Source, rows: list[Row], column: int) -> dict[str, list[Row]]:
    if not any(cell_at(cells, column) for _, cells in rows):
        return {"": rows}
    videos: dict[str, list[Row]] = {}
    first_spelling: dict[str, str] = {}
    name_of = cache(lambda cell: first_spelling.setdefault(video_key(cell), without_video_suffix(cell)))
    video = ""
    for line, cells in rows:
        if cell := cell_at(cells, column):
            video = name_of(cell)
        elif not video:
            raise source.error("names no video", line)
        else:
            source.notes.append("a row that names no video is taken to be for the video above it")
        videos.setdefault(video, []).append((line, cells))
    return videos


def _track(source: Source, grid: Grid, layout: Layout, rows: list[Row]) -> Track:
    labels = [cell_at(cells, layout.columns["phase"]) for _, cells in rows]
    (starts, *others), unit = _times(source, grid, layout, rows)
    ends = (others[0] + (starts if "duration" in layout.columns else 0)) if others else None
    track = Track(
        source.path,
        labels,
        starts,
        ends,
        unit,
        [line for line, _ in rows],
        fps=None if source.options.fps else _stated_rate(layout, rows),
    )
    if "duration" in layout.columns or (layout.unit or source.options.unit) in ("ms", "min"):
        track = track.with_(includes_ends=False)
    if layout.time_role == "picture" and (np.diff(np.sort(starts))[:1] == 1).all():
        track = track.with_(usual_fps=1.0)  # Pictures are extracted at a rate of their own, nearly always this.
    if layout.headings and layout.time_role == "time" and unit is Unit.UNSTATED and _is_dense(starts):
        track = track.with_(unit=Unit.SECONDS)  # No one keeps a row for each millisecond.
    if ends is not None:
        track = _check_empty_phases(track, layout, rows)
    is_open_to_doubt = unit is Unit.CLOCK and layout.unit != "h:min" and source.options.unit is None
    return track.with_(
        lists_changes=layout.time_role == "start" and ends is None,
        may_be_stretched=is_open_to_doubt and not any((times % 60).any() for times in (starts, *others)),
    )


def _is_dense(times: Floats) -> bool:
    return bool(np.ptp(times) <= 10 * len(times))


def _check_empty_phases(track: Track, layout: Layout, rows: list[Row]) -> Track:
    """Saved as text, a merged cell is empty in all its rows but the first, while the cells beside it go on."""
    others = [index for index in range(len(layout.headings)) if index not in layout.columns.values()]
    empty = (row for row, label in enumerate(track.labels) if row and not label)
    detailed = [row for row in empty if any(cell_at(rows[row][1], index)[:1].isalpha() for index in others)]
    if 2 * len(detailed) > len(rows):
        cause = "most rows have no phase, as when merged cells lose their merging; fill in the phase, or 'unlabelled'"
        raise track.error(cause, detailed[0])
    note = "rows with an empty phase are unlabelled; if they go on with the phase above, fill it in"
    return track.noting(note) if detailed else track


def _times(source: Source, grid: Grid, layout: Layout, rows: list[Row]) -> tuple[list[Floats], Unit]:
    """The starts, and the ends or durations if there are any."""
    options, unit = source.options, layout.unit
    indices = [layout.columns[role] for role in (layout.time_role, "end", "duration") if role in layout.columns]
    columns = [[cell_at(cells, index) for _, cells in rows] for index in indices]
    if layout.time_role == "picture":
        columns = [[_picture_number(cell) for cell in columns[0]]]
    if options.unit is not None and unit in (None, "clock", "min:sec"):
        source.heeded.add("unit")
        unit = options.unit

    def fail(cause: str, index: int) -> InputError:
        return source.error(cause, rows[index % len(rows)][0])

    hour_cells = (grid.hour_cells.get((line, index)) for line, _ in rows for index in indices)
    if grid.hour_cells and (name := next(filter(None, hour_cells), None)):
        if unit not in ("min:sec", "h:min"):
            raise InputError(
                "the spreadsheet took this time for hours and minutes; "
                f"give {options.flag('unit')} min:sec if it means minutes and seconds, or h:min if not",
                f"{source.path}, cell {name}",
            )
        options = replace(options, unit=unit)
    for cells in columns:
        refuse_grouped_digits(cells, unit == "frames", fail)
    values, form = parse_times([cell for cells in columns for cell in cells], unit, options, fail)
    if form is Unit.MINUTES_SECONDS and unit in ("min:sec", "s"):
        form = Unit.SECONDS
    if form is Unit.CLOCK and options.unit is None and unit == "min:sec" and not (values % 60).any():
        raise fail(f"is headed min:sec, but every time is h:mm:00; give {options.flag('unit')} min:sec, or s", 0)
    return np.split(values, len(columns)), form


def _picture_number(path: str) -> str:
    name = path.rpartition("/")[2]
    return (_DIGITS.findall(name.rpartition(".")[0] or name) or [path])[-1]


def _stated_rate(layout: Layout, rows: list[Row]) -> float | None:
    rates = {cell_at(cells, layout.columns["fps"]) for _, cells in rows} if "fps" in layout.columns else set()
    rate = rates.pop().replace(",", ".") if len(rates) == 1 else ""
    return float(rate) or None if re.fullmatch(r"\d{1,3}(\.\d+)?", rate) else None
