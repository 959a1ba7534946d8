"""A page in one file on which someone can look through a case's timeline, with no server."""

import base64
import heapq
import os
import re
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np

from ...cases.joined_video import JoinedVideo
from ...cases.key_frames import nearest_key_frames
from ...timeline import Run, Timeline, runs_of
from .media import STATIC_FOLDER, as_jpeg, describe_parts
from .page_data import describe_phases, describe_prediction

_THUMBNAIL_SIZE = (192, 144)
# A model that wavers can give a segment a second, and a picture for each would make a page of 100 MB.
_MAX_THUMBNAILS = 300
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def review_page(
    stem: Path, case: JoinedVideo, timeline: Timeline, truth: Timeline | None, model_name: str, thumbnails: bool
) -> str:
    """The page for the outputs at `stem`. It links to the recording, which it does not hold, by a relative path."""
    files = [part.path for part in case.parts]
    parts = zip(describe_parts(files, case), files, strict=True)
    data = {
        "name": stem.name,
        "seconds": len(timeline),
        "phases": describe_phases(timeline.phase_names),
        "parts": [part | {"address": _link(path, stem.parent)} for part, path in parts],
        "prediction": describe_prediction(timeline, model_name),
        "reference": None if truth is None else runs_of(truth.phase_ids),
        "thumbnails": _thumbnails(case, runs_of(timeline.phase_ids)) if thumbnails else {},
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style = "\n".join((STATIC_FOLDER / name).read_text(encoding="utf-8") for name in ("base.css", "case.css"))
    return environment.get_template("review.html.jinja").render(
        data=data, style=style, script=_inline("page.js", set())
    )


def _inline(module: str, seen: set[str]) -> str:
    """A module after those that it imports, as one script: a page opened from disk may not load modules."""
    if module in seen:
        return ""
    seen.add(module)
    source = (STATIC_FOLDER / module).read_text(encoding="utf-8")
    return "".join(_inline(name, seen) for name in _IMPORT.findall(source)) + _IMPORT.sub("", source)


def _link(video: Path, folder: Path) -> str:
    if video.resolve().drive != folder.resolve().drive:
        return video.resolve().as_uri()
    return quote(os.fsencode(Path(os.path.relpath(video.resolve(), folder.resolve())).as_posix()))


def _thumbnails(case: JoinedVideo, runs: list[Run]) -> dict[int, str]:
    """Frames from the middle half of the longest segments, by the segments' starts."""
    pictured = sorted(heapq.nlargest(_MAX_THUMBNAILS, runs, key=lambda run: run[1] - run[0]))
    starts, ends, _ = np.array(pictured).T
    middles, leeway = (starts + ends - 1) // 2, (ends - starts - 1) // 4
    frames = case.frames_at(nearest_key_frames(case, middles, middles - leeway, middles + leeway))
    return {
        start: f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(frame, _THUMBNAIL_SIZE, 75)).decode()}"
        for (start, _, _), frame in zip(pictured, frames, strict=True)
    }
