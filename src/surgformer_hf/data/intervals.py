"""From the rows of an annotation table to labelled intervals. Frame numbers and rates stop here."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .names import video_key
from .options import ReadOptions
from .presets import Preset
from .tables import Table, read_rows

MAX_SECONDS = 24 * 3600

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Intervals:
    """The rows of one video in time order, in seconds. A later row wins where two overlap."""

    table: Table
    starts: Floats
    ends: Floats
    counts_frames_from_one: bool = False

    @property
    def labels(self) -> list[str]:
        return self.table.columns["phase"].cells


def read_intervals(table: Table, preset: Preset, options: ReadOptions) -> Iterator[tuple[str | None, Intervals]]:
    """Yield each video's intervals, with its name if the table holds several."""
    if "kind" in table.columns:  # BORIS's point events have no length.
        table = table.select([row for row, kind in enumerate(table.columns["kind"].cells) if kind.upper() != "POINT"])
        if not table.line_numbers:
            raise ValueError(f"{table.path}: holds only point events, and phases need a start and a stop")
    rows_of: dict[str, list[int]] = {}
    first_spelling: dict[str, str] = {}
    key_of = cache(video_key)
    for row, video in enumerate(table.columns["video"].cells if "video" in table.columns else []):
        if not video:
            raise table.error(row, "names no video")
        rows_of.setdefault(first_spelling.setdefault(key_of(video), video), []).append(row)

    if rows_of and "frame" in table.columns and (lengths := _video_lengths(table.path.with_name("videos.csv"))):
        for video, rows in rows_of.items():
            if video not in lengths:
                raise table.error(rows[0], f"video {video} is not in videos.csv")
            yield video, _from_phase_starts(table.select(rows), *lengths[video])
    elif len(rows_of) > 1:
        for video, rows in rows_of.items():
            yield video, _read_one_video(table.select(rows), preset, options)
    else:
        yield None, _read_one_video(table, preset, options)


def _read_one_video(table: Table, preset: Preset, options: ReadOptions) -> Intervals:
    if "start" in table.columns and "end" not in table.columns:
        raise ValueError(f"{table.path}: has starts but no 'end' column, so the last phase has no length")
    role = next(role for role in ("start", "time", "frame", "picture") if role in table.columns)
    table, starts = _sorted_by(table, role)
    ends = _segment_ends(table, starts, options) if role == "start" else _frame_ends(table, starts)

    unit, first_frame = table.columns[role].seconds_per_unit, 0
    counts_frames = unit is None
    if unit is None:
        first_frame = int(starts[0]) if starts[0] in (0, 1) else preset.first_frame
        # Pictures are extracted at a rate of their own, nearly always one a second.
        fps = options.fps or (
            1 if role == "picture" and preset.label_fps and ends[0] - starts[0] == 1 else preset.label_fps
        )
        if fps is None:
            raise ValueError(f"{table.path}: counts frames at an unknown rate; give it with {options.flag('fps')}")
        unit = 1 / fps
    starts, ends = (starts - first_frame) * unit, (ends - first_frame) * unit

    minutes, (shortest, longest) = ends.max() / 60, preset.plausible_minutes
    if counts_frames and options.fps is None and not shortest <= minutes <= longest:
        raise ValueError(
            f"{table.path}: at {1 / unit:g} fps it would last {minutes:.1f} minutes, implausibly "
            f"{'short' if minutes < shortest else 'long'} for {preset.title}; give its rate with {options.flag('fps')}"
        )
    if ends.max() > MAX_SECONDS:
        raise ValueError(f"{table.path}: lasts {minutes / 60:.1f} hours; the limit is {MAX_SECONDS // 3600}")
    return Intervals(table, starts, ends, first_frame == 1)


def _frame_ends(table: Table, starts: Floats) -> Floats:
    """A row holds until the next. Where rows are missing it holds for one usual step, and the rest is unlabelled."""
    steps = np.diff(starts)
    if not len(steps):
        return starts + 1
    if not steps.all():
        row = int(np.flatnonzero(steps == 0)[0])
        raise table.error(row + 1, f"repeats the frame or time of line {table.line_numbers[row]}")
    usual = float(np.quantile(steps, 0.5, method="lower"))
    labels = table.columns["phase"].cells
    lists_changes = np.ptp(steps) > 0.1 * usual and all(map(str.__ne__, labels, labels[1:]))
    if lists_changes or np.mean(np.abs(steps - usual) <= 0.25 * usual) < 0.75:
        raise ValueError(f"{table.path}: its rows are unevenly spaced; to list phase changes, give 'start' and 'end'")
    return np.append(np.where(steps > 1.5 * usual, starts[:-1] + usual, starts[1:]), starts[-1] + usual)


def _segment_ends(table: Table, starts: Floats, options: ReadOptions) -> Floats:
    if table.columns["start"].seconds_per_unit != table.columns["end"].seconds_per_unit:
        raise ValueError(f"{table.path}: its start and end columns are headed with different units")
    ends = _parse_column(table, "end")
    if (ends < starts).any():
        raise table.error(int(np.argmax(ends < starts)), "ends before it starts")
    gaps = starts[1:] - np.maximum.accumulate(ends)[:-1]
    if len(gaps) and (gaps == 1).all() and table.columns["end"].seconds_per_unit in (None, 1):
        warnings.warn(f"{table.path}: each phase starts 1 after the last ends, so ends count as included", stacklevel=2)
        return ends + 1
    if (gaps < -1e-6).any() and not options.allow_overlaps:
        row = int(np.argmax(gaps < -1e-6)) + 1
        other = table.line_numbers[int(np.argmax(ends[:row]))]
        raise table.error(row, f"overlaps line {other}; with {options.flag('allow_overlaps')} the later start wins")
    return ends


def _from_phase_starts(table: Table, frame_count: float, fps: float) -> Intervals:
    """Cataract-101 lists where each phase starts, and the videos' lengths in another table."""
    table, starts = _sorted_by(table, "frame")
    if starts[-1] >= frame_count or frame_count / fps > MAX_SECONDS:
        raise table.error(-1, f"does not fit the {frame_count:g} frames that videos.csv gives the video")
    return Intervals(table, starts / fps, np.append(starts[1:], frame_count) / fps)


def _video_lengths(path: Path) -> dict[str, tuple[float, float]]:
    """Frame count and rate by video, if `path` is a table like Cataract-101's."""
    rows = [[cell.strip() for cell in cells] for _, cells in read_rows(path)] if path.is_file() else []
    if not rows or [heading.lower() for heading in rows[0][:3]] != ["videoid", "frames", "fps"]:
        return {}
    try:
        lengths = {video: (float(frames), float(fps.replace(",", "."))) for video, frames, fps, *_ in rows[1:]}
    except ValueError as error:
        raise ValueError(f"{path}: each row needs a video, a frame count and a rate ({error})") from error
    if not all(fps > 0 for _, fps in lengths.values()):
        raise ValueError(f"{path}: every rate must be above 0")
    return lengths


def _sorted_by(table: Table, role: str) -> tuple[Table, Floats]:
    values = _parse_column(table, role)
    if (np.diff(values) > 0).all():
        return table, values
    # Of two segments that start together the shorter comes later, or the other would hide it.
    order = np.lexsort((-_parse_column(table, "end"), values)) if role == "start" else np.argsort(values, kind="stable")
    return table.select(order.tolist()), values[order]


def _parse_column(table: Table, role: str) -> Floats:
    cells, unit = table.columns[role]
    if role == "picture":
        cells = [(re.findall(r"\d+", Path(cell).stem) or [cell])[-1] for cell in cells]
    if all(map(str.isdecimal, cells)):
        return np.array(cells, dtype=np.float64)

    # Among whole numbers, 1,234 is more likely a grouped 1234 than 1.234.
    marked = [row for row, cell in enumerate(cells) if not cell.isdecimal()]
    has_plain = any(cell.isdecimal() and int(cell) for cell in cells)
    if (has_plain or unit is None) and all(_THOUSANDS.fullmatch(cells[row]) for row in marked):
        raise table.error(marked[0], f"{cells[marked[0]]} could be thousands or a decimal; write it without grouping")

    values = np.array([_parse_number(cell, unit) for cell in cells])
    valid = np.isfinite(values) & (values >= 0) & ((unit is not None) | (values == np.floor(values)))
    if not valid.all():
        row = int(np.argmin(valid))
        expected = "a frame number" if unit is None else "a time in seconds, m:ss or h:mm:ss"
        raise table.error(row, f"{cells[row]!r} is not {expected}")
    return values


def _parse_number(cell: str, seconds_per_unit: float | None) -> float:
    cell = cell.replace(",", ".")
    if seconds_per_unit is not None and (clock := _CLOCK.fullmatch(cell)):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return (3600 * hours + 60 * minutes + seconds) / seconds_per_unit
    try:
        return float(cell)
    except ValueError:
        return np.nan
