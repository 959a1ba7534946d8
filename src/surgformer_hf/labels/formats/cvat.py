"""CVAT's XML, for images or for video. Phases are tags on frames, or tracks that are labelled with them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from ..names import file_name_in, name_key
from .source import LabelFile
from .track import Span, Track, Unit

MARK = r"<annotations[\s>]"


def read(source: LabelFile) -> list[Track]:
    root = source.xml()
    tasks = root.findall("meta/project/tasks/task") or root.findall("meta/task") or root.findall("meta/job")
    if len(tasks) < 2:
        task = tasks[0] if tasks else Element("task")
        names = (root.findtext("meta/source") or task.findtext("source"), task.findtext("name"))
        aliases = tuple(file_name_in(name) for name in names if name)
        return [track.with_(aliases=aliases) for track in _tracks(source, task, list(root))]

    if any(source.vocabulary.is_phase(_label(source, track)) for track in root.findall("track")):
        raise source.error("holds tracks of several tasks, whose frames CVAT numbers together; export each task")
    elements: dict[str | None, list[Element]] = defaultdict(list)
    for element in root:
        elements[element.get("task_id")].append(element)
    return [
        track.with_(video=file_name_in(task.findtext("source") or name), aliases=(file_name_in(name),))
        for task in tasks
        for name in [task.findtext("name") or ""]
        for track in _tracks(source, task, elements[task.findtext("id")])
    ]


def _tracks(source: LabelFile, task: Element, elements: list[Element]) -> list[Track]:
    step = _number(source, (task.findtext("frame_filter") or "").removeprefix("step=") or "1")
    length = None
    if stop := task.findtext("stop_frame"):
        length = _number(source, stop) + 1
    elif size := task.findtext("size"):
        length = _number(source, task.findtext("start_frame") or "0") + _number(source, size) * step

    marks = sorted(set(_marks(source, elements)))
    spans = [span for element in elements if element.tag == "track" for span in _spans(source, element, step)]
    # Tools, smoke and the like are labelled in the same way, on frames that have a phase too.
    with_phase = {frame for frame, label in marks if source.vocabulary.is_phase(label)}
    others = {label for frame, label in marks if frame in with_phase and not source.vocabulary.is_phase(label)}
    if others:
        source.notes.append(f"tags that share frames with phases are left out: {', '.join(sorted(others)[:6])}")
    marks = [(frame, label) for frame, label in marks if label not in others]

    frames = np.array([frame for frame, _ in marks], dtype=np.float64)
    tags = Track(source.path, [label for _, label in marks], frames, None, Unit.FRAMES, tier=("tags",))
    tracks = [tags, Track.of(source.path, spans, Unit.FRAMES, tier=("tracks",))]
    return [track.with_(first_frame=0, length=length) for track in tracks]


def _marks(source: LabelFile, elements: list[Element]) -> Iterator[tuple[float, str]]:
    """The frame and label of each tag, and of each shape that is labelled with a phase."""
    images = [element for element in elements if element.tag == "image"]
    # In a project's export the ids run on from task to task, but the names of a video's frames do not.
    named = [re.fullmatch(r"frame_(\d+)(?:\.\w+)?", image.get("name", ""), re.I) for image in images]
    frames = [_number(source, name[1] if name else image.get("id")) for image, name in zip(images, named, strict=True)]
    counts_from_one = any(frame == 1 and image.get("id") == "0" for image, frame in zip(images, frames, strict=True))
    for image, frame in zip(images, frames, strict=True):
        for mark in image:
            if source.vocabulary.is_phase(label := _label(source, mark)) or mark.tag == "tag":
                yield frame - counts_from_one, label
    for tag in (element for element in elements if element.tag == "tag"):
        yield _number(source, tag.get("frame")), _label(source, tag)


def _spans(source: LabelFile, track: Element, step: float) -> Iterator[Span]:
    """A shape holds until the track's next, unless it is marked as outside the picture."""
    shapes = sorted(((_number(source, s.get("frame")), s) for s in track.findall("*[@frame]")), key=lambda s: s[0])
    for (frame, shape), (until, _) in pairwise([*shapes, *((frame + step, shape) for frame, shape in shapes[-1:])]):
        label = _label(source, shape, track.get("label", ""))
        if shape.get("outside") != "1" and source.vocabulary.is_phase(label):
            yield frame, until, label


def _label(source: LabelFile, element: Element, default: str = "") -> str:
    """A label such as `phase` may leave the phase to an attribute."""
    label = element.get("label", default).strip()
    values = [(attribute.text or "").strip() for attribute in element.findall("attribute")]
    if source.vocabulary.is_phase(label) or not values:
        return label
    return next(filter(source.vocabulary.is_phase, values), values[0] if name_key(label) == "phase" else label)


def _number(source: LabelFile, text: str | None) -> float:
    if not re.fullmatch(r"\d{1,12}", (text or "").strip()):
        raise source.error(f"has {text and text[:80]!r} in place of a frame number")
    return float(text or 0)
