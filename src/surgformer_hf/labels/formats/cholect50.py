"""CholecT50's JSON. Each frame lists its triplets, and each triplet's vector ends with the id of the frame's phase."""

import msgspec

from .source import LabelFile
from .track import Track, Unit

MARKS = (r'"annotations"\s*:\s*\{', r'"phase"\s*:\s*\{')


class _Categories(msgspec.Struct):
    phase: dict[int, str]


class _Video(msgspec.Struct):
    categories: _Categories
    annotations: dict[int, list[list[float]]]
    fps: float = 1.0


def read(source: LabelFile) -> list[Track]:
    video = source.json(_Video)
    names: dict[float, str] = {-1: "", **video.categories.phase}  # type: ignore[dict-item]
    labels = []
    for frame, triplets in video.annotations.items():
        ids = {vector[-1] for vector in triplets if vector} - {-1} or {-1}
        if len(ids) > 1 or not ids <= names.keys():
            raise source.error(f"frame {frame} has the phase ids {sorted(ids)}, and needs one that the file names")
        labels.append(names[ids.pop()].strip())
    # Its challenge's videos have only scattered frames, so each stands for itself alone.
    spans = [
        (frame, frame + 1, label) for frame, label in zip(map(float, map(str, video.annotations)), labels, strict=True)
    ]
    return [Track.of(source.path, spans, Unit.FRAMES, fps=video.fps, first_frame=0)]
