"""Tables as text, for the terminal, Markdown and LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, heading in enumerate(map(_inert, table.header)):
            has_figures = index > 0 and any(row[index][:1].isdigit() for row in table.rows)
            grid.add_column(heading, justify="right" if has_figures else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(_inert, row))
        console.print(_inert(table.title), style="bold")
        console.print(grid)
        console.print(_inert(table.note), style="dim", end="\n\n")


def _inert(text: str) -> str:
    """With control characters spelt out: a terminal would obey them, and two different names could look the same."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def markdown(tables: Iterable[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in cells) + " |\n"

    return "\n".join(
        f"### {table.title}\n\n{line(table.header)}|:--{'|--:' * (len(table.header) - 1)}|\n"
        f"{''.join(map(line, table.rows))}\n{table.note}\n"
        for table in tables
    )


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def latex(tables: Iterable[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + " \\\\\n"

    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(
        f"\\begin{{table}}\n\\centering\n\\caption{{{f'{table.title}. {table.note}'.translate(_LATEX)}}}\n"
        f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\n\\toprule\n{line(table.header)}\\midrule\n"
        f"{''.join(map(line, table.rows))}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
        for table in tables
    )
