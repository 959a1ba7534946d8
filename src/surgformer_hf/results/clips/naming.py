"""Which stretches of a case become clips, and what their files are called."""

import re
from pathlib import PurePosixPath

from ...labels.names import name_key
from ...storage.files import digest
from ...timeline import UNLABELLED, Segment, Timeline, runs_of

WHOLE_OPERATION = "whole operation"
"""It stands in the place of a phase."""
CODE = re.compile(r"case-[0-9a-f]{6}(?=_)")
"""A case's neutral name."""

_TIME = r"(\d+)h(\d\d)m(\d\d)s"
_PHASE_AND_TIMES = re.compile(rf"_([^_]+)_{_TIME}-{_TIME}(?:_predicted)?\.mp4$")
# With the times, a name must fit the 255 bytes that file systems allow.
_PHASE_BYTES, _CASE_BYTES = 60, 140


def stretches_of(timeline: Timeline, phase: str, shortest: float, margin: int) -> list[Segment]:
    """Those that last `shortest` or more, each widened by `margin`. Unlabelled time may show faces, and stops it.

    >>> import numpy as np
    >>> stretches_of(Timeline(np.array([0, 0, 0, 1, 1, 0, -1, 0]), ("Access", "Repair")), "Repair", 0, margin=2)
    [Segment(start=1.0, end=6.0, phase='Repair')]
    """
    labelled = [(start, end) for start, end, is_labelled in runs_of(timeline.phase_ids != UNLABELLED) if is_labelled]
    stretches = []
    for start, end, name in timeline.segments:
        if name_key(name) == name_key(phase) and end - start >= shortest:
            first, last = next((first, last) for first, last in labelled if first <= start < last)
            stretches.append(Segment(max(start - margin, float(first)), min(end + margin, float(last)), name))
    return stretches


def clip_name(stem: str, stretch: Segment, is_predicted: bool) -> str:
    """
    >>> clip_name("2024/case01", Segment(725, 850, "Clip/cut"), is_predicted=True)
    '2024/case01_Clip-cut_00h12m05s-00h14m10s_predicted.mp4'
    """
    path = PurePosixPath(stem)
    start, end = (f"{time // 3600:02.0f}h{time % 3600 // 60:02.0f}m{time % 60:02.0f}s" for time in stretch[:2])
    name = f"{_shortened(path.name, _CASE_BYTES)}_{phase_in_names(stretch.phase)}_{start}-{end}"
    return path.with_name(f"{name}_predicted.mp4" if is_predicted else f"{name}.mp4").as_posix()


def stretch_named(name: str) -> Segment:
    """The stretch that a clip's name gives, with the phase as names spell it.

    >>> stretch_named("2024/case01_Clip-cut_00h12m05s-00h14m10s_predicted.mp4")
    Segment(start=725, end=850, phase='Clip-cut')
    """
    found = _PHASE_AND_TIMES.search(name)
    assert found, f"{name} is no clip's name"
    phase, *numbers = found.groups()
    start, end = (3600 * int(hours) + 60 * int(minutes) + int(s) for hours, minutes, s in (numbers[:3], numbers[3:]))
    return Segment(start, end, phase)


def stem_of(name: str) -> str:
    """The case's part of a clip's name."""
    return _PHASE_AND_TIMES.sub("", name)


def phase_in_names(phase: str) -> str:
    return _shortened(re.sub(r"[\W_]+", "-", phase).strip("-") or "phase", _PHASE_BYTES)


def _shortened(text: str, most_bytes: int) -> str:
    if len(encoded := text.encode(errors="surrogateescape")) <= most_bytes:
        return text
    return f"{encoded[: most_bytes - 7].decode(errors='ignore')}-{digest(text)[:6]}"
