"""A label on each line, for one frame after another, as action segmentation code reads and writes them."""

import numpy as np

from .grids import Grid
from .headings import read_heading
from .source import Source
from .track import Track, Unit


def read(source: Source, grid: Grid) -> list[Track] | None:
    if any(cell.strip() for _, cells in grid.rows for cell in cells[1:]):
        return None
    rows, first = grid.rows, grid.rows[0][1][0].strip()
    if (heading := read_heading(first)) and heading.role == "phase" and not source.vocabulary.is_phase(first):
        rows = rows[1:]
    labels, lines = [cells[0].strip() for _, cells in rows], [line for line, _ in rows]
    if not any(map(str.__eq__, labels, labels[1:])):
        return None  # A list of the phases, or a remark.
    if lines[-1] - lines[0] >= len(lines):
        source.notes.append("empty lines are passed over; for a frame with no phase, write 'unlabelled'")
    frames = np.arange(len(labels), dtype=np.float64)
    return [Track(source.path, labels, frames, None, Unit.FRAMES, lines, first_frame=0)]
