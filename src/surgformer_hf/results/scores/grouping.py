"""Which videos belong to one group, such as a centre, and which to one operation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...cases.case import Case, Cases
from ...cases.operations import Link, group_by_operation, natural_order, subfolders
from ...cases.table import read_case_table
from ...errors import InputError, MissingInputError, listed, setting_name
from ...evaluation.groups import Grouping

SUBFOLDER = "subfolder"

_NO_GROUP = "(none)"
_MOST_GROUPS = 100
_ENOUGH_SUBFOLDERS = 5  # An interval over fewer says next to nothing.


def group_videos(names: Sequence[str], by: str, table: Path, cases: Cases) -> Grouping:
    """`by` is a column of the `table` of cases, or "subfolder". Videos without a value make a last group."""
    is_subfolder = by.casefold() in (SUBFOLDER, "folder")
    if not (is_subfolder or table.is_file()):
        raise MissingInputError(f"no such file; {setting_name('by')} takes a column of it, or `{SUBFOLDER}`", table)
    if is_subfolder:
        values = {name: folder.parts[0] for name, folder in subfolders(names).items()}
    else:
        values = read_case_table(table, cases, names).column(by)
    members = defaultdict(list)
    for name in names:
        members[values.get(name, _NO_GROUP)].append(name)
    if list(members) == [_NO_GROUP] or len(members) > _MOST_GROUPS:
        count = len(members.keys() - {_NO_GROUP})
        raise InputError(
            f"{setting_name('by')} {by} gives {count} groups of {listed(names, 3)}; it must give 1 to {_MOST_GROUPS}"
        )
    order = sorted(members, key=lambda group: (group == _NO_GROUP, natural_order(Path(group))))
    return Grouping(SUBFOLDER if is_subfolder else by, {group: members[group] for group in order})


def operation_names(
    names: Sequence[str], pattern: str | None, links: Sequence[Link] = (), grouping: Grouping | None = None
) -> dict[str, str]:
    """For each video, the first of those that are resampled with it.

    Subfolders, such as surgeons', are resampled whole if there are enough of them, unless they are being compared.
    """
    places: Iterable[Sequence[str]] = [names]
    if pattern is None and grouping and grouping.by == SUBFOLDER:
        places = grouping.members.values()
    elif pattern is None and len(set((folders := subfolders(names)).values())) >= _ENOUGH_SUBFOLDERS:
        links = [*links, *folders.items()]
    operations = (members for place in places for members in group_by_operation(place, pattern, links))
    return {name: members[0] for members in operations for name in members}


def cases_by_name(names: Iterable[str]) -> Cases:
    """For matching a table's rows where the recordings are not at hand."""
    return Cases(Case(name, (Path(name),)) for name in names)
