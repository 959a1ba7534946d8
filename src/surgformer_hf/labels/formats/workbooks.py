"""The cells of xlsx, xls and ods workbooks. Merged cells are filled downwards, and times are written as text."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from defusedxml.ElementTree import fromstring

from ...errors import InputError
from .grids import Grid, filled_rows
from .source import MAX_BYTES, read_bytes

MAX_CELLS = 5_000_000

_CELL_TAGS = (b"<c ", b"<c>", b"<x:c ", b"<x:c>", b"<table:table-cell")
_CELL_NAME = re.compile(rb' r="([A-Z]{1,3})\d')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODS_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
_ODS_DURATION = re.compile(r"PT(\d+)H(\d+)M([\d.]+)S")


class _Cell(NamedTuple):
    row: int
    column: int
    value: Any
    """A time is a `timedelta`."""
    number_format: str = ""
    height: int = 1
    """The rows that it fills."""


class _TooManyCellsError(Exception):
    pass


_Sheets = Iterator[tuple[str, Iterable[_Cell]]]


def workbook_grids(path: Path) -> list[Grid]:
    content = read_bytes(path)
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"unpacks to more than {MAX_BYTES >> 20} MB, the limit for a label file", path)
                if any(_count_cells(archive.read(name)) > MAX_CELLS for name in archive.namelist()):
                    raise _TooManyCellsError
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which we do not read.
            return [_grid(name, cells) for name, cells in READERS[path.suffix.lower()](content)]
    except _TooManyCellsError:
        raise InputError(f"has more than {MAX_CELLS:,} cells in a sheet, the limit for a workbook", path) from None
    except InputError:
        raise
    except Exception as error:  # The libraries raise many kinds for a damaged file.
        raise InputError(f"is not a readable {path.suffix[1:].lower()} workbook ({error!r:.200})", path) from error


def _count_cells(xml: bytes) -> int:
    """Counting takes a moment where parsing takes minutes, and the size that a sheet declares is often wrong.

    An xlsx row reaches to its last cell, though the empty ones before that are not stored.
    """
    from openpyxl.utils import column_index_from_string

    ends = (found.start() for found in re.finditer(rb"row>", xml))
    last_cells = (
        _CELL_NAME.match(xml, max(xml.rfind(b' r="', start, end), 0)) for start, end in pairwise(chain([0], ends))
    )
    widths = (column_index_from_string(found[1].decode()) for found in last_cells if found)
    return max(sum(widths), sum(map(xml.count, _CELL_TAGS)))


def _grid(name: str, cells: Iterable[_Cell]) -> Grid:
    rows: dict[int, list[str]] = {}
    hour_cells: dict[tuple[int, int], str] = {}
    size = 0
    for cell in cells:
        if size + cell.height > MAX_CELLS:
            raise _TooManyCellsError
        text, shows_hours = _as_text(cell)
        for line in range(cell.row + 1, cell.row + 1 + cell.height):
            row = rows.setdefault(line, [])
            missing = max(cell.column + 1 - len(row), 0)
            if (size := size + max(missing, 1)) > MAX_CELLS:
                raise _TooManyCellsError
            row += [""] * missing
            row[cell.column] = text
            if shows_hours:
                hour_cells[line, cell.column] = f"{_column_letters(cell.column)}{line}"
    return Grid(filled_rows(sorted(rows.items())), name, hour_cells)


def _as_text(cell: _Cell) -> tuple[str, bool]:
    """Also whether it is a time that shows no seconds: typing 1:40 for 100 seconds gives one."""
    value, shown = cell.value, cell.number_format.lower()
    if not isinstance(value, datetime.timedelta):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value), False
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    if "s" not in shown and not seconds:
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}", bool(minutes)
    if "h" not in shown:
        return f"{minutes:.0f}:{seconds:06.3f}", False
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}", False


def _column_letters(column: int) -> str:
    return (_column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _xlsx(content: bytes) -> _Sheets:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries
    from openpyxl.utils.datetime import to_excel

    def cells(sheet: Any, heights: dict[tuple[int, int], int]) -> Iterator[_Cell]:
        sheet.reset_dimensions()  # Some programs store wrong ones.
        for cell in _limited(chain.from_iterable(sheet.iter_rows())):
            value = cell.value
            # A time of 24 hours or more comes back as a date in 1900.
            if isinstance(value, datetime.time) or (isinstance(value, datetime.datetime) and value.year <= 1900):
                value = datetime.timedelta(days=to_excel(value))
            if value is not None:
                height = heights.get((cell.row, cell.column), 1)
                yield _Cell(cell.row - 1, cell.column - 1, value, cell.number_format, height)

    # Read-only sheets do not list their merged ranges, but the other kind makes an object of each cell in them.
    reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
    reader.read()
    parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    for sheet in reader.wb.worksheets:
        merged = re.findall(rb"mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)", reader.archive.read(parts[sheet.title]))
        bounds = (range_boundaries(cell_range.decode()) for cell_range in merged)
        yield sheet.title, cells(sheet, {(top, left): bottom - top + 1 for left, top, _, bottom in bounds})


def _limited(cells: Iterator[Any]) -> Iterator[Any]:
    yield from islice(cells, MAX_CELLS)
    if next(cells, None) is not None:
        raise _TooManyCellsError


def _xls(content: bytes) -> _Sheets:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())

    def cells(sheet: Any) -> Iterator[_Cell]:
        if sum(map(sheet.row_len, range(sheet.nrows))) > MAX_CELLS:
            raise _TooManyCellsError
        heights = {(top, left): below - top for top, below, left, _ in sheet.merged_cells}
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                value = xlrd.error_text_from_code[cell.value] if cell.ctype == xlrd.XL_CELL_ERROR else cell.value
                if cell.ctype == xlrd.XL_CELL_DATE:
                    is_time = value < 366
                    value = datetime.timedelta(value) if is_time else xlrd.xldate_as_datetime(value, book.datemode)
                if value != "":
                    shown = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
                    yield _Cell(row, column, value, shown, heights.get((row, column), 1))

    return ((sheet.name, cells(sheet)) for sheet in book.sheets())


def _ods(content: bytes) -> _Sheets:
    def count(element: Any, what: str) -> int:
        return max(int(element.get(f"{_ODS_TABLE}number-{what}", 1)), 1)

    def cells(table: Any) -> Iterator[_Cell]:
        row, filled = 0, 0
        for elements in table.iter(f"{_ODS_TABLE}table-row"):
            column, repeats = 0, count(elements, "rows-repeated")
            for cell in elements:
                width = count(cell, "columns-repeated")
                value, shown = _ods_value(cell)
                if value != "" and cell.tag == f"{_ODS_TABLE}table-cell":
                    height = max(repeats, count(cell, "rows-spanned"))
                    if (filled := filled + width * height) > MAX_CELLS:
                        raise _TooManyCellsError
                    yield from (_Cell(row, column + step, value, shown, height) for step in range(width))
                column += width
            row += repeats

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        tables = fromstring(archive.read("content.xml")).iter(f"{_ODS_TABLE}table")
    return ((table.get(f"{_ODS_TABLE}name", ""), cells(table)) for table in tables)


def _ods_value(cell: Any) -> tuple[Any, str]:
    text = "\n".join(" ".join(" ".join(part.itertext()).split()) for part in cell.findall(_ODS_PARAGRAPH))
    if duration := _ODS_DURATION.fullmatch(cell.get(f"{_ODS_OFFICE}time-value", "")):
        hours, minutes, seconds = map(float, duration.groups())
        # The text as shown tells the format: 01:40 for 1 h 40 min has no seconds, and for 100 s no hours.
        parts = re.findall(r"\d+", text)
        shown = "h:mm:ss" if text.count(":") != 1 else "mm:ss" if int(parts[1]) == int(seconds) else "h:mm"
        shown = "h:mm" if text.count(":") == 1 and hours and int(parts[0]) == hours else shown
        return datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds), shown
    if (number := cell.get(f"{_ODS_OFFICE}value")) is not None:
        return float(number), ""
    return cell.get(f"{_ODS_OFFICE}date-value", text), ""


READERS: dict[str, Callable[[bytes], _Sheets]] = {".xlsx": _xlsx, ".xls": _xls, ".ods": _ods}
