"""Finding which column of a sheet holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..names import without_video_suffix
from .grids import HEADER_ROWS, Grid, Row, cell_at, is_flag, is_numeric, is_picture
from .headings import MAX_COLUMNS, TIME_ROLES, Heading, is_header, letters_of, read_heading, roles_in, unit_in
from .phase_column import choose_phase_column, named_column
from .source import LabelFile
from .track import NoTableError

_DATE = re.compile(r"\d{1,4}([-./])\d\d?\1\d{2,4}")


@dataclass(frozen=True)
class Layout:
    rows: list[Row]
    """Those below the header."""
    columns: dict[str, int]
    """By role: phase; one of start, time, frame and picture; perhaps end or duration, video, rater, fps and parts."""
    unit: str | None = None
    """Of the times, where a heading states it."""
    headings: Sequence[str] = ()
    is_exact: bool = False
    """Whether a program wrote it, so that no row is a total or a remark."""

    @cached_property
    def time_role(self) -> str:
        return next(role for role in TIME_ROLES if role in self.columns)


def header_position(grid: Grid) -> int | None:
    return next((position for position, (_, cells) in enumerate(grid.rows[:HEADER_ROWS]) if is_header(cells)), None)


def known_layout(source: LabelFile, grid: Grid, names: Mapping[str, str]) -> Layout | None:
    """For a data set's table in seconds, if a row has all these headings, given by role and as `letters_of` them."""
    for position, (line, cells) in enumerate(grid.rows[:HEADER_ROWS]):
        headings = [letters_of(cell) for cell in cells[:MAX_COLUMNS]]
        if set(headings).issuperset(names.values()):
            columns, rows = {role: headings.index(name) for role, name in names.items()}, grid.rows[position + 1 :]
            _refuse_wider_rows(source, rows, len(cells))
            if source.options.column is not None:
                columns["phase"] = choose_phase_column(source, line, cells, rows, ())
            return Layout(rows[bool(rows) and _is_row_of_units(rows[0][1]) :], columns, "s", cells)
    return None


def find_layout(source: LabelFile, grid: Grid) -> Layout:
    position = header_position(grid)
    if position is None:  # The phases may be under a heading that we do not know.
        head = enumerate(grid.rows[:HEADER_ROWS])
        timed = (p for p, (_, cells) in head if len(cells) > 1 and roles_in(cells) & {"start", "time", "frame"})
        position = next((p for p in timed if not any(map(is_numeric, grid.rows[p][1]))), None)
    if position is None:
        return _without_header(source, grid)

    (line, headings), rows = grid.rows[position], grid.rows[position + 1 :]
    refuse_wide_header(source, line, headings)
    headings = headings[:MAX_COLUMNS]
    read = [read_heading(cell) for cell in headings]
    if rows and _is_row_of_units(rows[0][1]):
        units, rows = rows[0][1], rows[1:]
        read = [h and h._replace(unit=h.unit or unit_in(cell_at(units, index))) for index, h in enumerate(read)]
    columns, unit = _time_columns(source, headings, read)
    rows = _without_footer(source, rows, columns)
    _refuse_wider_rows(source, rows, len(headings))
    for index in _with_role(read, "picture") if rows else ():  # A column headed `file` may name recordings.
        if without_video_suffix(cell := cell_at(rows[0][1], index)) != cell:
            columns["video"] = index
    for role in ("video", "fps", "part", "start_part", "end_part"):
        if found := _with_role(read, role):
            columns[role] = found[0]
    if (raters := _with_role(read, "rater")) and (phases := _with_role(read, "phase")):
        # Beside the phases, such a column may also hold a second opinion.
        people, opinions = ([cell_at(cells, index) for _, cells in rows[:1000]] for index in (raters[0], phases[0]))
        repeats_phases = 2 * sum(map(str.__eq__, people, opinions)) > len(people)
        if not repeats_phases and source.vocabulary.share_of_phases(people) < 0.5:
            columns["rater"] = raters[0]
    columns["phase"] = choose_phase_column(source, line, headings, rows, columns.values())
    return Layout(rows, columns, unit, headings)


def refuse_wide_header(source: LabelFile, line: int, headings: Sequence[str]) -> None:
    if any(cell.strip() for cell in headings[MAX_COLUMNS:]):
        raise source.error(f"has more than {MAX_COLUMNS} columns, the limit for a sheet", line)


def _with_role(read: Sequence[Heading | None], *roles: str) -> list[int]:
    """The columns with the first of the roles, then those with the second."""
    return [index for role in roles for index, heading in enumerate(read) if heading and heading.role == role]


def _time_columns(
    source: LabelFile, headings: Sequence[str], read: Sequence[Heading | None]
) -> tuple[dict[str, int], str | None]:
    units = [heading and heading.unit for heading in read]
    starts, ends = _with_role(read, "start"), _with_role(read, "end")
    if not starts:  # As in `frame, endFrame`.
        ends = [index for index in ends if letters_of(headings[index]).startswith(("end", "stop"))]
        starts = _with_role(read, "time", "frame") if ends else []
    if not starts:
        index = _with_role(read, *TIME_ROLES)[0]
        return {next(role for role in TIME_ROLES if index in _with_role(read, role)): index}, units[index]

    role = "end" if ends else "duration"
    pairs = [(start, end) for start in starts[:10] for end in _with_role(read, role)[:10]]
    if not pairs:
        return {"start": starts[0]}, units[starts[0]]
    pairs = [pair for pair in pairs if _agree(units[pair[0]], units[pair[1]])]
    if not pairs and role == "duration":
        return {"start": starts[0]}, units[starts[0]]
    if not pairs:
        raise source.error("its start and end columns are headed with different units")
    # Where a sheet gives both, times need no rate and frames do.
    start, end = min(pairs, key=lambda pair: (units[pair[0]] != units[pair[1]], units[pair[0]] == "frames"))
    return {"start": start, role: end}, units[start] or units[end]


def _agree(one: str | None, other: str | None) -> bool:
    return one == other or None in (one, other) or {one, other} <= {"s", "clock", "min:sec"}


def _is_row_of_units(cells: Sequence[str]) -> bool:
    return not any(map(is_numeric, cells)) and all(unit_in(c) or letters_of(c) in ("", "text", "name") for c in cells)


def _without_header(source: LabelFile, grid: Grid) -> Layout:
    for position, (line, cells) in enumerate(grid.rows[:HEADER_ROWS]):
        filled = [cell.strip() for cell in cells if cell.strip()]
        is_title = len(filled) == 1 and not (is_numeric(filled[0]) or source.vocabulary.is_phase(filled[0]))
        if is_title:
            continue
        columns = _columns_by_content(source, line, cells[: len(filled)])
        rows = _without_footer(source, grid.rows[position:], columns)
        _refuse_wider_rows(source, rows, len(filled))
        if "picture" in columns:
            return Layout(rows, columns, "frames")
        counts_frames = "time" in columns and all(row[0].strip().isdigit() for _, row in rows)
        return Layout(rows, columns, "frames" if counts_frames and source.options.unit is None else None)
    raise source.error("holds no table of phases", kind=NoTableError)


def _columns_by_content(source: LabelFile, line: int, cells: Sequence[str]) -> dict[str, int]:
    """Each role's column, from the first row of a table that has no header."""
    column, flag = source.options.column, source.options.flag("column")
    if column is not None and not column.isdecimal():
        raise source.error(f"has no header, so {flag} cannot name a column in it", kind=NoTableError)
    numeric = list(map(is_numeric, cells))
    starts_with_span = numeric[:2] == [True, True]
    width = len(cells)
    while width > (3 if starts_with_span else 2) and is_flag(cells[width - 1]):
        source.notes.append(f"column {width}, of flags such as {cells[width - 1].strip()!r}, is passed over")
        width -= 1

    is_wide_and_named = width > 3 and column is not None
    if starts_with_span and (width == 3 or is_wide_and_named):
        columns = {"start": 0, "end": 1, "phase": 2}
    elif numeric[:width] == [False, True, True] and not is_picture(cells[0]):
        columns = {"phase": 0, "start": 1, "end": 2}
    elif is_picture(cells[0]) and (width == 2 or column is not None):
        columns = {"picture": 0, "phase": 1}
    elif width == 2 and numeric[0]:
        columns = {"time": 0, "phase": 1}
    else:
        remedy = "head them 'frame' and 'phase', 'time' and 'phase', or 'start', 'end' and 'phase'"
        if width > 2 and (starts_with_span or is_picture(cells[0])):
            remedy += f", or give the number of the phase's with {flag}"
        shown = [cell.strip() for cell in cells[:6]]
        raise source.error(f"cannot tell what the columns {shown} hold; {remedy}", line, NoTableError)
    if column is not None:
        times = {index for role, index in columns.items() if role != "phase"}
        columns["phase"] = named_column(source, line, [""] * len(cells))
        if columns["phase"] in times:
            raise source.error(f"{flag} {column}: that column holds times", line)
    return columns


def _without_footer(source: LabelFile, rows: list[Row], columns: Mapping[str, int]) -> list[Row]:
    """Without the remarks below the last timed row, such as who labelled it and when."""
    if "picture" in columns:
        return rows
    start = next(columns[role] for role in TIME_ROLES if role in columns)

    def is_timed(cells: Sequence[str]) -> bool:
        cell = cell_at(cells, start)
        return (cell[:1].isdigit() or is_numeric(cell)) and not _DATE.fullmatch(cell)

    def is_remark(cells: Sequence[str]) -> bool:
        has_end = "end" in columns and is_numeric(cell_at(cells, columns["end"]))
        names_phase = any(source.vocabulary.is_phase(cell.strip()) for cell in cells[:MAX_COLUMNS])
        return bool(cell_at(cells, start)) and not (has_end or names_phase)

    below = next((count for count in range(len(rows), 0, -1) if is_timed(rows[count - 1][1])), len(rows))
    kept = [row for row in rows[below:] if not is_remark(row[1])]
    if len(kept) < len(rows) - below:
        source.notes.append("the remarks below the last row are passed over")
    return rows[:below] + kept


def _refuse_wider_rows(source: LabelFile, rows: Sequence[Row], width: int) -> None:
    for line, cells in rows:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise source.error(f"has more than {width} cells; quote any that hold the separator", line)
