"""The files of the public data sets that are not plain sheets."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np

from ...errors import InputError
from . import sheet
from .grids import Grid, text_grid
from .headings import letters_of, roles_in
from .layout import known_layout
from .source import LabelFile, read_text
from .track import Track, Unit

_TABLES_IN_SECONDS: tuple[tuple[dict[str, str], dict[str, Any]], ...] = (
    # Cataract-1K gives frames too, but its videos differ in rate.
    ({"video": "caseid", "phase": "comment", "start": "sec", "end": "endsec"}, {"includes_ends": False}),
    # OphNet.
    (
        {"video": "videoid", "start": "start", "end": "end", "surgery": "surgeryid", "phase": "phaseid"},
        {"first_id": 0, "includes_ends": False},
    ),
    # PitVis, and the predictions that are submitted to its challenge.
    ({"video": "intvideo", "time": "inttime", "phase": "intstep"}, {"first_id": 1}),
    ({"time": "inttime", "phase": "intstep"}, {"first_id": 1}),
)
"""Each data set's headings by role, and the fields of `Track` that it settles."""


def read_table(source: LabelFile, grid: Grid) -> list[Track] | None:
    for headings, facts in _TABLES_IN_SECONDS:
        if layout := known_layout(source, grid, headings):
            tracks = [track.by_its_alias() for track in sheet.read_layout(source, grid, layout, **facts)]
            return list(map(_named_as_a_case, tracks)) if headings.get("video") == "caseid" else tracks
    return None


def _named_as_a_case(track: Track) -> Track:
    return track.with_(video=f"case_{track.video}") if (track.video or "").isdecimal() else track


def read_cataract101(source: LabelFile, grid: Grid) -> list[Track] | None:
    """One table says where each phase of each video starts, and `videos.csv` gives the videos' lengths and rates."""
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


CHOLECT50_MARKS = (r'"annotations"\s*:\s*\{', r'"phase"\s*:\s*\{')


class _CholecT50Categories(msgspec.Struct):
    phase: dict[int, str]


class _CholecT50Video(msgspec.Struct):
    categories: _CholecT50Categories
    annotations: dict[int, list[list[float]]]
    fps: float = 1.0


def read_cholect50(source: LabelFile) -> list[Track]:
    """Each frame lists its triplets, and each triplet's vector ends with the id of the frame's phase."""
    video = source.json(_CholecT50Video)
    names: dict[float, str] = {-1: "", **video.categories.phase}  # type: ignore[dict-item]
    labels = []
    for frame, triplets in video.annotations.items():
        ids = {vector[-1] for vector in triplets if vector} - {-1} or {-1}
        if len(ids) > 1 or not ids <= names.keys():
            raise source.error(f"frame {frame} has the phase ids {sorted(ids)}, and needs one that the file names")
        labels.append(names[ids.pop()].strip())
    # Its challenge's videos have only scattered frames, so each stands for itself alone.
    frames = map(float, map(str, video.annotations))  # Through text, a huge number is infinite and no overflow.
    spans = [(frame, frame + 1, label) for frame, label in zip(frames, labels, strict=True)]
    return [Track.of(source.path, spans, Unit.FRAMES, fps=video.fps, first_frame=0)]


MULTIBYPASS140_MARKS = (r'"phases"\s*:\s*\[', r'"label_name"\s*:')

_OVERLYING_EVENTS = ("out_of_body", "severe_index")


class _BypassSegment(msgspec.Struct):
    start: float
    end: float
    label_name: str


class _BypassVideo(msgspec.Struct):
    phases: list[_BypassSegment]
    steps: list[_BypassSegment] = []


def read_multibypass140(source: LabelFile) -> list[Track]:
    """A video's phases and its steps, in milliseconds."""
    video = source.json(_BypassVideo)
    tracks = []
    for tier, segments in {"phases": video.phases, "steps": video.steps}.items():
        kept = [segment for segment in segments if segment.label_name not in _OVERLYING_EVENTS]
        track = Track.of(source.path, [(s.start / 1000, s.end / 1000, s.label_name) for s in kept], tier=(tier,))
        note = f"{' and '.join(_OVERLYING_EVENTS)} are left out, as they overlie the {tier}"
        tracks.append(track.noting(note) if len(kept) < len(segments) else track)
    return tracks


COCO_MARKS = (r'"images"\s*:\s*\[', r'"(phase|step)s?_categories"\s*:')


class _CocoCategory(msgspec.Struct):
    id: int
    name: str


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str = ""
    video_name: str = ""
    frame_num: float | None = None


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[dict[str, Any]]


def read_coco(source: LabelFile) -> list[Track]:
    """GraSP's and MuST's COCO files. Phases and steps are tiers, and each box on a frame repeats them."""
    content = source.json(dict[str, Any])
    coco = source.convert(content, _Coco)
    frames = {image.id: _video_and_frame(source, image) for image in coco.images}
    tracks = []
    for task in (task for task in ("phases", "phase", "steps", "step") if f"{task}_categories" in content):
        names = {each.id: each.name for each in source.convert(content[f"{task}_categories"], list[_CocoCategory])}
        names.setdefault(-1, "")
        labels: dict[str, dict[float, str]] = defaultdict(dict)
        for mark in coco.annotations:
            fields = [mark.get("image_id"), mark.get(task, mark.get(task.removesuffix("s"), -1))]
            image, category = source.convert(fields, tuple[int | str, int])
            if image not in frames or category not in names:
                raise source.error(f"has an annotation whose image, {image}, or id in {task}, {category}, it lacks")
            video, frame = frames[image]
            label = labels[video][frame] = labels[video].get(frame) or names[category]
            if names[category] not in ("", label):
                raise source.error(f"gives frame {frame:g} of {video} both {label!r} and {names[category]!r}")
        for video, by_frame in labels.items():
            numbers = np.array(list(by_frame))
            track = Track(source.path, list(by_frame.values()), numbers, None, Unit.FRAMES, video=video, tier=(task,))
            tracks.append(track.with_(usual_fps=1.0) if np.ptp(numbers) == len(numbers) - 1 else track)
    return tracks


def _video_and_frame(source: LabelFile, image: _CocoImage) -> tuple[str, float]:
    path = PurePosixPath(image.file_name)
    numbers = re.findall(r"\d+", path.stem) if image.frame_num is None else [image.frame_num]
    if not (numbers and (video := image.video_name or path.parent.name)):
        raise source.error(f"does not say which frame of which video its image {image.id} is")
    return video, float(numbers[-1])
