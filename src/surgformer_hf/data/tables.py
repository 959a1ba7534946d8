"""The cells of a text or xlsx table, and which column means what."""

import csv
import datetime
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

TABLE_SUFFIXES = frozenset({".txt", ".csv", ".tsv", ".xlsx"})
MAX_BYTES = 200 << 20

_SEPARATORS = "\t;|,"
_NUMBER_OR_CLOCK = re.compile(r"[-+]?\d[\d.,:]*(e[-+]?\d+)?", re.IGNORECASE)
_PHASE_WORDS = "(?:surgical|predicted|true)?(?:phase|label|step|class|behaviou?r|prediction|pred)(?:name|id|label)?"
# A heading, in lower case with only its letters, is a role, perhaps with a unit. Earlier patterns win a role.
_ROLES = [
    ("phase", _PHASE_WORDS),
    ("start", "(?:phase)?(?:start|begin|from|onset)(?:time)?"),
    ("end", "(?:phase)?(?:end|stop|to|until|offset)(?:time)?"),
    ("time", "time|timestamp|timecode|t|(?=s$|sec|ms$|milli|min)"),
    ("frame", "frames?(?:no|nr|num|number|id|idx|index)?"),
    ("picture", "path|image|file|filename"),
    ("video", "(?:video|case|observation)(?:id|name)?"),
    ("kind", "behaviou?rtype"),
]
_UNITS = {"s|secs?|seconds?|h*m+ss": 1.0, "ms|milliseconds?": 0.001, "mins?|minutes?": 60.0, "frames?": None}

Row = tuple[int, Sequence[str]]


class Column(NamedTuple):
    cells: list[str]
    seconds_per_unit: float | None
    """None where the cells count frames."""


@dataclass(frozen=True)
class Table:
    path: Path
    line_numbers: list[int]
    columns: dict[str, Column]
    """By role: phase; start and end, or time, frame or picture; perhaps video and kind."""

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.line_numbers[row]}: {cause}")

    def select(self, rows: Sequence[int]) -> "Table":
        columns = {role: Column([cells[row] for row in rows], unit) for role, (cells, unit) in self.columns.items()}
        return Table(self.path, [self.line_numbers[row] for row in rows], columns)


def read_table(path: Path) -> Table:
    """Read an annotation table, passing over empty rows and a title above it."""
    rows = read_rows(path)
    roles, width, rows = _find_columns(path, rows)
    for number, cells in rows:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise ValueError(f"{path}, line {number}: has more than {width} cells; quote any that hold the separator")
    columns = {
        role: Column([cells[index].strip() if index < len(cells) else "" for _, cells in rows], unit)
        for role, (index, unit) in roles.items()
    }
    table = Table(path, [number for number, _ in rows], columns)
    # A row with nothing but a remark, in a column that we do not read, is empty too.
    filled = [row for row, cells in enumerate(zip(*(c.cells for c in columns.values()), strict=True)) if any(cells)]
    if not filled:
        raise ValueError(f"{path}: has a header but no rows")
    return table if len(filled) == len(rows) else table.select(filled)


def read_rows(path: Path) -> list[Row]:
    """The rows that are not empty, each with its line number."""
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path}: is larger than {MAX_BYTES >> 20} MB, the limit for an annotation file")
    rows = _xlsx_rows(path) if path.suffix.lower() == ".xlsx" else _text_rows(path)
    return [(number, cells) for number, cells in enumerate(rows, start=1) if "".join(cells).strip()]


def _text_rows(path: Path) -> list[list[str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: is not UTF-8 text; save it as UTF-8 or as xlsx") from error
    filled = [line for line in lines if line.strip()]
    sample = filled[:: len(filled) // 50 + 1]

    def split(some: list[str], separator: str) -> list[list[str]]:
        return list(csv.reader(some, delimiter=separator, skipinitialspace=True))

    try:
        # A header settles the separator. Without one the comma comes last, since it is also a decimal mark.
        by_header = [mark for mark in _SEPARATORS if any(map(_header_roles, split(filled[:50], mark)))]
        by_count = [mark for mark in _SEPARATORS if 2 * sum(mark in line.strip() for line in sample) > len(sample)]
        if by_header or by_count:
            return split(lines, (by_header or by_count)[0])
    except csv.Error as error:
        raise ValueError(f"{path}: is not a table ({error})") from error
    return [_split_at_spaces(line) for line in lines]


def _split_at_spaces(line: str) -> list[str]:
    """In a row with a number in it, neighbouring words are one name: `12 42 Calot triangle` has three cells."""
    words = line.split()
    is_number = [bool(_NUMBER_OR_CLOCK.fullmatch(word)) for word in words]
    if not any(is_number):
        return words
    cells: list[str] = []
    for index, word in enumerate(words):
        if index and not is_number[index] and not is_number[index - 1]:
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _xlsx_rows(path: Path) -> list[list[str]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path}: is not an xlsx workbook") from error
    sheets = [[[_xlsx_text(path, cell) for cell in row] for row in sheet.iter_rows()] for sheet in book.worksheets]
    with_header = [rows for rows in sheets if any(_header_roles(cells) for cells in rows[:50])]
    if len(with_header) > 1:
        raise ValueError(f"{path}: {len(with_header)} sheets hold annotations; save each as a file of its own")
    return (with_header or sheets)[0]


def _xlsx_text(path: Path, cell: Any) -> str:
    value = cell.value
    if not isinstance(value, datetime.time | datetime.timedelta):
        return "" if value is None else str(value)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if value and "s" not in cell.number_format.lower():
        raise ValueError(
            f"{path}, cell {cell.coordinate}: the spreadsheet took this time for hours and minutes; type it as h:mm:ss"
        )
    minutes, seconds = divmod(value.total_seconds(), 60)
    return f"{minutes:.0f}:{seconds:06.3f}"


Roles = dict[str, tuple[int, float | None]]


def _find_columns(path: Path, rows: list[Row]) -> tuple[Roles, int, list[Row]]:
    """Each role's column and unit, the table's width and its rows of data."""
    for position, (number, cells) in enumerate(rows[:50]):
        if roles := _header_roles(cells):
            _refuse_rival_phase_columns(path, number, cells)
            return roles, len(cells), rows[position + 1 :]

    for position, (number, cells) in enumerate(rows[:50]):
        filled = [cell.strip() for cell in cells if cell.strip()]
        numeric = [bool(_NUMBER_OR_CLOCK.fullmatch(cell.strip())) for cell in cells[: len(filled)]]
        if numeric[:2] == [True, True] and len(filled) == 3:
            return {"start": (0, 1.0), "end": (1, 1.0), "phase": (2, None)}, 3, rows[position:]
        if numeric[0] and len(filled) == 2:
            counts_frames = all(row[0].strip().isdigit() for _, row in rows[position:])
            when: Roles = {"frame": (0, None)} if counts_frames else {"time": (0, 1.0)}
            return {**when, "phase": (1, None)}, 2, rows[position:]
        if len(filled) > 1 or numeric[0]:
            raise ValueError(
                f"{path}, line {number}: cannot tell what the columns {filled[:6]} hold; "
                "head them 'frame' and 'phase', 'time' and 'phase', or 'start', 'end' and 'phase'"
            )
    raise ValueError(f"{path}: holds no table of phases")


def _header_roles(cells: Sequence[str]) -> Roles | None:
    roles: Roles = {}
    for index, heading in enumerate(cells):
        if found := _role_of(heading):
            roles.setdefault(found[0], (index, found[1]))
        # In our own predictions the other columns are named after phases, which may be called "Start" or "End".
        if list(cells[:2]) == ["time", "phase"] and index == 1:
            break
    return roles if "phase" in roles and roles.keys() & {"start", "time", "frame", "picture"} else None


def _role_of(heading: str) -> tuple[str, float | None] | None:
    letters = re.sub(r"[\W_]", "", heading).casefold()
    for role, words in _ROLES:
        if letters and re.fullmatch(words, letters):
            return role, 1.0 if role in ("start", "end", "time") else None
        if role in ("start", "end", "time"):
            for unit, seconds in _UNITS.items():
                if re.fullmatch(f"(?:{words})(?:in)?(?:{unit})|(?:{unit})(?:{words})", letters):
                    return role, seconds
    return None


def _refuse_rival_phase_columns(path: Path, number: int, cells: Sequence[str]) -> None:
    """`phase` beside `phase_id` says one thing twice; `label` beside `prediction` leaves a choice."""
    headings = [cell for cell in cells if (found := _role_of(cell)) and found[0] == "phase"]
    stems = {re.sub(r"[\W_]|id$|name$", "", heading.casefold()) for heading in headings}
    if len(stems) > 1 and list(cells[:2]) != ["time", "phase"]:
        raise ValueError(f"{path}, line {number}: any of {headings} could hold the phase; rename all but one")
