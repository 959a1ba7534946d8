"""`cases.csv`: a row for each case, with a team's own columns, such as the surgeon, the grade or the date."""

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .. import progress
from ..errors import InputError, explain_writing, listed
from ..labels.formats.grids import Row, cell_at, text_grid
from ..labels.formats.own import as_table, as_text
from ..labels.formats.source import read_text
from ..labels.names import fold, name_key
from ..storage.files import write_text
from .case import Cases

FILE_NAME = "cases.csv"
_CASE_HEADINGS = ("case", "casename", "caseid", "video", "videoname", "recording", "file", "filename", "name")


@dataclass(frozen=True)
class CaseTable:
    """
    Attributes:
        columns: The team's own headings, without the one of the cases' names.
        rows: By the names of the cases, each column's text. A case may have no row.
        problems: By the name of a case, why its row cannot be used.
        strays: The rows that match no case, each as its name and its line.
    """

    columns: tuple[str, ...] = ()
    rows: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: dict[str, InputError] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)

    def column(self, heading: str) -> dict[str, str]:
        """By case, the values that are not empty. Those that differ only in letter case are spelt as the first is."""
        if (found := next((each for each in self.columns if name_key(each) == name_key(heading)), None)) is None:
            raise InputError(f"{FILE_NAME} has no column {heading!r}; it has {listed(self.columns, 20) or 'none'}")
        spellings: dict[str, str] = {}
        return {
            name: spellings.setdefault(fold(row[found]), row[found]) for name, row in self.rows.items() if row[found]
        }


def read_case_table(path: Path, cases: Cases, needed: Container[str] | None = None) -> CaseTable:
    """Read the table. A faulty row of a `needed` case, or of any, is an error, and one that matches no case a note."""
    table = read_rows(path, cases)
    if errors := [error for name, error in table.problems.items() if needed is None or name in needed]:
        raise errors[0]
    if table.strays:
        progress.note(f"{path}: these rows match no case: {listed(table.strays)}")
    return table


def read_rows(path: Path, cases: Cases) -> CaseTable:
    """Read the table, where a faulty row costs only its own case. It is empty if there is no such file."""
    if not path.exists() or not (rows := text_grid(path, read_text(path)).rows):
        return CaseTable()

    case_of = _lookup(cases)
    position, name_column = _find_header(rows, case_of, path)
    (line, header), body = rows[position], rows[position + 1 :]
    columns = {index: cell.strip() for index, cell in enumerate(header) if cell.strip() and index != name_column}
    if len({name_key(heading) for heading in columns.values()}) < len(columns):
        raise InputError("has two columns with one heading; rename one", f"{path}, line {line}")

    table = CaseTable(tuple(columns.values()))
    for line, cells in body:
        cell, place = cell_at(cells, name_column), f"{path}, line {line}"
        values = {heading: cell_at(cells, index) for index, heading in columns.items()}
        if (name := case_of(cell)) is None:
            if unclear := _unclear(cell, cases, place):
                table.problems.update(unclear)
            else:
                table.strays.append(f"{cell or 'no name'} (line {line})")
        elif any(extra.strip() for extra in cells[len(header) :]):
            cause = "has more cells than headings; quote a cell that holds a separator"
            table.problems.setdefault(name, InputError(cause, place))
        elif table.rows.setdefault(name, values) != values:
            cause = f"is a second row for {name}, and differs from the first; keep one of them"
            table.problems.setdefault(name, InputError(cause, place))
    for name in table.problems:
        table.rows.pop(name, None)
    return table


def write_cell(path: Path, cases: Cases, name: str, heading: str, text: str) -> None:
    """Set one case's value, adding the file, the column or the row if need be. All other cells stay as they are."""
    read_rows(path, cases)  # A table that cannot be read is left alone.
    content, case_of = read_text(path) if path.exists() else "", _lookup(cases)
    numbered = text_grid(path, content).rows or [(1, ["case"])]
    position, name_column = _find_header(numbered, case_of, path)
    header_line = content.split("\n")[numbered[position][0] - 1]
    separator = next((mark for mark in "\t;|" if mark in header_line), ",")
    rows = [list(cells) for _, cells in numbered]
    header = rows[position]
    if name_key(heading) not in map(name_key, header):
        header += [""] * (max(map(len, rows[position:])) - len(header)) + [heading]
    column = list(map(name_key, header)).index(name_key(heading))
    if not (matching := [row for row in rows[position + 1 :] if case_of(cell_at(row, name_column)) == name]):
        rows.append([""] * name_column + [as_text(name)])
        matching = rows[-1:]
    for row in matching:
        row += [""] * (len(header) - len(row))
        row[column] = as_text(text)
    table = as_table(rows[0], rows[1:], separator)
    with explain_writing(path.parent):
        write_text(path.resolve(), table if table.isascii() else f"\ufeff{table}")  # Excel needs the mark.


def _lookup(cases: Cases) -> Callable[[str], str | None]:
    """For a cell, the name of the one case that it means, if there is one."""

    @cache
    def case_of(cell: str) -> str | None:
        with suppress(InputError):
            return _case_named(cell, cases)
        return None

    return case_of


def _case_named(cell: str, cases: Cases) -> str | None:
    """A row is for the case that has its name today or, if no single one has, for the one whose labels have."""
    if not (spelling := _spelling(cell)):
        return None
    with suppress(InputError):
        if case := cases.match_today(spelling):
            return case.name
    return case.name if (case := cases.match(spelling)) else None


def _unclear(cell: str, cases: Cases, place: str) -> dict[str, InputError]:
    """If the name could mean several cases, that is the problem of each."""
    try:
        _case_named(cell, cases)
    except InputError as error:
        meant = [case.name for case in cases if Cases([case]).match(_spelling(cell))]
        return dict.fromkeys(meant, InputError(error.cause, place))
    return {}


def _spelling(cell: str) -> str:
    return cell.removeprefix("'").replace("\\", "/")


def _find_header(rows: list[Row], case_of: Callable[[str], str | None], path: Path) -> tuple[int, int]:
    """Its place among the rows, below any title, and the column of the cases' names."""
    width = max(len(cells) for _, cells in rows)
    counts = [sum(case_of(cell_at(cells, index)) is not None for _, cells in rows) for index in range(width)]
    for position, (_, cells) in enumerate(rows):
        headings = [name_key(cell) for cell in cells]
        if named := [headings.index(heading) for heading in _CASE_HEADINGS if heading in headings]:
            # A column called `name` may hold the surgeon's.
            best = max(named, key=counts.__getitem__)
            if counts[best] or not any(counts):
                return position, best
    # Under another heading, only the first column is taken for names: a grade of 2 would match `video02`.
    first = next((position for position, (_, cells) in enumerate(rows) if case_of(cell_at(cells, 0))), 0)
    if first == 0:
        raise InputError("needs a row of headings, with `case` above the cases' names", path)
    return first - 1, 0
