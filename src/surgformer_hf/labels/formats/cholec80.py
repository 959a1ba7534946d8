"""Writing Cholec80's table, which has a row for every frame. It is read as a plain sheet."""

from ...timeline import Timeline, runs_of
from .own import as_table, cells_by_id, tick_at


def write(timeline: Timeline, fps: float) -> str:
    names = cells_by_id(timeline, unlabelled="unlabelled")
    rows = (
        (frame, names[phase_id])
        for start, end, phase_id in runs_of(timeline.phase_ids)
        for frame in range(tick_at(start / timeline.fps, fps), tick_at(end / timeline.fps, fps))
    )
    return as_table(("Frame", "Phase"), rows, separator="\t")
