"""When two spellings name the same phase or the same video."""

import re
import unicodedata
from pathlib import PurePath

from ..storage.files import VIDEO_SUFFIXES

NO_LABEL = ("", "unlabelled", "unlabeled")
"""The keys of the names that stand for no phase, as -1 does."""

_LABEL_WORDS = re.compile(r"(?<=.)([\s_.-](phases?|labels?|pred|predictions?|annotations?)){1,8}$")
_BEFORE_A_NUMBER = re.compile(r"^(video|vid|label|annotations?|case|hei[_-]?chole)[\s_-]*(?=\d)")
_THE_END = re.compile(
    r"((un)?till?|to)?(the)?(end|stop|finish(ed)?)(of(the)?)?(video|recording|operation|surgery|procedure|case)?"
)
_ID = re.compile(r"(-?\d{1,9})(?:[.,]0+)?")


def name_key(name: str) -> str:
    """The form in which names are compared. A leading apostrophe is a spreadsheet's mark for text.

    >>> name_key("Calot_Triangle"), name_key("Step 1-1"), name_key("Step 11")
    ('calottriangle', 'step1-1', 'step11')
    """
    joined = re.sub(r"[\s_-]+", "-", fold(name).removeprefix("'"))
    return re.sub(r"(?<!\d)-|-(?!\d)", "", joined)


def is_the_end(text: str) -> bool:
    """Whether it says `End`, `end of video` or the like, in place of a phase or a time."""
    return bool(_THE_END.fullmatch(name_key(text)))


def number_in(label: str) -> int | None:
    return int(number[1]) if (number := _ID.fullmatch(label.replace("−", "-"))) else None


def video_key(name: str) -> str:
    """The form in which videos are paired: `video01-phase`, `label_01`, `Video 1` and `01.mp4` are all `1`."""
    *folders, stem = PurePath(fold(without_video_suffix(name))).parts or ("",)
    stem = _BEFORE_A_NUMBER.sub("", without_label_words(stem))
    stem = re.sub(r"\d{1,100}", lambda digits: str(int(digits[0])), stem)
    return "/".join([*folders, re.sub(r"[\s_-]+", "_", stem)])


def without_label_words(name: str) -> str:
    """`op1_labels` and `op1-phase` are for `op1`."""
    return _LABEL_WORDS.sub("", fold(name))


def without_video_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in VIDEO_SUFFIXES else name


def file_name_in(location: str) -> str:
    """The last part of a path or an address from any system."""
    return re.split(r"[/\\]", location)[-1].strip()


def fold(text: str) -> str:
    """macOS stores an accent apart from its letter, and East Asian keyboards type wide letters."""
    return unicodedata.normalize("NFKC", text).casefold()
