"""A timeline as text: our CSV and JSON, WebVTT, ffmpeg's chapters, and the M2CAI challenge's table."""

import html
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..labels.formats.own import PREDICTION_MARK, as_table, as_text
from ..storage.files import read_versioned_json, write_json, write_text
from ..stored_prediction import StoredPrediction
from ..timeline import UNLABELLED, Timeline, runs_of

FORMAT_VERSION = 1
SUMMARY_NAME = "summary.csv"
PREDICTION_NOTE = f"These phases were {PREDICTION_MARK}."
OFFLINE_NOTE = "These phases were chosen with the help of later frames, so they are not online predictions."

_FORMAT = "surgformer-prediction"
_RECORD_TYPES = {"model": dict, "duration": float | int, "phases": list, "durations": dict, "segments": list}


def write_prediction(stem: Path, timeline: Timeline, stored: StoredPrediction | None = None, **about: Any) -> None:
    """`STEM.csv` and `STEM.json`, into a draft."""
    write_text(stem.with_name(f"{stem.name}.csv"), prediction_csv(timeline))
    if stored is None:
        write_json(stem.with_name(f"{stem.name}.json"), prediction_record(timeline, **about))
    else:
        stored.write(stem.with_name(f"{stem.name}.json"))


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


def prediction_record(timeline: Timeline, **about: Any) -> dict[str, Any]:
    """What the JSON beside the CSV holds. It has no date, so the same work always gives the same bytes."""
    record = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        **about,
        "uses_later_frames": timeline.uses_later_frames,
        "duration": timeline.duration,
        "phases": list(timeline.phase_names),
        "durations": timeline.durations,
        "segments": [segment._asdict() for segment in timeline.segments],
    }
    if timeline.probabilities is not None:
        chosen = timeline.probabilities[np.arange(len(timeline)), timeline.phase_ids]
        record["confidence"] = round(float(np.mean(chosen * (timeline.phase_ids != UNLABELLED), dtype=float)), 4)
    if timeline.computed is not None:
        record["computed_seconds"] = np.flatnonzero(timeline.computed).tolist()
    return record


def read_record(path: Path) -> dict[str, Any] | None:
    """The JSON that `predict` wrote, or None if `path` is missing or some other program's."""
    is_ours = path.is_file() and f'"format": "{_FORMAT}"'.encode() in path.read_bytes()
    if not is_ours:
        return None
    record = read_versioned_json(path, FORMAT_VERSION)
    is_whole = all(isinstance(record.get(key), kind) for key, kind in _RECORD_TYPES.items())
    if not (is_whole and {"settings", "uses_later_frames"} <= record.keys()):
        raise InputError("lacks a part of what `surgformer predict` writes", path)
    return record


def timeline_of(record: Mapping[str, Any]) -> Timeline:
    """The timeline that a record was made from, but for its probabilities, which only the CSV holds."""
    names, seconds = tuple(record["phases"]), np.arange(int(record["duration"]))
    phase_ids = np.full(len(seconds), UNLABELLED)
    for segment in record["segments"]:
        phase_ids[int(segment["start"]) : int(segment["end"])] = names.index(segment["phase"])
    computed = np.isin(seconds, record["computed_seconds"]) if "computed_seconds" in record else None
    return Timeline(phase_ids, names, computed=computed, uses_later_frames=record["uses_later_frames"])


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
