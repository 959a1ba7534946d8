"""The cases that stand out from an archive: by how long a phase takes, or by the order of their phases."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from ..records import Record
from ..timeline import UNLABELLED, Run, runs_of

_FEWEST_CASES = 8
_RARE_SHARE = 0.05
# A model's flicker of a few seconds says nothing about the order of an operation.
_SHORTEST_STEP_SECONDS = 5


def unusual_cases(records: Sequence[Record]) -> dict[str, list[str]]:
    """By the name of each case that has figures, how it stands out from the others."""
    durations = {record.name: record.durations for record in records if record.durations}
    timelines = [record.for_figures for record in records if record.for_figures]
    remarks: dict[str, list[str]] = {name: [] for name in durations}
    for phase in timelines[0].phase_names if timelines else ():
        lasting = {name: seconds for name, each in durations.items() if (seconds := each[phase])}
        shortest, longest = limits_of(list(lasting.values())) or (0, math.inf)
        for name, seconds in lasting.items():
            if not shortest <= seconds <= longest:
                minutes = f"{seconds // 60:.0f}:{seconds % 60:02.0f}"
                remarks[name].append(f"{'Long' if seconds > longest else 'Short'} {phase} ({minutes})")
    steps = rare_steps([runs_of(timeline.phase_ids) for timeline in timelines])
    for name, timeline, rare in zip(remarks, timelines, steps, strict=True):
        phases = timeline.phase_names
        remarks[name] += [f"Rare order: {phases[before]} → {phases[after]}" for before, after in rare]
    return remarks


def limits_of(durations: Sequence[float]) -> tuple[float, float] | None:
    """Of one phase, over the cases that have it: the durations past which a case is an outlier. None for too few.

    The limits are Tukey's, taken on logarithms because durations are skewed, and at least a third from the median.
    """
    if len(present := [duration for duration in durations if duration]) < _FEWEST_CASES:
        return None
    low, median, high = np.quantile(present, [0.25, 0.5, 0.75]).tolist()
    reach = (high / low) ** 1.5
    return min(low / reach, median * 2 / 3), max(high * reach, median * 4 / 3)


def rare_steps(cases: Sequence[Sequence[Run]]) -> list[list[tuple[int, int]]]:
    """For each case, its changes from one phase to another that no other case has, or under a twentieth of them."""
    steps = [list(dict.fromkeys(pairwise(_order_of(runs)))) for runs in cases]
    counts, total = Counter(step for case in steps for step in case), sum(map(bool, steps))
    if total < _FEWEST_CASES:
        return [[] for _ in cases]
    return [[step for step in case if counts[step] < max(2, _RARE_SHARE * total)] for case in steps]


def _order_of(runs: Sequence[Run]) -> list[int]:
    lasting = (phase for start, end, phase in runs if phase != UNLABELLED and end - start >= _SHORTEST_STEP_SECONDS)
    return [phase for phase, _ in groupby(lasting)]
