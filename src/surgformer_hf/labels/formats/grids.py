"""The cells of a text table."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import methodcaller
from pathlib import Path

from ...errors import InputError
from ...storage.files import PICTURE_SUFFIXES
from .headings import is_header

HEADER_ROWS = 100
"""How far down a header is looked for."""

_SEPARATORS = "\t;|,"
_NUMBER_OR_CLOCK = re.compile(r"[-+]?\d[\d.,:;]*(e[-+]?\d+)?", re.IGNORECASE)
_SPACED_SEGMENT = re.compile(r"\d[\d.:]* +\d[\d.:]* +[^\W\d]")
_TRUTHS = frozenset({"true", "false"})
_FLAGS = _TRUTHS | {"t", "f", "yes", "no", "y", "n", "success", "failure", "pass", "fail"}
"""Any but the truths could end a phase's name, so they are flags only where every row has one."""
_PICTURE_ENDINGS = tuple(PICTURE_SUFFIXES)

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Grid:
    rows: list[Row]
    """Those that are not empty, each with its line number."""
    name: str = ""
    hour_cells: dict[tuple[int, int], str] = field(default_factory=dict)
    """The cells, by line and column, that a spreadsheet shows as hours and minutes, with names such as B4."""


def is_numeric(cell: str) -> bool:
    return bool(_NUMBER_OR_CLOCK.fullmatch(cell.strip()))


def is_picture(cell: str) -> bool:
    return cell.strip().lower().endswith(_PICTURE_ENDINGS)


def is_flag(cell: str) -> bool:
    return cell.strip().lower() in _FLAGS


def cell_at(cells: Sequence[str], index: int) -> str:
    return cells[index].strip() if index < len(cells) else ""


def filled_rows(rows: Iterable[Row]) -> list[Row]:
    return [(line, cells) for line, cells in rows if "".join(cells).strip()]


def text_grid(path: Path, text: str) -> Grid:
    text = re.sub(r"(?m)^```.*", "", text) if "```" in text else text  # The fence of a table copied from a page.
    lines = text.split("\n")
    filled = [line for line in lines if line.strip()]
    head = [line[:10_000] for line in filled[:HEADER_ROWS]]
    sample = [line.strip() for line in filled[:: len(filled) // 50 + 1]]

    def mostly(holds: Callable[[str], object]) -> bool:
        return 2 * sum(bool(holds(line)) for line in sample) > len(sample)

    # A header settles the separator. Without one the comma comes last, since it is also a decimal mark, and in names.
    has_spaced_header = any(is_header(line.split()) for line in head[:1])
    is_spaced = mostly(_SPACED_SEGMENT.match) or (has_spaced_header and "," not in head[0] and mostly(_has_times))
    marks = [mark for mark in _SEPARATORS if any(is_header(line.split(mark)) for line in head if mark in line)]
    likely = "\t" if is_spaced else _SEPARATORS
    marks = marks or [mark for mark in likely if mostly(methodcaller("count", mark))]
    if marks:
        return Grid(filled_rows(_separated(path, text, marks[0])))
    if mostly(_has_times) or has_spaced_header:
        has_flags = all(is_flag(line.split()[-1]) for line in filled if _has_times(line))
        return Grid(filled_rows(enumerate((_split_at_spaces(line, has_flags) for line in lines), start=1)))
    return Grid([(number, [line.strip().strip('"')]) for number, line in enumerate(lines, start=1) if line.strip()])


def _separated(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(_swallows_rows(cell, separator) for cell in cells):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = "the quote that opens here is not closed in its cell, so it takes in the rows below"
        raise InputError(
            cause if reader.line_num > line else f"is not a table ({error})", f"{path}, line {line}"
        ) from None


def _swallows_rows(cell: str, separator: str) -> bool:
    """A remark may have several lines, but they do not look like rows of times."""
    return any(separator in line and any(map(is_numeric, line.split(separator))) for line in cell.split("\n")[1:])


def _has_times(line: str) -> bool:
    """`Phase 2` alone on a line is a name; `12 Phase 2` and `Closure 12 40` are rows."""
    words = line.split()
    return len(words) > 1 and (is_numeric(words[0]) or is_picture(words[0]) or all(map(is_numeric, words[-2:])))


def _split_at_spaces(line: str, has_flags: bool) -> list[str]:
    """In a row with a number in it, neighbouring words are one name: `12 42 Calot triangle` has three cells."""
    words = line.split()
    stands_alone = [is_numeric(word) or is_picture(word) for word in words]
    if not any(stands_alone):
        return words
    stands_alone[-1] |= has_flags
    for index in takewhile(lambda index: words[index].lower() in _TRUTHS, reversed(range(len(words)))):
        stands_alone[index] = True
    cells: list[list[str]] = []
    for index, word in enumerate(words):
        if index and not stands_alone[index] and not stands_alone[index - 1]:
            cells[-1].append(word)
        else:
            cells.append([word])
    return [" ".join(cell) for cell in cells]
