"""A team's columns, as groups to compare or as an axis of dates or numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..cases.operations import natural_order
from ..errors import InputError, setting_name

NO_GROUP = "(none)"

_MOST_GROUPS = 30
_MOST_GROUPS_OF_A_SCALE = 12  # A grade or a year makes groups. An age or a day does not.
_NUMBER = r"[+-]?(\d*|[1-9]\d{{0,2}}(\{thousands}\d{{3}})+)(\{decimal}\d+)?(?i:e[+-]?\d{{1,2}})?"
_TIME_OF_DAY = re.compile(r"[T\s,]+(\d{1,2}):(\d\d)(:\d\d(\.\d+)?)?\s*(?P<half>[ap]m)?\s*(Z|[+-]\d\d:?\d\d)?$", re.I)
_UNAMBIGUOUS_DATES = (
    *("%Y/%m/%d", "%Y/%m", "%m/%Y"),
    *(f"{order}/{year}" for order in ("%d/%b", "%d/%B", "%b/%d", "%B/%d", "%b", "%B") for year in ("%Y", "%y")),
)
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y")
_EXCEL_EPOCH, _EXCEL_DAYS = datetime(1899, 12, 30), (30_000, 60_000)  # From 1982 to 2064.


class Axis(NamedTuple):
    heading: str
    places: Mapping[str, float | datetime]
    """By the name of each case that has a value."""


def split_into_groups(names: Sequence[str], heading: str, values: Mapping[str, str]) -> dict[str, list[str]]:
    """The cases by their value, in its natural order. Those without one come last.

    >>> split_into_groups(["a", "b", "c", "d"], "year", {"a": "10", "b": "2", "c": "2.0"})
    {'2': ['b', 'c'], '10': ['a'], '(none)': ['d']}
    """
    given = list(dict.fromkeys(values[name] for name in names if name in values))
    scale = None
    with suppress(InputError):  # Values that could be read in two ways still tell groups apart.
        scale = _on_a_scale(given, heading)
    keys: Mapping[str, Any] = scale or {text: natural_order(Path(_plain(text).rstrip("."))) for text in given}
    group_of: dict[str, str] = {}
    for _, alike in groupby(sorted(given, key=keys.__getitem__), keys.__getitem__):
        spellings = list(alike)
        group_of |= dict.fromkeys(spellings, spellings[0])
    if (count := len(set(group_of.values()))) > (_MOST_GROUPS_OF_A_SCALE if scale else _MOST_GROUPS):
        over = f"draw the durations against it with {setting_name('over')}, or " if scale else ""
        raise InputError(f"{heading} has {count} values, too many for groups; {over}add a column that has fewer")
    members = defaultdict(list)
    for name in names:
        members[group_of.get(values.get(name, ""), NO_GROUP)].append(name)
    return {group: members[group] for group in (*group_of.values(), NO_GROUP) if group in members}


def read_axis(heading: str, values: Mapping[str, str]) -> Axis:
    """Dates as spreadsheets write them, or numbers. A value with no digit, such as `n/a`, is missing.

    >>> axis = read_axis("date", {"a": "03/04/2025", "b": "13/04/25", "c": "n/a"})
    >>> {name: f"{day:%d %B}" for name, day in axis.places.items()}
    {'a': '03 April', 'b': '13 April'}
    """
    given = {name: text for name, text in values.items() if any(map(str.isdigit, text)) and text != "#DIV/0!"}
    texts = list(dict.fromkeys(given.values()))
    if not (scale := _on_a_scale(texts, heading)):
        raise InputError(f"{heading} {_why_no_scale(texts)}; write each as a number, or each as a date like 2025-03-12")
    return Axis(heading, {name: scale[text] for name, text in given.items()})


def _on_a_scale(texts: Collection[str], heading: str) -> Mapping[str, Any] | None:
    """Each text's date or number, if all are of one kind. The whole column says which convention they follow."""
    dates = [partial(_date, order=order, may_be_a_number=_is_of_dates(heading)) for order in (_DAY_FIRST, _MONTH_FIRST)]
    numbers = [partial(_number, decimal=".", thousands=","), partial(_number, decimal=",", thousands=".")]
    kinds: list[tuple[Sequence[Callable[[str], Any]], str]] = [
        (dates, "whether the day or the month comes first; write them like 2025-03-12"),
        (numbers, "whether that mark is for decimals or for thousands; write them without marks for thousands"),
    ]
    for conventions, doubt in kinds:
        readings = ({text: read(_plain(text)) for text in texts} for read in conventions)
        if fitting := [reading for reading in readings if None not in reading.values()]:
            if unclear := next((text for text in texts if fitting[0][text] != fitting[-1][text]), None):
                raise InputError(f"{heading} has values such as {unclear}, and none shows {doubt}")
            return fitting[0]
    return None


def _why_no_scale(texts: Sequence[str]) -> str:
    if not texts:
        return "has no dates and no numbers"
    for text, plain in zip(texts, map(_plain, texts), strict=True):
        readings = _number(plain, ".", ","), _number(plain, ",", "."), _date(plain, _DAY_FIRST + _MONTH_FIRST, False)
        if readings == (None, None, None):
            return f"has {text!r}, which is no date and no number"
    return "mixes kinds of value"


def _plain(text: str) -> str:
    """With ordinary digits, letters, spaces and minus signs."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _number(text: str, decimal: str, thousands: str) -> float | None:
    text = re.sub(r"(?<=\d)[ '](?=\d{3}\b)", thousands, text)
    with suppress(ValueError):
        if re.fullmatch(_NUMBER.format(decimal=decimal, thousands=thousands), text):
            return float(text.replace(thousands, "").replace(decimal, "."))
    return None


def _is_of_dates(heading: str) -> bool:
    return "dat" in heading.casefold()  # Date, Datum, data.


@lru_cache(maxsize=4096)
def _date(text: str, order: tuple[str, ...], may_be_a_number: bool) -> datetime | None:
    if re.fullmatch(r"[+-]?\d*[.,]?\d+", text):
        return _date_in_number(text) if may_be_a_number else None
    since_midnight = timedelta()
    if clock := _TIME_OF_DAY.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock["half"].lower() == "pm") if clock["half"] else int(clock[1])
        text, since_midnight = text[: clock.start()], timedelta(hours=hour, minutes=int(clock[2]))
    without_weekday = re.sub(r"^[a-z]+day\W+", "", text, flags=re.IGNORECASE)
    plain = "/".join(re.findall(r"\d+|[A-Za-z]+", without_weekday))
    for form in (*order, *_UNAMBIGUOUS_DATES):
        with suppress(ValueError):
            return datetime.strptime(plain, form) + since_midnight
    return None


def _date_in_number(text: str) -> datetime | None:
    """20250312, or Excel's count of days, which a date becomes when its cell loses its format."""
    with suppress(ValueError):
        if len(text) == len("20250312") and text.isdigit():
            return datetime.strptime(text, "%Y%m%d")
        if _EXCEL_DAYS[0] <= (days := float(text.replace(",", "."))) <= _EXCEL_DAYS[1]:
            return _EXCEL_EPOCH + timedelta(days)
    return None
