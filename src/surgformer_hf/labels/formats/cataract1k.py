"""Cataract-1K's tables: segments in both frames and seconds, with the phase as a comment."""

from . import sheet
from .grids import Grid
from .layout import known_layout
from .source import LabelFile
from .track import Track

# Its videos differ in rate, which the seconds make up for.
_HEADINGS = {"video": "caseid", "phase": "comment", "start": "sec", "end": "endsec"}


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    if (layout := known_layout(source, grid, _HEADINGS)) is None:
        return None
    tracks = [track.by_its_alias() for track in sheet.read_layout(source, grid, layout, includes_ends=False)]
    return [track.with_(video=f"case_{track.video}") if (track.video or "").isdecimal() else track for track in tracks]
