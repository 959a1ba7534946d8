"""PitVis's tables: a row a second, with steps numbered from 1, and -1 where there is none."""

from . import sheet
from .grids import Grid
from .layout import known_layout
from .source import LabelFile
from .track import Track


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    layout = known_layout(source, grid, {"video": "intvideo", "time": "inttime", "phase": "intstep"})
    if layout is None:
        return None
    return [track.by_its_alias() for track in sheet.read_layout(source, grid, layout, first_id=1)]
