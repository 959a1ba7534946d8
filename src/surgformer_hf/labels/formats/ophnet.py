"""OphNet's tables: segments of all videos, in seconds, with phase ids from 0."""

from . import sheet
from .grids import Grid
from .layout import known_layout
from .source import LabelFile
from .track import Track

_HEADINGS = {"video": "videoid", "start": "start", "end": "end", "surgery": "surgeryid", "phase": "phaseid"}


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    if (layout := known_layout(source, grid, _HEADINGS)) is None:
        return None
    return [track.by_its_alias() for track in sheet.read_layout(source, grid, layout, first_id=0, includes_ends=False)]
