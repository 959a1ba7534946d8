"""A timeline as text: our CSV, WebVTT, ffmpeg's chapters, and the M2CAI challenge's table."""

import html
import math
import re
from dataclasses import replace

import numpy as np

from ..labels.formats.own import PREDICTION_MARK, as_table, as_text
from ..timeline import UNLABELLED, Timeline, runs_of

SUMMARY_NAME = "summary.csv"
PREDICTION_NOTE = f"These phases were {PREDICTION_MARK}."
OFFLINE_NOTE = "These phases were chosen with the help of later frames, so they are not online predictions."


def as_file(timeline: Timeline, suffix: str, challenge_fps: float) -> str:
    """The text of the result's file with that suffix, for any but the page."""
    if suffix == "-phase.txt":
        return challenge_table(timeline, challenge_fps)
    return {".csv": prediction_csv, ".vtt": webvtt, ".ffmetadata": ffmpeg_chapters}[suffix](timeline)


def prediction_csv(timeline: Timeline) -> str:
    if timeline.probabilities is None:
        raise ValueError("a table of predictions needs a timeline with probabilities")
    names, row = _cells_by_id(timeline, ","), "%d,%s" + ",%.6f" * len(timeline.phase_names) + "\n"
    rows = (
        row % (second, names[phase_id], *probabilities)
        for second, (phase_id, probabilities) in enumerate(
            zip(timeline.phase_ids.tolist(), timeline.probabilities.tolist(), strict=True)
        )
    )
    return as_table(["time", "phase", *map(as_text, timeline.phase_names)], []) + "".join(rows)


def as_stored(timeline: Timeline) -> Timeline:
    """With the CSV's six decimals, so that a page is the same whether it is made now or later from the CSV."""
    return replace(timeline, probabilities=np.asarray(timeline.probabilities, dtype=float).round(6).astype(np.float32))


def webvtt(timeline: Timeline) -> str:
    blocks = ["WEBVTT", *(f"NOTE {remark}" for remark in _remarks(timeline))]
    for start, end, phase in timeline.segments:
        blocks.append(f"{_cue_time(start)} --> {_cue_time(end)}\n{html.escape(' '.join(phase.split()), quote=False)}")
    return "\n\n".join(blocks) + "\n"


def ffmpeg_chapters(timeline: Timeline) -> str:
    lines = [";FFMETADATA1", *(f"; {remark}" for remark in _remarks(timeline))]
    for start, end, phase in timeline.segments:
        title = re.sub(r"[=;#\\\n]", r"\\\g<0>", phase)
        if title.endswith("\\"):  # FFmpeg would join the next line to this one, even after an escaped backslash.
            title += " "
        lines += [
            "[CHAPTER]",
            "TIMEBASE=1/1000",
            f"START={start * 1000:.0f}",
            f"END={end * 1000:.0f}",
            f"title={title}",
        ]
    return "\n".join(lines) + "\n"


def challenge_table(timeline: Timeline, fps: float) -> str:
    """A row for every frame at `fps`, which is 1 or more, as in Cholec80's own annotations."""
    names = _cells_by_id(timeline, "\t")
    frames = np.arange(math.floor(timeline.duration * fps + 1e-6))
    # The frame on screen at a whole second is the last to start by then, and it must carry that second's phase.
    phase_ids = timeline.phase_ids[np.ceil((frames + 1) / fps * timeline.fps - 1e-6).astype(int) - 1]
    stretches = (
        f"\t{names[phase_id]}\n".join([*map(str, range(start, end)), ""]) for start, end, phase_id in runs_of(phase_ids)
    )
    return "Frame\tPhase\n" + "".join(stretches)


def clock(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole:02}" if minutes >= 60 else f"{minutes}:{whole:02}"


def _remarks(timeline: Timeline) -> list[str]:
    return [PREDICTION_NOTE, OFFLINE_NOTE] if timeline.uses_later_frames else [PREDICTION_NOTE]


def _cells_by_id(timeline: Timeline, separator: str) -> dict[int, str]:
    """Quoted once, since the csv module would take ten times as long over the rows."""
    cells = (as_table([as_text(name)], [], separator).removesuffix("\n") for name in timeline.phase_names)
    return dict(enumerate(cells)) | {UNLABELLED: ""}


def _cue_time(seconds: float) -> str:
    return f"{seconds // 3600:02.0f}:{seconds % 3600 // 60:02.0f}:{seconds % 60:06.3f}"
