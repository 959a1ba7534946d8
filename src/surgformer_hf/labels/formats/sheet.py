"""A table of frames, times or segments, as a program writes it or a person keeps it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InputError
from ..names import file_name_in, is_the_end, name_key, number_in
from .grids import Grid, Row, cell_at
from .headings import letters_of
from .layout import Layout, find_layout
from .phase_column import side_of
from .source import LabelFile
from .times import dotted_end, parse_times, refuse_grouped_digits, without_digit_groups
from .track import Floats, NoLabelsError, Parts, Track, Unit

_SUMMARY = re.compile(r"(grand)?(totals?|sum|average|mean)(time|duration|length)?")
_DIGITS = re.compile(r"\d+")
_PICTURE_NUMBER = re.compile(r"[\s_.-]?(?<!\d)\d++[^\d/\\]*+$")
_NO_TIME = ("", "-", "–", "—", "n/a", "na")


def read(source: LabelFile, grid: Grid) -> list[Track]:
    return read_layout(source, grid, find_layout(source, grid))


def read_layout(source: LabelFile, grid: Grid, layout: Layout, **facts: Any) -> list[Track]:
    """A track for each video. `facts` are fields of `Track` that the format settles."""
    rows = layout.rows if layout.is_exact else _rows_of_labels(source, layout)
    if not rows:
        raise NoLabelsError("has a header but no rows", source.path)
    if "video" in layout.columns:
        videos = _by_video(source, rows, layout.columns["video"])
    else:
        videos = _by_picture_path(rows, layout) if layout.time_role == "picture" else {"": rows}
    if len(videos) == 1:
        return [
            each.with_(aliases=tuple(filter(None, videos)), **facts) for each in _by_rater(source, grid, layout, rows)
        ]
    tracks = []
    for video in filter(source.wants, videos):
        with source.reading(video):
            tracks += [each.with_(video=video, **facts) for each in _by_rater(source, grid, layout, videos[video])]
    return tracks


def _rows_of_labels(source: LabelFile, layout: Layout) -> list[Row]:
    """Without totals, repeated headers, remarks, and phases that are listed but did not happen."""
    phase, start = layout.columns["phase"], layout.columns[layout.time_role]
    times = _time_columns(layout)

    def says_total(cell: str) -> bool:
        return bool(_SUMMARY.fullmatch(letters_of(cell))) and not source.vocabulary.is_phase(cell.strip())

    def takes_its_turn(row: int) -> bool:
        """A phase may be called `Total`. Unlike a total, it goes on from the row above, or the next goes on from it."""
        neighbours = pairwise(cells for _, cells in layout.rows[max(row - 1, 0) : row + 2])
        first, second = (layout.columns["end"], start) if "end" in layout.columns else (phase, phase)
        return any(cell_at(above, first) == cell_at(below, second) for above, below in neighbours)

    def holds_a_label(row: int, cells: Sequence[str]) -> bool:
        label = cell_at(cells, phase)
        is_timed = layout.time_role == "picture" or cell_at(cells, start)[:1].isdigit()
        if is_timed and (is_plain(label) or (label and takes_its_turn(row))):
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
    return [row for position, row in enumerate(layout.rows) if holds_a_label(position, row[1])]


def _by_video(source: LabelFile, rows: list[Row], column: int) -> dict[str, list[Row]]:
    """A row that names no video goes with the one above, as under a merged cell."""
    if not any(cell_at(cells, column) for _, cells in rows):
        return {"": rows}
    videos: dict[str, list[Row]] = {}
    first_spelling: dict[str, str] = {}
    name_of = cache(lambda cell: first_spelling.setdefault(source.key_of(cell), cell))
    video = ""
    for line, cells in rows:
        if cell := cell_at(cells, column):
            video = name_of(cell)
        elif not video:
            raise source.error("names no video", line)
        videos.setdefault(video, []).append((line, cells))
    return videos


def _by_picture_path(rows: list[Row], layout: Layout) -> dict[str, list[Row]]:
    """A picture's video is the last part of its path, apart from its number, that is not the same for all."""
    paths = [cell_at(cells, layout.columns["picture"]) for _, cells in rows]
    if layout.headings and len(set(map(_picture_number, paths))) == len(paths):
        return {"": rows}
    places = [re.split(r"[/\\]", _PICTURE_NUMBER.sub("", path))[::-1] for path in paths]
    varying = (names for names in zip(*places, strict=False) if len(set(names)) > 1)
    common = next(filter(None, places[0]), "")
    videos: dict[str, list[Row]] = {}
    for name, row in zip(next(varying, [common] * len(rows)), rows, strict=True):
        videos.setdefault(name, []).append(row)
    return videos


def _by_rater(source: LabelFile, grid: Grid, layout: Layout, rows: list[Row]) -> list[Track]:
    """A tier for each, unless they took turns and so made one series of labels together."""
    if "rater" not in layout.columns:
        return [_track(source, grid, layout, rows)]
    by_rater: dict[str, list[Row]] = {}
    spellings: dict[str, str] = {}
    rater = ""
    for row in rows:
        if cell := cell_at(row[1], layout.columns["rater"]):
            rater = spellings.setdefault(name_key(cell), cell)
        by_rater.setdefault(rater, []).append(row)
    tracks = [
        _track(source, grid, layout, of_rater).with_(tier=tuple(filter(None, [rater])), rater=rater or None)
        for rater, of_rater in by_rater.items()
    ]
    source.raters.update(dict.fromkeys(filter(None, by_rater)))
    in_order = sorted(tracks, key=lambda track: track.starts.min())
    took_turns = len(tracks) > 1 and all(one.end <= other.starts.min() for one, other in pairwise(in_order))
    if took_turns and source.options.tier is None and source.options.rater is None:
        return [_track(source, grid, layout, rows)]
    return tracks


def _track(source: LabelFile, grid: Grid, layout: Layout, rows: list[Row]) -> Track:
    labels = [cell_at(cells, layout.columns["phase"]) for _, cells in rows]
    columns, is_open = _time_cells(layout, rows)
    (starts, *others), unit = _times(source, grid, layout, rows, columns)
    ends = None
    if others:
        ends = np.where(is_open, np.inf, starts + others[0] if "duration" in layout.columns else others[0])
    may_be_dotted = source.options.unit is None and layout.unit in (None, "min")
    track = Track(
        source.path,
        labels,
        starts,
        ends,
        unit,
        [line for line, _ in rows],
        headings=tuple(letters_of(layout.headings[i]) for i in _time_columns(layout) if layout.headings),
        parts=_parts(source, layout, rows),
        dotted_end=dotted_end([cell for cells in columns for cell in cells]) if may_be_dotted else None,
        fps=None if source.options.fps else _stated_rate(layout, rows),
        is_prediction=source.options.column is None and _is_headed_as_predicted(layout),
    )
    if "duration" in layout.columns or (layout.unit or source.options.unit) in ("ms", "min"):
        track = track.with_(includes_ends=False)
    if layout.time_role == "picture" and (np.diff(np.sort(starts))[:1] == 1).all():
        track = track.with_(usual_fps=1.0)  # Pictures are extracted at a rate of their own, nearly always this.
    if layout.headings and layout.time_role == "time" and unit is Unit.UNSTATED and _is_dense(starts):
        track = track.with_(unit=Unit.SECONDS)  # No one keeps a row for each millisecond.
    if any(is_open):
        track = track.noting("a last row that has no end lasts until the recording does")
    if ends is not None:
        track = _check_empty_phases(track, layout, rows)
    is_open_to_doubt = unit is Unit.CLOCK and layout.unit != "h:min" and source.options.unit is None
    return track.with_(
        lists_changes=layout.time_role == "start" and ends is None,
        may_be_stretched=is_open_to_doubt and not any((times % 60).any() for times in (starts, *others)),
    )


def _time_columns(layout: Layout) -> list[int]:
    return [layout.columns[role] for role in (layout.time_role, "end", "duration") if role in layout.columns]


def _time_cells(layout: Layout, rows: list[Row]) -> tuple[list[list[str]], list[bool]]:
    """The columns of times, and which rows leave their end open. There the start stands in for it."""
    starts, *others = ([cell_at(cells, index) for _, cells in rows] for index in _time_columns(layout))
    if layout.time_role == "picture":
        return [list(map(_picture_number, starts))], []
    if not others or layout.is_exact:
        return [starts, *others], [False] * len(rows)
    is_open = [not end[:1].isdigit() and (end.lower() in _NO_TIME or is_the_end(end)) for end in others[0]]
    return [
        starts,
        [start if lacks else end for start, end, lacks in zip(starts, others[0], is_open, strict=True)],
    ], is_open


def _parts(source: LabelFile, layout: Layout, rows: list[Row]) -> Parts | None:
    """An empty cell repeats the one before it, as under a merged cell."""
    columns = layout.columns
    if (of_start := columns.get("start_part", columns.get("part"))) is None:
        return None
    is_for_each_time, numbers = "start_part" in columns, [1]
    for line, cells in rows:
        for cell in (cell_at(cells, of_start), cell_at(cells, columns.get("end_part", of_start))):
            number = number_in(
                letters_of(cell).removeprefix("part") if cell[:1].isalpha() else cell or str(numbers[-1])
            )
            if number is None or number < 0:
                if is_for_each_time:
                    raise source.error(f"{cell[:80]!r} is not the number of a part", line)
                return None
            numbers.append(number)
    return Parts(layout.headings[of_start].strip(), np.array(numbers[1:]).reshape(-1, 2).T, is_for_each_time)


def _is_headed_as_predicted(layout: Layout) -> bool:
    return bool(layout.headings) and side_of(layout.headings[layout.columns["phase"]]) == "prediction"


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
    return track.noting("rows with an empty phase are unlabelled") if detailed else track


def _times(
    source: LabelFile, grid: Grid, layout: Layout, rows: list[Row], columns: list[list[str]]
) -> tuple[list[Floats], Unit]:
    """The starts, and the ends or durations if there are any."""
    options, unit = source.options, layout.unit
    indices = _time_columns(layout)
    is_heading_open = unit in (None, "clock", "min:sec") or (unit == "min" and options.unit in ("min", "min:sec"))
    if options.unit is not None and is_heading_open:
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
    columns = without_digit_groups(columns)
    for cells in columns:
        refuse_grouped_digits(cells, unit == "frames", fail)
    values, form = parse_times([cell for cells in columns for cell in cells], unit, options, fail)
    if form is Unit.MINUTES_SECONDS and unit in ("min:sec", "s"):
        form = Unit.SECONDS
    if form is Unit.CLOCK and options.unit is None and unit == "min:sec" and not (values % 60).any():
        raise fail(f"is headed min:sec, but every time is h:mm:00; give {options.flag('unit')} min:sec, or s", 0)
    return np.split(values, len(columns)), form


def _picture_number(path: str) -> str:
    name = file_name_in(path)
    return (_DIGITS.findall(name.rpartition(".")[0] or name) or [path])[-1]


def _stated_rate(layout: Layout, rows: list[Row]) -> float | None:
    rates = {cell_at(cells, layout.columns["fps"]) for _, cells in rows} if "fps" in layout.columns else set()
    rate = rates.pop().replace(",", ".") if len(rates) == 1 else ""
    is_a_rate = re.fullmatch(r"\d{1,3}(\.\d+)?", rate) and float(rate) > 0
    return float(rate) if is_a_rate else None
