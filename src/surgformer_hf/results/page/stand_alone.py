"""A page in one file on which someone can look through a case's timeline, with no server."""

import base64
import heapq
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np
from numpy.typing import NDArray

from ... import progress
from ...cases.case import Case
from ...errors import setting_name
from ...outside import STEP_SECONDS, seconds_in
from ...stored_prediction import StoredPrediction
from ...timeline import Run, Timeline, runs_of
from .media import STATIC_FOLDER, as_jpeg, describe_media, first_bytes
from .page_data import describe_phases, describe_prediction

_THUMBNAIL_SIZE = (192, 144)
# A model that wavers can give a segment a second, and a picture for each would make a page of 100 MB.
_MAX_THUMBNAILS = 300
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def review_page(
    stem: Path, case: Case, timeline: Timeline, stored: StoredPrediction, truth: Timeline | None = None
) -> str:
    """The page for the outputs at `stem`. It links to the recording, which it does not hold, by a relative path.

    Without thumbnails, which may show faces, it reads no more of a recording that was scanned before than its header.
    """
    media = describe_media(case, len(timeline), case.starts())
    for part, path in zip(media["parts"], case.files, strict=True):
        part["address"] = quote(part["file"]) if case.is_pseudonymous else _link(path, stem.parent)
        part["firstBytes"] = first_bytes(path) if part.get("type") else []
    data = media | {
        "name": stem.name,
        "seconds": len(timeline),
        "phases": describe_phases(timeline.phase_names),
        "prediction": describe_prediction(timeline, stored),
        "outside": stored.outside,
        "reference": None if truth is None else runs_of(truth.phase_ids),
        "thumbnails": _thumbnails(case, runs_of(timeline.phase_ids), stored) if stored.settings.thumbnails else {},
    }
    return _template().render(data=data)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style = "\n".join((STATIC_FOLDER / name).read_text(encoding="utf-8") for name in ("base.css", "case.css"))
    return environment.get_template("review.html.jinja", globals={"style": style, "script": _inline("page.js", set())})


def _inline(module: str, seen: set[str]) -> str:
    """A module after those that it imports, as one script: a page opened from disk may not load modules."""
    if module in seen:
        return ""
    seen.add(module)
    source = (STATIC_FOLDER / module).read_text(encoding="utf-8")
    return "".join(_inline(name, seen) for name in _IMPORT.findall(source)) + _IMPORT.sub("", source)


def _link(video: Path, folder: Path) -> str:
    """As the user named it: a link's target may bear a patient's name. On another drive, only its name is given."""
    try:
        relative = os.path.relpath(video, folder)
    except ValueError:
        relative = video.name
    return quote(os.fsencode(Path(relative).as_posix()))


def _thumbnails(case: Case, runs: list[Run], stored: StoredPrediction) -> dict[int, str]:
    """A frame from the middle of each of the longest segments, by the segments' starts."""
    is_allowed = _may_be_shown(stored)
    if not is_allowed.any():
        remedy = f"{setting_name('keep_outside')} shows them anyway"
        progress.note(
            f"{case.name}: has no thumbnails, as it is not known where the scope is inside the body; {remedy}"
        )
    second_of = {}
    for start, end, _ in sorted(heapq.nlargest(_MAX_THUMBNAILS, runs, key=lambda run: run.end - run.start)):
        if len(allowed := start + np.flatnonzero(is_allowed[start:end])):
            second_of[start] = allowed[np.abs(allowed - (start + end - 1) // 2).argmin()]
    return {
        start: f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(frame, _THUMBNAIL_SIZE, 75)).decode()}"
        for start, frame in zip(second_of, case.open().frames_at(list(second_of.values())), strict=True)
    }


def _may_be_shown(stored: StoredPrediction) -> NDArray[np.bool_]:
    """For each second, whether its picture may. Between the steps there could be a glimpse that nothing has seen."""
    if stored.settings.keep_outside:
        return np.ones(stored.seconds, dtype=bool)
    if stored.outside is None or stored.unfamiliar:
        return np.zeros(stored.seconds, dtype=bool)
    return (np.arange(stored.seconds) % STEP_SECONDS == 0) & ~seconds_in(stored.outside, stored.seconds)
