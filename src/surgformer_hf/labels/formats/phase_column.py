"""Choosing the column that holds the phase, where a table has several that could."""

import re
from collections.abc import Collection, Sequence

from ..names import name_key
from .grids import Row, cell_at
from .headings import letters_of, may_head_phases, read_heading
from .source import LabelFile
from .track import NoTableError

_LIKE_A_PHASE = re.compile("phase|label|pred|output|target|truth|annotat|rater")
_ABOUT_ANOTHER_MOMENT = re.compile("prev|next|last")
_SAMPLED_ROWS = 2000


def choose_phase_column(
    source: LabelFile, line: int, headings: Sequence[str], rows: Sequence[Row], taken: Collection[int]
) -> int:
    """The column's index. Those in `taken` hold times and videos."""
    options, flag = source.options, source.options.flag("column")
    if options.column is not None:
        return named_column(source, line, headings)

    sample = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    samples = {i: [cell_at(cells, i) for _, cells in sample] for i in range(len(headings)) if i not in taken}
    names_phases = {i for i, cells in samples.items() if source.vocabulary.share_of_phases(cells) > 0.5}
    rivals = _rivals(headings, samples, names_phases)
    rivals = rivals or [index for index, cells in samples.items() if any(cells) and may_head_phases(headings[index])]
    if not rivals:
        raise source.error(
            f"cannot tell which of {list(headings[:8])} holds the phase; name it with {flag}", line, NoTableError
        )
    if len(rivals) > 1:
        # Of a column of ids and one of names that say the same, the names leave less open.
        rivals = _distinct(sorted(rivals, key=lambda index: index not in names_phases), headings, rows)

    sides = {index: side_of(headings[index]) for index in rivals}
    wanted_side = "prediction" if options.role == "prediction" else "reference"
    chosen = [i for i in rivals if sides[i] == wanted_side] or [i for i in rivals if sides[i] is None] or rivals
    if len(chosen) > 1 and len(names_phases.intersection(chosen)) == 1 and _are_of_different_kinds(chosen, headings):
        chosen = list(names_phases.intersection(chosen))
    if len(chosen) > 1:
        listed = " and ".join(f"{index + 1} ({headings[index].strip()})" for index in sorted(chosen)[:6])
        raise source.error(f"columns {listed} could each hold the phase, and they disagree; choose with {flag}", line)

    (index,) = chosen
    if wanted_side == "prediction" and sides[index] == "reference":
        raise source.error(f"has only the true phases, in {headings[index].strip()!r}; to use it, give {flag}", line)
    if len(rivals) > 1:
        whose = "predictions" if wanted_side == "prediction" else "labels"
        source.notes.append(f"the {whose} are read from the column {headings[index].strip()!r}; {flag} names another")
    return index


def side_of(heading: str) -> str | None:
    if found := read_heading(heading):
        return found.side
    return "prediction" if "pred" in letters_of(heading) else None


def named_column(source: LabelFile, line: int, headings: Sequence[str]) -> int:
    source.heeded.add("column")
    wanted, flag = str(source.options.column), source.options.flag("column")
    found = [index for index, heading in enumerate(headings) if name_key(heading) == name_key(wanted)]
    if len(found) == 1:
        return found[0]
    if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(headings):
        return int(wanted) - 1
    cause = "several columns have that heading; give its number, from 1" if found else "there is no such column"
    raise source.error(f"{flag} {wanted}: {cause}. The headings are {list(headings[:12])}", line)


def _rivals(headings: Sequence[str], samples: dict[int, list[str]], names_phases: set[int]) -> list[int]:
    """The columns headed as phases, and the others whose cells show them to be a second opinion."""
    headed = [i for i in samples if (heading := read_heading(headings[i])) and heading.role == "phase"]
    headed = [index for index in headed if any(samples[index])] or headed[:1]

    def is_second_opinion(index: int) -> bool:
        letters, cells = letters_of(headings[index]), samples[index]
        if index in headed or _ABOUT_ANOTHER_MOMENT.search(letters):
            return False
        if index in names_phases:
            return not headed or 2 * sum(map(bool, cells)) > len(cells)
        agrees = any(2 * sum(map(str.__eq__, cells, samples[other])) > len(cells) for other in headed[:1])
        return agrees and any(cells) and bool(_LIKE_A_PHASE.search(letters))

    return headed + list(filter(is_second_opinion, samples))


def _distinct(rivals: list[int], headings: Sequence[str], rows: Sequence[Row]) -> list[int]:
    """Without the columns that say again what an earlier one says, as `phase_id` does beside `phase`."""

    def repeats(one: int, other: int) -> bool:
        pairs = {(cell_at(cells, one), cell_at(cells, other)) for _, cells in rows}
        if all(name_key(first) == name_key(second) for first, second in pairs):
            return True
        letters = {letters_of(headings[one]), letters_of(headings[other])}
        is_one_to_one = all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
        return (
            is_one_to_one and len(letters) == 2 and len({re.sub("(id|idx|index|name)$", "", h) for h in letters}) == 1
        )

    kept: list[int] = []
    for index in rivals:
        if len(kept) > 10 or not any(repeats(index, other) for other in kept):
            kept.append(index)
    return kept


def _are_of_different_kinds(columns: Sequence[int], headings: Sequence[str]) -> bool:
    """Such as `phase` and `step`, of which only one is meant. `phase` and `phase 2` are two opinions."""
    kinds = [re.search("phase|step|class|label|behaviou?r|$", letters_of(headings[index])) for index in columns]
    words = [kind[0] for kind in kinds if kind]
    return all(words) and len(set(words)) == len(words)
