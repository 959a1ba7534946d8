"""Who counts in a study and why, and how long each phase lasts in each group."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..cases.operations import subfolders
from ..cases.table import FILE_NAME as TABLE_NAME
from ..errors import InputError
from ..evaluation.mean_durations import ComparedDuration, GroupSeconds, compare_groups
from ..labels.names import name_key
from ..records import Record, Records
from ..spot_checks import SpotChecks
from .columns import NO_GROUP, Axis, read_axis, split_into_groups
from .group import Group

FORMAT_VERSION = 1
EXCLUDE = "exclude"
"""The column of `cases.csv` that holds the reason for leaving a case out."""
WHOLE_OPERATION = "Whole operation"
ALL_CASES = "All cases"

_SUBFOLDER = "subfolder"
_NO, _YES = ("no", "n", "false", "0", ""), ("yes", "y", "true", "1", "x")
_MINUTES_FROM_SECONDS = 600


class LeftOut(NamedTuple):
    case: str
    reason: str
    public_reason: str
    """It names no case and no file."""


class ModelTest(NamedTuple):
    """What cross-validation found. It `is_current` if it is about the model that made the predictions."""

    accuracy: float
    interval: tuple[float, float] | None
    cases: int
    is_current: bool


class Study:
    """
    Args:
        by: The column whose values make the groups, or "subfolder". The others are compared with the first.
        over: A column of dates or numbers, against which the durations are drawn.

    Attributes:
        by: The column's heading, as the team spells it.
    """

    def __init__(
        self, records: Records, by: str | None = None, over: str | None = None, model_test: ModelTest | None = None
    ) -> None:
        if records.table_problem:  # It may leave cases out.
            raise records.table_problem.error()
        self._records, self.model_test = records, model_test
        self.phases = (*records.phases, WHOLE_OPERATION)
        self.left_out = [left_out for record in records if (left_out := self._left_out(record))]
        names = sorted({record.name for record in records} - {left_out.case for left_out in self.left_out})
        self.by = self._heading(by) if by else None
        project = records.source.project
        self.draw = SpotChecks.read(project) if project else SpotChecks()
        self.groups = [
            Group(group, [records[name] for name in members], records.phases, self.draw)
            for group, members in self._members(names).items()
        ]
        self.axis: Axis | None = None
        if over and names:
            values = records.column(over)
            self.axis = read_axis(self._heading(over), {name: values[name] for name in names if name in values})

    @cached_property
    def durations(self) -> list[ComparedDuration]:
        """By phase, and then by group. The whole operation is the time in any phase."""

        def compared(phases: slice, may_be_exact: bool) -> list[ComparedDuration]:
            seconds = {group.name: GroupSeconds(*(each[:, phases] for each in group.seconds)) for group in self.groups}
            return compare_groups(seconds, self.phases[phases], may_be_exact)

        return [*compared(slice(-1), may_be_exact=False), *compared(slice(-1, None), may_be_exact=True)]

    @property
    def counts(self) -> Counter[str]:
        """How many cases are "checked", "predicted" and "left out"."""
        counts = Counter(str(record.study_basis) for group in self.groups for record in group.records)
        return counts + Counter({"left out": len(self.left_out)})

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """How many cases are left out for each reason, with the most first."""
        return Counter(left_out.public_reason for left_out in self.left_out).most_common()

    @property
    def title(self) -> str:
        return f"Phase durations by {self.by}" if self.by else "Phase durations"

    @property
    def figures(self) -> dict[str, str]:
        """The title of each of its figures, by its name."""
        return {"durations": "Every case"} | ({"learning-curve": f"Over {self.axis.heading}"} if self.axis else {})

    @cached_property
    def unit(self) -> tuple[str, int]:
        """The name and the seconds of the one in which tables and figures are read."""
        longest = max((row.duration.median for row in self.durations), default=0)
        return ("minutes", 60) if longest >= _MINUTES_FROM_SECONDS else ("seconds", 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "by": self.by,
            "over": self.axis and self.axis.heading,
            "groups": list(map(_describe_group, self.groups)),
            "durations": list(map(_describe_duration, self.durations)),
            "left_out": [{"case": case, "reason": reason} for case, reason, _ in self.left_out],
        }

    def _heading(self, spelling: str) -> str:
        return next((each for each in self._records.columns if name_key(each) == name_key(spelling)), spelling)

    def _members(self, names: list[str]) -> Mapping[str, list[str]]:
        if not (self.by and names):
            return {ALL_CASES: names} if names else {}
        if self.by == _SUBFOLDER and self.by not in self._records.columns:
            values = {name: folder.parts[0] for name, folder in subfolders(names).items()}
        else:
            values = self._records.column(self.by)
        if list(members := split_into_groups(names, self.by, values)) == [NO_GROUP]:
            raise InputError(f"no case that counts has a value for {self.by}; fill it in {TABLE_NAME}")
        return members

    def _left_out(self, record: Record) -> LeftOut | None:
        if reason := exclusion(record):
            return LeftOut(record.name, reason, self._case_names.sub("another case", reason))
        if reason := record.why_not("figures"):
            return LeftOut(
                record.name, reason, "its recording or its labels have a problem" if record.problem else reason
            )
        return None

    @cached_property
    def _case_names(self) -> re.Pattern[str]:
        """A reason such as "same patient as op7" must not bring a name onto the page. A bare number may be a count."""
        spellings = {spelling for record in self._records for spelling in (record.name, record.name.split("/")[-1])}
        names = sorted((name for name in spellings if not name.isdigit() and len(name) > 1), key=len, reverse=True)
        return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)", re.IGNORECASE)


def exclusion(record: Record) -> str | None:
    """The team's reason for leaving the case out, if it has one. People also fill that column with yes and no."""
    text = next((text for heading, text in record.columns.items() if name_key(heading) == EXCLUDE), "")
    if name_key(text) in _NO:
        return None
    return "the team left it out, and gave no reason" if name_key(text) in _YES else text.removeprefix("'")


def _describe_group(group: Group) -> dict[str, Any]:
    return {
        "group": group.name,
        "checked": [record.name for record in group.checked],
        "predicted": [record.name for record in group.predicted],
        "spot_checks": [record.name for record in group.spot_checks],
        "spot_checks_due": [record.name for record in group.due],
    }


def _describe_duration(row: ComparedDuration) -> dict[str, Any]:
    duration, difference = row.duration, row.difference
    return {
        "phase": row.phase,
        "group": row.group,
        "basis": duration.basis,
        "n": duration.n,
        "absent": duration.absent,
        "median": duration.median,
        "quartiles": list(duration.quartiles),
        "mean": duration.mean,
        "interval": duration.interval and list(duration.interval),
        "difference": difference and difference.seconds,
        "difference_interval": difference and difference.interval and list(difference.interval),
        "p_value": difference and difference.p_value,
        "spot_checks_to_halve": duration.spot_checks_to_halve,
    }
