"""Which cases to label next: those that the model is least sure of, and that are unlike the checked ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import listed
from .archive_rows import CaseRow

_SUGGESTIONS = 3
# A phase that fewer checked cases have cannot be both learnt and checked.
_FEWEST_CASES_OF_A_PHASE = 2
_STATE_ORDER = {"problem": 0, "predicted": 1, "in progress": 1, "new": 2, "checked": 3}


class _Reason(NamedTuple):
    weight: float
    """Doubt, from 0 to 1, is the unit."""
    text: str


def least_certain_first(rows: Sequence[CaseRow]) -> list[CaseRow]:
    """Problems come first, and checked cases last. Confidence says nothing of an unfamiliar video."""
    return sorted(rows, key=lambda row: (_STATE_ORDER[row.state], not row.is_unfamiliar, row.confidence or 1))


def suggest(rows: Sequence[CaseRow], phases: Sequence[str]) -> list[dict[str, str]]:
    """Each is chosen as if those before it had been labelled, so that they differ from each other too."""
    covered = [row for row in rows if row.state == "checked"]
    candidates = [row for row in rows if row.state not in ("checked", "problem") and row.seconds and not row.left_out]
    shared = {
        value for value, cases in Counter(value for row in rows for value in row.columns.items()).items() if cases > 1
    }
    has_checked_cases, suggestions = bool(covered), list[dict[str, str]]()
    while candidates and len(suggestions) < _SUGGESTIONS:
        new_groups = shared.difference(*(row.columns.items() for row in covered)) if has_checked_cases else set()
        counts = [sum(_has(row, index) for row in covered) for index in range(len(phases))]
        rare = {index: phases[index] for index, count in enumerate(counts) if count < _FEWEST_CASES_OF_A_PHASE}
        reasons = [list(_reasons(row, new_groups, rare if len(covered) > 2 else {})) for row in candidates]
        best = max(range(len(candidates)), key=lambda index: sum(reason.weight for reason in reasons[index]))
        covered.append(row := candidates.pop(best))
        suggestions.append({"id": row.id, "name": row.name, "why": max(reasons[best]).text})
    return suggestions


def _reasons(row: CaseRow, new_groups: set[tuple[str, str]], rare_phases: dict[int, str]) -> Iterator[_Reason]:
    if row.state == "in progress":
        yield _Reason(2, "Begun, and not yet checked")
    if row.is_spot_check:
        yield _Reason(1.9, "A spot check that the study waits for")
    if row.is_unfamiliar:
        yield _Reason(1, "Unlike the videos that the model knows")
    if row.missing_phases:
        yield _Reason(0.3, f"The model found little or no {listed(row.missing_phases, 2)}")
    if rare := [name for index, name in rare_phases.items() if _has(row, index)]:
        yield _Reason(0.2, f"Seems to have {listed(rare, 2)}, which few checked cases have")
    if group := next((value for value in row.columns.items() if value in new_groups), None):
        yield _Reason(0.15, f"No checked case has {group[0]} {group[1]}")
    if row.is_cut_off:
        yield _Reason(-1, "Its recording is cut off")
    if row.confidence is None:
        yield _Reason(0, "Has no labels yet")
    else:
        yield _Reason(1 - row.confidence, f"The model is {row.confidence:.0%} sure of it")


def _has(row: CaseRow, phase_id: int) -> bool:
    return bool(row.durations and row.durations[phase_id])
