"""A label for one frame after another, as action segmentation code reads and writes them."""

import numpy as np

from .grids import Grid
from .headings import read_heading
from .source import LabelFile
from .track import Track, Unit

RESULTS_MARK = r"\A\s*### Frame level recognition: ###"

_EMPTY_LINE = "is empty, and would move all later labels; delete it, or write 'unlabelled' if it is a frame"


def read_results(source: LabelFile) -> list[Track]:
    """The predictions of MS-TCN and its successors: a title, and all labels on the next line."""
    labels = source.text.strip().partition("\n")[2].split()
    frames = np.arange(len(labels), dtype=np.float64)
    return [Track(source.path, labels, frames, None, Unit.FRAMES, first_frame=0, is_prediction=True)]


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    """A label on each line."""
    if any(cell.strip() for _, cells in grid.rows for cell in cells[1:]):
        return None
    rows, first = grid.rows, grid.rows[0][1][0].strip()
    if (heading := read_heading(first)) and heading.role == "phase" and not source.vocabulary.is_phase(first):
        rows = rows[1:]
    labels, lines = [cells[0].strip() for _, cells in rows], [line for line, _ in rows]
    if not any(map(str.__eq__, labels, labels[1:])):
        return None  # A list of the phases, or a remark.
    # Some programs leave every second line empty. Any other empty line may be a frame, or may not.
    steps = np.diff([line for line, _ in grid.rows])
    if grid.rows[0][0] > 1 and rows is grid.rows:
        raise source.error(_EMPTY_LINE, 1)
    if not ((steps == 1).all() or (steps == 2).all()):
        raise source.error(_EMPTY_LINE, grid.rows[int(np.argmax(steps > 1))][0] + 1)
    frames = np.arange(len(labels), dtype=np.float64)
    return [Track(source.path, labels, frames, None, Unit.FRAMES, lines, first_frame=0)]
