"""Writing Cholec80's table, which has a row for every frame. It is read as a plain sheet."""

from ...timeline import Timeline
from .own import as_table, as_text, runs_of, tick_at


def write(timeline: Timeline, fps: float) -> str:
    rows = (
        (frame, as_text(phase or "unlabelled"))
        for first, after, phase in runs_of(timeline)
        for frame in range(tick_at(first / timeline.fps, fps), tick_at(after / timeline.fps, fps))
    )
    return as_table(("Frame", "Phase"), rows, separator="\t")
