"""Label Studio's JSON and JSON-MIN exports: `TimelineLabels` on a video, or `Labels` on its sound track."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, unquote

import msgspec

from ...timeline import Timeline
from ..names import file_name_in, name_key, without_video_suffix
from .own import tick_at
from .source import LabelFile
from .track import Medium, Span, Track, Unit

MARKS = (r'"timelinelabels"|"from_name"|"annotation_id"|"was_cancelled"',)

_CONTROL, _VIDEO = "videoLabels", "video"
_DEFAULT_FPS = 24
_UPLOADED = re.compile(r".*/upload/(?:\d+/)?[0-9a-f]{8}-")


class _Range(msgspec.Struct):
    start: float
    end: float


class _Value(msgspec.Struct):
    ranges: list[_Range] = []
    timelinelabels: list[str] = []
    start: float | None = None
    end: float | None = None
    labels: list[str] = []


class _Result(msgspec.Struct):
    from_name: str = ""
    type: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    completed_by: int | str | dict[str, Any] | None = None
    model_version: str | None = None
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    predictions: list[_Annotation | int] = []
    """An export may list only their ids."""


def read(source: LabelFile) -> list[Track]:
    content = source.json(list[dict[str, Any]] | dict[str, Any])  # type: ignore[arg-type]
    tasks = [_task(source, each) for each in (content if isinstance(content, list) else [content])]
    predicted = [[each for each in task.predictions if isinstance(each, _Annotation)] for task in tasks]
    is_labelled = any(task.annotations for task in tasks)
    takes_predictions = any(predicted) and (source.options.role == "prediction" or not is_labelled)

    tracks = []
    for task, predictions in zip(tasks, predicted, strict=True):
        done = predictions if takes_predictions else [each for each in task.annotations if not each.was_cancelled]
        done = [each for each in done if each.ground_truth] or done
        found = [track for n, each in enumerate(done, start=1) for track in _tracks(source, task, each, n)]
        location = _video(source, task.data)
        facts = {"video": file_name_in(location), "media": (Medium((location,)),), "is_prediction": takes_predictions}
        tracks += [track.with_(**facts) for track in found or [Track.of(source.path, [])]]
    return tracks


def _task(source: LabelFile, content: dict[str, Any]) -> _Task:
    if "data" in content:
        return source.convert(content, _Task)
    # JSON-MIN has an entry for each annotation, with the task's data and each control's values side by side.
    values = ((name, value) for name, each in content.items() if isinstance(each, list) for value in each)
    kinds = ("timelinelabels", "labels")
    result = [
        {"from_name": n, "type": k, "value": v} for n, v in values if isinstance(v, dict) for k in kinds if k in v
    ]
    annotation = {"result": result, "completed_by": content.get("annotator")}
    return source.convert({"data": content, "annotations": [annotation]}, _Task)


def _tracks(source: LabelFile, task: _Task, annotation: _Annotation, number: int) -> Iterator[Track]:
    spans: dict[tuple[str, Unit], list[Span]] = defaultdict(list)
    for result in annotation.result:
        if result.type.lower() in ("timelinelabels", "labels"):
            value = source.convert(result.value, _Value)
            for label in value.timelinelabels:
                spans[result.from_name, Unit.FRAMES] += [(each.start, each.end, label) for each in value.ranges]
            if value.start is not None and value.end is not None:
                spans[result.from_name, Unit.SECONDS] += [(value.start, value.end, label) for label in value.labels]

    person = annotation.completed_by
    person = person.get("email", person.get("id")) if isinstance(person, dict) else person
    author = annotation.model_version or (f"annotator {person}" if person is not None else f"annotation {number}")
    rate = next((value for key, value in task.data.items() if name_key(key) in ("fps", "framerate")), None)
    for (control, unit), of_control in spans.items():
        track = Track.of(source.path, of_control, unit, tier=(control, author), rater=author)
        if unit is Unit.FRAMES:  # They count from 1, at the rate in the project's settings, which no export holds.
            fps, length = source.convert([rate, task.data.get("frame_count")], list[float | None])
            track = track.with_(first_frame=1, includes_ends=True, fps=fps, tool_fps=_DEFAULT_FPS, length=length)
        yield track


def _video(source: LabelFile, data: Mapping[str, Any]) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    recordings = [text for text in map(_file_in, texts.values()) if without_video_suffix(text) != text]
    found = [_file_in(text) for key, text in texts.items() if key.lower() in (_VIDEO, "video_url")] + recordings
    if not found or not file_name_in(found[0]):
        raise source.error(f"has a task whose data names no video: {list(data)[:8]}")
    return found[0]


def _file_in(address: str) -> str:
    """Local files are served as `?d=PATH`, and uploaded ones get eight hex digits before their name."""
    path, _, query = address[:4000].partition("?")
    return parse_qs(query)["d"][0] if "d" in parse_qs(query) else _UPLOADED.sub("", unquote(path), count=1)


def task(timeline: Timeline, address: str, fps: float, is_prediction: bool) -> dict[str, Any]:
    """For a project with `<Video name="video" value="$video" frameRate="$fps"/>` and `TimelineLabels`."""
    result = [
        {
            "id": f"segment{number}",
            "from_name": _CONTROL,
            "to_name": _VIDEO,
            "type": "timelinelabels",
            "value": {
                "ranges": [{"start": tick_at(start, fps) + 1, "end": tick_at(end, fps)}],
                "timelinelabels": [phase],
            },
        }
        for number, (start, end, phase) in enumerate(timeline.segments, start=1)
    ]
    data = {_VIDEO: address, "fps": fps, "frame_count": tick_at(timeline.duration, fps)}
    if is_prediction:
        return {"data": data, "predictions": [{"model_version": "surgformer", "result": result}]}
    return {"data": data, "annotations": [{"result": result}]}


def write(tasks: list[dict[str, Any]]) -> str:
    return json.dumps(tasks, indent=1, ensure_ascii=False) + "\n"
