"""What a column's heading says that it holds."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..names import fold

MAX_COLUMNS = 1000
TIME_ROLES = ("start", "time", "frame", "picture")

# The patterns match a heading in lower case, with only its letters and digits.
_NUMBER = "(?:no|nr|num|number|id|idx|index)?"
_PHASE = "(?:surgical|operative|workflow)?(?:phase|label|step|class|behaviou?r)(?:name|id|label|idx|index)?"
_LIKE_PHASE = "phase|label|step|class|stage|task|gesture|surgeme|action|activity|motion|(?:motion)?primitive"
_TRUE = "true|truth|gt|groundtruth|actual"
_PREDICTED = "predicted|predictions?|preds?"
_SIDES = {
    "reference": (_TRUE, f"{_TRUE}|ref|reference|manual|annotated|target|expert"),
    "prediction": (_PREDICTED, f"{_PREDICTED}|model|output|estimated"),
}
_TIMED = {
    "start": "(?:phase|segment|tc)?(?:start|begin|from|onset|in)(?:time|timestamp|tc)?",
    "end": "(?:phase|segment|tc)?(?:end|stop|finish|to|until|offset|out)(?:time|timestamp|tc)?",
    "time": "time|timestamp|timecode|t|(?=s$|sec|ms$|milli|min)",
    "duration": "duration",
}
_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis(?:econds?)?",
    "min": "mins?|minutes?",
    "frames": f"frames?{_NUMBER}",
    "min:sec": "m+ss|mins?secs?|minutes?seconds?",
    "h:min": "h+mm|hmin",
    "clock": "h+m+s+(?:ms|f+)?|timecode",
}
_PART = f"(?:(?:video|file)?(?:part|clip|chunk)|(?:video|file)segment){_NUMBER}|file(?:no|nr|num|number|idx|index)"
_PART_OF_A_TIME = f"(?:{_PART}|(?:video|file){_NUMBER})"
_PLAIN = {
    "part": _PART,
    "start_part": f"(?:start|begin|from){_PART_OF_A_TIME}|(?:{_PART})(?:start|begin)",
    "end_part": f"(?:end|stop|to){_PART_OF_A_TIME}|(?:{_PART})(?:end|stop)",
    "frame": f"frames?{_NUMBER}",
    "picture": "path|image|file|filename|(?:image|img|frame)(?:path|file|name|filename)",
    "video": "(?:video|case|observation)(?:id|name|file|no|number)?|recording",
    "fps": "fps|framerate",
    "rater": "(?:rater|annotator|observer|labell?er|reviewer|coder)(?:id|name)?",
}


class Heading(NamedTuple):
    role: str
    unit: str | None = None
    side: str | None = None
    """For a phase, "reference" or "prediction" if the heading says whose it is."""


def letters_of(heading: str) -> str:
    return re.sub(r"[\W_]", "", fold(heading))


def unit_in(cell: str) -> str | None:
    letters = letters_of(cell)
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, letters)), None)


@lru_cache(maxsize=4096)
def read_heading(heading: str) -> Heading | None:
    if not 0 < len(letters := letters_of(heading)) <= 60:
        return None
    if re.fullmatch(_PHASE, letters):
        return Heading("phase")
    for side, (alone, beside_phase) in _SIDES.items():
        if re.fullmatch(f"y?(?:{alone})(?:name|id)?|(?:{beside_phase}){_PHASE}|{_PHASE}(?:{beside_phase})", letters):
            return Heading("phase", side=side)
    for role, words in _TIMED.items():
        if re.fullmatch(words, letters):
            return Heading(role)
        for unit, spellings in _UNITS.items():
            if re.fullmatch(f"(?:{words})(?:in)?(?:{spellings})|(?:{spellings})(?:{words})", letters):
                return Heading(role, unit)
    for role, words in _PLAIN.items():
        if re.fullmatch(words, letters):
            return Heading(role, "frames" if role in ("frame", "picture") else None)
    return None


def may_head_phases(heading: str) -> bool:
    """Whether it is one of the other words for a phase, which count only where no column is headed as one."""
    words = f"(?:{_TRUE}|{_PREDICTED})?(?:surgical|operative)?(?:{_LIKE_PHASE})(?:e?s|name|id|label)?"
    return bool(re.fullmatch(words, letters_of(heading)))


def roles_in(cells: Sequence[str]) -> set[str]:
    return {heading.role for cell in cells[:MAX_COLUMNS] if (heading := read_heading(cell))}


def is_header(cells: Sequence[str]) -> bool:
    """Whether the row heads a column of phases and one of times, or starts and ends."""
    roles = roles_in(cells)
    return ("phase" in roles and not roles.isdisjoint(TIME_ROLES)) or {"start", "end"} <= roles
