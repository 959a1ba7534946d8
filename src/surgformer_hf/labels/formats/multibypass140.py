"""MultiBypass140's JSON: a video's phases and its steps, in milliseconds."""

import msgspec

from .source import LabelFile
from .track import Track

MARKS = (r'"phases"\s*:\s*\[', r'"label_name"\s*:')

# They are listed with the phases, but lie on top of them.
_EVENTS = ("out_of_body", "severe_index")


class _Segment(msgspec.Struct):
    start: float
    end: float
    label_name: str


class _Video(msgspec.Struct):
    phases: list[_Segment]
    steps: list[_Segment] = []


def read(source: LabelFile) -> list[Track]:
    video = source.json(_Video)
    tracks = []
    for tier, segments in {"phases": video.phases, "steps": video.steps}.items():
        spans = [(s.start / 1000, s.end / 1000, s.label_name) for s in segments if s.label_name not in _EVENTS]
        track = Track.of(source.path, spans, tier=(tier,))
        note = f"{' and '.join(_EVENTS)} are left out, as they overlie the {tier}"
        tracks.append(track.noting(note) if len(spans) < len(segments) else track)
    return tracks
