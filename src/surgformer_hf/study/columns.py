"""A team's columns, as groups to compare or as an axis of dates or numbers."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..cases.operations import natural_order
from ..errors import InputError, setting_name

NO_GROUP = "(none)"

_MOST_GROUPS = 30
_MOST_GROUPS_OF_A_SCALE = 12  # A grade or a year makes groups. An age or a day does not.
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)?|[.,]\d+|\d{1,3}(,\d{3})+(\.\d+)?)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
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
    with suppress(InputError):  # Dates that could be read in two ways still tell groups apart.
        scale = _on_a_scale(given, heading)
    if scale:
        first_spelling = {place: text for text, place in reversed(scale.items())}
        group_of = {text: first_spelling[scale[text]] for text in sorted(scale, key=scale.__getitem__)}
    else:
        group_of = {text: text for text in sorted(given, key=lambda text: natural_order(Path(text)))}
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
    given = {name: text for name, text in values.items() if any(map(str.isdigit, text))}
    texts = list(dict.fromkeys(given.values()))
    if not (scale := _on_a_scale(texts, heading)):
        raise InputError(f"{heading} {_why_no_scale(texts)}; write each as a number, or each as a date like 2025-03-12")
    return Axis(heading, {name: scale[text] for name, text in given.items()})


def _on_a_scale(texts: Collection[str], heading: str) -> Mapping[str, float] | Mapping[str, datetime] | None:
    """Each text's date or number, if all are of one kind. The whole column says whether days or months come first."""
    readings = [
        dates
        for order in (_DAY_FIRST, _MONTH_FIRST)
        if len(dates := {text: day for text in texts if (day := _date(text, order, _is_of_dates(heading)))})
        == len(texts)
    ]
    if not readings:
        return _numbers(texts)
    if unclear := next((text for text in texts if readings[0][text] != readings[-1][text]), None):
        raise InputError(
            f"{heading} has dates such as {unclear}, and none shows whether the day or the month comes first; "
            "write them like 2025-03-12"
        )
    return readings[0]


def _why_no_scale(texts: Sequence[str]) -> str:
    if not texts:
        return "has no dates and no numbers"
    unread = (text for text in texts if not (_NUMBER.fullmatch(text) or _date(text, _DAY_FIRST + _MONTH_FIRST, False)))
    odd = next(unread, None)
    return f"has {odd!r}, which is no date and no number" if odd else "mixes kinds of value"


def _numbers(texts: Collection[str]) -> dict[str, float] | None:
    plain = {text: text.replace("−", "-") for text in texts}
    if not all(map(_NUMBER.fullmatch, plain.values())):
        return None
    has_thousands = all(_THOUSANDS.fullmatch(number) for number in plain.values() if "," in number)
    try:
        return {text: float(number.replace(",", "" if has_thousands else ".")) for text, number in plain.items()}
    except ValueError:  # Commas mark thousands in one value, and decimals in another.
        return None


def _is_of_dates(heading: str) -> bool:
    return "dat" in heading.casefold()  # Date, Datum, data.


@lru_cache(maxsize=4096)
def _date(text: str, order: tuple[str, ...], may_be_a_number: bool) -> datetime | None:
    if _NUMBER.fullmatch(text):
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
