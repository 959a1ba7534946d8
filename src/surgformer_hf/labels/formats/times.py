"""Times, as people and programs write them in a table."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...errors import InputError
from ..names import fold
from ..options import ReadOptions
from .track import Floats, Unit

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:\.\d+)?)")
_TIMECODE = re.compile(r"(\d{1,2}):([0-5]\d):([0-5]\d)([:;])(\d{1,3})")
_TIME_OF_DAY = re.compile(
    r"(?P<date>\d{1,4}[-./]\d\d?[-./]\d{1,4}[ t]+)?(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])m)?"
)
_SPELLED = re.compile(r"(?:(\d+) ?h ?)?(?:(\d+) ?(?:min|m|') ?)?(?:(\d+(?:\.\d+)?) ?(?:sec|s|\"|''))?")
_DOTTED = re.compile(r"\d+(?:[.,][0-5]\d?)?")
_DIGIT_GROUP = re.compile(r"(?<=\d) (?=\d{3}\b)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPINGS = [
    (mark, re.compile(rf"{groups}(\{mark}\d{{3}}|\{decimal}\d+)"), re.compile(rf"{groups}(\{decimal}\d+)?"))
    for mark, decimal in (",.", ".,")
    for groups in [rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+"]
]
_SECONDS_IN = {"s": 1.0, "ms": 0.001, "min": 60.0}
# Where a column mixes spellings, the first of these that occurs is the column's.
_PRECEDENCE = (Unit.TIME_OF_DAY, Unit.CLOCK, Unit.MINUTES_SECONDS, Unit.SECONDS, Unit.UNSTATED)

Fail = Callable[[str, int], InputError]
"""Makes the error for a cause and a cell's index."""


def parse_times(cells: Sequence[str], unit: str | None, options: ReadOptions, fail: Fail) -> tuple[Floats, Unit]:
    """The cells as seconds or frames, or as they stand. `unit` is what a heading or the user says of them."""
    if all(map(str.isdecimal, cells)):
        values, is_plain, forms = np.array(list(map(float, cells))), np.ones(len(cells), bool), {Unit.UNSTATED}
    else:
        parsed = [_parse(cell, unit, options, partial(_at, fail, row)) for row, cell in enumerate(cells)]
        values, forms = np.array([value for value, _ in parsed]), {form for _, form in parsed}
        is_plain = np.array([form is Unit.UNSTATED for _, form in parsed])

    valid = np.isfinite(values) & (values >= 0)
    if unit == "frames":
        valid &= is_plain & (values == np.floor(values))
    is_dotted = unit in ("min:sec", "h:min") and is_plain.all() and not all(map(str.isdecimal, cells))
    if is_dotted:
        valid &= [bool(_DOTTED.fullmatch(cell)) for cell in cells]
    if not valid.all():
        row = int(np.argmin(valid))
        expected = {"frames": "a frame number", "min:sec": "a time in m:ss", "h:min": "a time in h:mm"}
        raise fail(f"{cells[row][:80]!r} is not {expected.get(unit or '', 'a time in seconds, m:ss or h:mm:ss')}", row)

    if unit == "frames":
        return values, Unit.FRAMES
    if is_dotted:
        return _undotted(values) * (60 if unit == "h:min" else 1), Unit.SECONDS
    if unit in _SECONDS_IN:
        values = np.where(is_plain, values * _SECONDS_IN[unit], values)
        forms.add(Unit.SECONDS)
    return values, min(forms, key=_PRECEDENCE.index)


def dotted_end(cells: Sequence[str]) -> float | None:
    """The latest time in seconds if 12.50 means 12:50; None unless they look so. A spreadsheet drops the last 0.

    >>> dotted_end(["0", "2.5", "12.45"]), dotted_end(["0", "2.5", "12.75"]), dotted_end(["0", "2.5"])
    (765.0, None, None)
    """
    if not all(map(_DOTTED.fullmatch, cells)):
        return None
    values = np.array([float(cell.replace(",", ".")) for cell in cells])
    has_two_decimals = any(cell[-3:-2] in (".", ",") for cell in cells)
    has_seconds = np.isfinite(values).all() and (values % 1).any()
    return float(_undotted(values).max()) if has_two_decimals and has_seconds else None


def _undotted(values: Floats) -> Floats:
    seconds, minutes = np.modf(values)
    return 60 * minutes + np.round(100 * seconds)


def without_digit_groups(columns: list[list[str]]) -> list[list[str]]:
    """One cell such as 1,250.5 or 1.250,5 shows which mark groups the digits in all."""
    for mark, shows_it, is_grouped in _GROUPINGS:
        if any(shows_it.fullmatch(cell) for cells in columns for cell in cells if len(cell) > 6):
            return [[cell.replace(mark, "") if is_grouped.fullmatch(cell) else cell for cell in c] for c in columns]
    return columns


def refuse_grouped_digits(cells: Sequence[str], counts_frames: bool, fail: Fail) -> None:
    """Among whole numbers, or decimals with the other mark such as 62.5, 1,234 may well be a grouped 1234."""
    has_plain = counts_frames or any(cell.isdecimal() and float(cell) for cell in cells)
    for mark, other_mark in (",.", ".,"):
        marked = [row for row, cell in enumerate(cells) if mark in cell]
        is_odd = marked and (has_plain or any(other_mark in cell for cell in cells))
        if is_odd and all(_THOUSANDS.fullmatch(cells[row]) for row in marked):
            raise fail(f"{cells[marked[0]]} could be thousands or a decimal; write it without grouping", marked[0])


def origin_seconds(options: ReadOptions) -> float:
    def fail(cause: str, _: int) -> InputError:
        return InputError(f"{options.flag('origin')}: {cause}")

    unit = "h:min" if options.unit == "h:min" else None
    return float(parse_times([str(options.origin or 0).strip()], unit, options, fail)[0][0])


def _at(fail: Fail, row: int, cause: str) -> InputError:
    return fail(cause, row)


def _parse(cell: str, unit: str | None, options: ReadOptions, fail: Callable[[str], InputError]) -> tuple[float, Unit]:
    cell = cell.lower() if cell.isascii() else fold(cell)
    cell = (_DIGIT_GROUP.sub("", cell) if " " in cell else cell).replace(",", ".")
    try:
        return float(cell), Unit.UNSTATED
    except ValueError:
        pass
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        total = 3600 * hours + 60 * minutes + seconds
        if clock[1] is None:
            return (60 * total, Unit.CLOCK) if unit == "h:min" else (total, Unit.MINUTES_SECONDS)
        # A spreadsheet turns a typed 25:10 into 25:10:00.
        is_stretched = options.unit == "min:sec" and unit == "min:sec" and not seconds
        return (total / 60, Unit.MINUTES_SECONDS) if is_stretched else (total, Unit.CLOCK)
    if timecode := _TIMECODE.fullmatch(cell):
        return _timecode_seconds(timecode, options, fail), Unit.CLOCK
    if (moment := _TIME_OF_DAY.fullmatch(cell)) and (moment["date"] or moment["half"]):
        hours, minutes, seconds = (float(part or 0) for part in moment.groups()[1:4])
        hours = hours % 12 + 12 * (moment["half"] == "p") if moment["half"] else hours
        return 3600 * hours + 60 * minutes + seconds, Unit.TIME_OF_DAY
    if cell and (spelled := _SPELLED.fullmatch(cell)):
        hours, minutes, seconds = (float(part or 0) for part in spelled.groups())
        return 3600 * hours + 60 * minutes + seconds, Unit.SECONDS
    return math.nan, Unit.UNSTATED


def _timecode_seconds(timecode: re.Match[str], options: ReadOptions, fail: Callable[[str], InputError]) -> float:
    """SMPTE's hours:minutes:seconds:frames names frames at the nearest whole rate, so at 29.97 fps it drifts."""
    if options.fps is None:
        raise fail(f"{timecode[0]} is a timecode, which ends in frames; give their rate with {options.flag('fps')}")
    hours, minutes, seconds, frames = (int(timecode[group]) for group in (1, 2, 3, 5))
    named_rate, drops_frames = max(round(options.fps), 1), timecode[4] == ";"
    if frames >= named_rate or (drops_frames and named_rate % 30):
        raise fail(f"{timecode[0]} is not a timecode at {options.fps:g} fps; check {options.flag('fps')}")
    minutes += 60 * hours
    frames += (60 * minutes + seconds) * named_rate
    if drops_frames:  # It skips two names in 30 at each minute but every tenth, and always runs at 1000/1001.
        return (frames - named_rate // 15 * (minutes - minutes // 10)) / (named_rate / 1.001)
    return frames / options.fps
