"""When two spellings name the same phase or the same video."""

import re
import unicodedata
from pathlib import PurePath

from ..storage.files import VIDEO_SUFFIXES

_LABEL_WORDS = re.compile(r"(?<=.)([\s_.-](phases?|labels?|pred|predictions?|annotations?)){1,8}$")
_BEFORE_A_NUMBER = re.compile(r"^(video|vid|label|annotations?|case|hei[_-]?chole)[\s_-]*(?=\d)")


def name_key(name: str) -> str:
    """The form in which names are compared. A leading apostrophe is a spreadsheet's mark for text."""
    return re.sub(r"[\s_-]+", "", fold(name).removeprefix("'"))


def video_key(name: str) -> str:
    """The form in which videos are paired: `video01-phase`, `label_01`, `Video 1` and `01.mp4` are all `1`."""
    *folders, stem = PurePath(fold(without_video_suffix(name))).parts or ("",)
    stem = _BEFORE_A_NUMBER.sub("", _LABEL_WORDS.sub("", stem))
    stem = re.sub(r"\d{1,100}", lambda digits: str(int(digits[0])), stem)
    return "/".join([*folders, re.sub(r"[\s_-]+", "_", stem)])


def without_video_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in VIDEO_SUFFIXES else name


def media_name(location: str) -> str:
    """The video's name in a path or an address from any system."""
    return without_video_suffix(re.split(r"[/\\]", location)[-1].strip())


def fold(text: str) -> str:
    """macOS stores an accent apart from its letter, and East Asian keyboards type wide letters."""
    return unicodedata.normalize("NFKC", text).casefold()
