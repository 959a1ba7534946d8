"""Cataract-101's tables: where each phase of each video starts, and beside it the videos' lengths and rates."""

from pathlib import Path

from ...errors import InputError
from . import sheet
from .grids import Grid, text_grid
from .headings import letters_of, roles_in
from .source import LabelFile, read_text
from .track import Track


def read(source: LabelFile, grid: Grid) -> list[Track] | None:
    if not {"video", "frame", "phase"} <= roles_in(grid.rows[0][1]):
        return None
    if not (lengths := _video_lengths(source.path.with_name("videos.csv"))):
        return None
    tracks = []
    for track in sheet.read(source, grid):
        video = track.by_its_alias().video or ""
        with source.reading(video):
            if video not in lengths:
                raise track.error(f"video {video} is not in videos.csv", 0)
            frames, fps = lengths[video]
            if track.starts.max() >= frames:
                raise track.error(f"does not fit the {frames:g} frames that videos.csv gives the video", -1)
            tracks.append(
                track.with_(video=video, fps=fps, length=frames, first_frame=0, first_id=1, lists_changes=True)
            )
    return tracks


def _video_lengths(path: Path) -> dict[str, tuple[float, float]]:
    """Frame count and rate by video, if `path` is a table like Cataract-101's."""
    rows = [[cell.strip() for cell in c] for _, c in text_grid(path, read_text(path)).rows] if path.is_file() else []
    if not rows or list(map(letters_of, rows[0][:3])) != ["videoid", "frames", "fps"]:
        return {}
    try:
        return {video: (float(frames), float(fps.replace(",", "."))) for video, frames, fps, *_ in rows[1:]}
    except ValueError as error:
        raise InputError(f"each row needs a video, a frame count and a rate ({error})", path) from error
