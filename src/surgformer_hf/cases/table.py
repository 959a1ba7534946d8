"""`cases.csv`: a row for each case, with a team's own columns, such as the surgeon, the grade or the date."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .. import progress
from ..errors import InputError, listed
from ..labels.formats.grids import Row, cell_at, text_grid
from ..labels.formats.source import read_text
from ..labels.names import fold, name_key
from .case import Cases

FILE_NAME = "cases.csv"
_CASE_HEADINGS = ("case", "casename", "caseid", "video", "videoname", "recording", "file", "filename", "name")


@dataclass(frozen=True)
class CaseTable:
    """
    Attributes:
        columns: The team's own headings, without the one of the cases' names.
        rows: By the names of the cases, each column's text. A case may have no row.
    """

    columns: tuple[str, ...] = ()
    rows: dict[str, dict[str, str]] = field(default_factory=dict)

    def column(self, heading: str) -> dict[str, str]:
        """By case, the values that are not empty. Those that differ only in letter case are spelt as the first is."""
        if (found := next((own for own in self.columns if name_key(own) == name_key(heading)), None)) is None:
            raise InputError(f"{FILE_NAME} has no column {heading!r}; it has {listed(self.columns, 20) or 'none'}")
        spellings: dict[str, str] = {}
        return {
            name: spellings.setdefault(fold(row[found]), row[found]) for name, row in self.rows.items() if row[found]
        }


def read_case_table(path: Path, cases: Cases) -> CaseTable:
    """An empty table if there is no such file. Rows that match no case are named in a note."""
    if not path.exists() or not (rows := text_grid(path, read_text(path)).rows):
        return CaseTable()

    def case_of(cell: str) -> str | None:
        try:
            case = cases.match(cell.removeprefix("'").replace("\\", "/")) if cell else None
        except InputError as error:
            raise InputError(error.cause, path) from None
        return case.name if case else None

    position, name_column = _find_header(rows, case_of, path)
    (line, header), body = rows[position], rows[position + 1 :]
    columns = {index: cell.strip() for index, cell in enumerate(header) if cell.strip() and index != name_column}
    if len({name_key(heading) for heading in columns.values()}) < len(columns):
        raise InputError("has two columns with one heading", f"{path}, line {line}")

    table, strays = CaseTable(tuple(columns.values())), []
    for line, cells in body:
        values = {heading: cell_at(cells, index) for index, heading in columns.items()}
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                "has more cells than headings; quote a cell that holds a separator", f"{path}, line {line}"
            )
        if (name := case_of(cell_at(cells, name_column))) is None:
            strays.append(f"{cell_at(cells, name_column) or 'no name'} (line {line})")
        elif table.rows.setdefault(name, values) != values:
            raise InputError(f"is a second row for {name}, and differs from the first", f"{path}, line {line}")
    if strays:
        progress.note(f"{path}: these rows match no case: {listed(strays)}")
    return table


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
