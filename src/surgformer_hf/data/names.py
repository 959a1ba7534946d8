"""When two spellings name the same phase or the same video."""

import re
import unicodedata
from pathlib import PurePath


def name_key(name: str) -> str:
    """The form in which names are compared. A leading apostrophe is a spreadsheet's mark for text."""
    return re.sub(r"[\s_-]+", "", _fold(name).removeprefix("'"))


def video_key(name: str) -> str:
    """The form in which videos are paired: `video01-phase`, `label_01`, `Video 1` and `01` are all `1`."""
    *folders, stem = PurePath(_fold(name)).parts or ("",)
    stem = re.sub(r"(?<=.)([\s_.-](phases?|labels?|pred|predictions?|annotations?))+$", "", stem)
    stem = re.sub(r"^(video|label|case)[\s_-]*(?=\d)", "", stem)
    stem = re.sub(r"\d+", lambda digits: str(int(digits[0])), stem)
    return "/".join([*folders, re.sub(r"[\s_-]+", "_", stem)])


def _fold(text: str) -> str:
    """macOS stores an accent apart from its letter, and East Asian keyboards type wide letters."""
    return unicodedata.normalize("NFKC", text).casefold()
