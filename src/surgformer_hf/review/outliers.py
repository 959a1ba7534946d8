"""The cases that stand out from an archive: by how long a phase takes, or by the order of their phases."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from ..timeline import UNLABELLED, Run

_FEWEST_CASES = 8
_RARE_SHARE = 0.05
# A model's flicker of a few seconds says nothing about the order of an operation.
_SHORTEST_STEP_SECONDS = 5


def durations_of(runs: Sequence[Run], phase_count: int) -> list[int]:
    durations = [0] * phase_count
    for start, end, phase_id in runs:
        if phase_id != UNLABELLED:
            durations[phase_id] += end - start
    return durations


def limits_of(durations: Sequence[int]) -> tuple[float, float] | None:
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
