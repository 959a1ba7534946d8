"""Tables as text, for the terminal and in Markdown."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from ..storage.files import printable


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str
    bold: Container[tuple[int, int]] = ()
    """The row and the column of each cell that stands out."""
    rule_above: int | None = None
    """The row from which on the figures are of another kind."""


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, heading in enumerate(map(inert, table.header)):
            has_figures = index > 0 and any(row[index].lstrip("+-<")[:1].isdigit() for row in table.rows)
            grid.add_column(heading, justify="right" if has_figures else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(inert, row))
        console.print(inert(table.title), style="bold")
        console.print(grid)
        console.print(inert(table.note), style="dim", end="\n\n")


def inert(text: str) -> str:
    """With control characters spelt out: a terminal would obey them, and two different names could look the same."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def markdown(tables: Iterable[Table]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    def prose(text: str) -> str:
        return re.sub(r"(?<=[a-z])\\_(?=[a-z])", "_", markdown_text(text))  # Within a word it marks nothing.

    def of_table(table: Table) -> str:
        rows = (
            line(f"**{text}**" if (row, column) in table.bold else text for column, text in enumerate(texts))
            for row, texts in enumerate(map(markdown_text, cells) for cells in table.rows)
        )
        head = f"{line(map(markdown_text, table.header))}|:--{'|--:' * (len(table.header) - 1)}|\n"
        return f"### {prose(table.title)}\n\n{head}{''.join(rows)}\n{prose(table.note)}\n"

    return "\n".join(map(of_table, tables))


def markdown_text(text: str) -> str:
    r"""On one line, with nothing left that would be read as markup or made into a link.

    >>> print(markdown_text("[a](b) *c*"))
    \[a\](b) \*c\*
    """
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(text))


def one_line(text: str) -> str:
    return inert(printable(text)).replace("\n", " ")
