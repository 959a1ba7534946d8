"""ELAN's export as tab-delimited text.

A row has the tier, perhaps a participant, the beginning, end and duration in one or more spellings each, the annotation
and perhaps its file. With a column for each tier, there is a header instead.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from ..names import file_name_in
from .grids import Grid, Row, cell_at, is_numeric
from .headings import MAX_COLUMNS
from .layout import header_position
from .source import LabelFile
from .times import parse_times
from .track import Floats, Medium, Track, Unit

_HEADING = re.compile(r"(Begin Time|End Time|Duration) - (hh:mm:ss\.ms|ss\.msec|msec|PAL|NTSC|PAL-50fps)", re.I)
_MEDIUM = re.compile(r"#(.{1,2000}?) -- offset: (-?\d{1,12})")
_TIMECODE = re.compile(r"\d+:\d+:\d+[:;]\d+")


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    if (tracks := _read(source, grid)) is None:
        return None
    # Adding a recording's offset to the times is an option of the export, and nothing shows whether it was chosen.
    remarks = (_MEDIUM.match(",".join(cells)) for _, cells in grid.rows if cells[0].startswith("#"))
    media = tuple(Medium((unquote(found[1]),), None if int(found[2]) else 0.0) for found in remarks if found)
    has_offsets = any(medium.start is None for medium in media)
    return [track.with_(media=media) for track in tracks] if has_offsets else tracks


def _read(source: LabelFile, grid: Grid) -> list[Track] | None:
    entries = (row for row in grid.rows if not row[1][0].startswith("#") and sum(map(bool, row[1])) > 1)
    top = next(entries, (0, []))
    if not 3 <= len(first := [cell.strip() for cell in top[1]]) <= MAX_COLUMNS:
        return None
    if any(map(_HEADING.fullmatch, first)):
        return _with_a_column_for_each_tier(source, first, list(entries))

    lead = len(list(takewhile(lambda cell: not is_numeric(cell), first)))
    if lead not in (1, 2) or header_position(grid) is not None:
        return None
    rows = [top, *entries]
    # An annotation may be empty or a number, so it is found by its place: the last, or the last before the files.
    width = max((index + 1 for _, cells in rows for index, cell in enumerate(cells) if cell.strip()), default=0)
    files = [index for index, cell in enumerate(first) if cell.lower().endswith(".eaf")]
    value = min([*files, width, len(first)]) - 1
    timed = range(lead, value)
    if len(timed) < 2 or not all(is_numeric(first[index]) for index in timed):
        return None
    if lead == 1 and all(first[index].isdecimal() for index in timed):
        return None  # Nothing shows that these are ELAN's milliseconds.

    starts, ends = _spans(source, rows, timed)
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, (_, cells) in enumerate(rows):
        groups[file_name_in(cell_at(cells, value + 1))[:-4] if files else "", cells[0].strip()].append(position)
    whole = _track(source, rows, value, starts, ends)
    return [
        whole.select(positions).with_(video=video or None, tier=(tier,)) for (video, tier), positions in groups.items()
    ]


def _spans(source: LabelFile, rows: Sequence[Row], timed: Sequence[int]) -> tuple[Floats, Floats]:
    def spelling(index: int) -> str:
        cells = [cell_at(cells, index) for _, cells in rows]
        if ":" in cells[0]:
            return "timecode" if _TIMECODE.fullmatch(cells[0]) else "clock"
        return "ms" if all(map(str.isdecimal, cells)) else "s"

    spellings = {index: spelling(index) for index in timed}
    # A spreadsheet may have made whole numbers of the seconds, so the clock is the surest spelling.
    best = next(kind for kind in ("clock", "s", "ms", "timecode") if kind in spellings.values())
    alike = [index for index in timed if spellings[index] == best]
    if len(alike) not in (2, 3):
        raise source.error("cannot tell its times apart; export the begin and end times", rows[0][0])
    starts, second = (_seconds(source, rows, index, best == "ms") for index in alike[:2])
    if len(alike) == 2 and (second < starts).any():
        return starts, starts + second  # They cannot be ends, so they are durations.
    return starts, second


def _with_a_column_for_each_tier(source: LabelFile, headings: list[str], rows: list[Row]) -> list[Track]:
    timed = {index: found for index, cell in enumerate(headings) if (found := _HEADING.fullmatch(cell))}
    times: dict[str, Floats] = {}
    for index, found in timed.items():
        if found[1].lower() not in times:
            times[found[1].lower()] = _seconds(source, rows, index, found[2].lower() == "msec")
    if "begin time" not in times or len(times) < 2:
        raise source.error("lacks the begin times, or both end times and durations; export them too")
    starts = times["begin time"]
    ends = times["end time"] if "end time" in times else starts + times["duration"]

    files = headings.index("File") if "File" in headings else len(headings)
    videos = [file_name_in(cell_at(cells, files)).removesuffix(".eaf") for _, cells in rows]
    tracks = []
    for column in (
        index for index, cell in enumerate(headings) if index not in timed and cell not in ("File", "File Path")
    ):
        whole, groups = _track(source, rows, column, starts, ends), defaultdict(list)
        for position in (position for position, label in enumerate(whole.labels) if label):
            groups[videos[position]].append(position)
        tracks += [
            whole.select(positions).with_(video=v or None, tier=(headings[column],)) for v, positions in groups.items()
        ]
    return tracks


def _seconds(source: LabelFile, rows: Sequence[Row], column: int, counts_milliseconds: bool) -> Floats:
    cells, unit = [cell_at(cells, column) for _, cells in rows], "ms" if counts_milliseconds else "s"
    return parse_times(cells, unit, source.options, lambda cause, row: source.error(cause, rows[row][0]))[0]


def _track(source: LabelFile, rows: Sequence[Row], column: int, starts: Floats, ends: Floats) -> Track:
    labels, lines = [cell_at(cells, column) for _, cells in rows], [line for line, _ in rows]
    return Track(source.path, labels, starts, ends, Unit.SECONDS, lines, includes_ends=False)
