"""Which predictions count as right. With `frame_scores`, this is all the code that the metric's Space needs."""

import math

import numpy as np
from numpy.typing import NDArray

PROTOCOLS = ("strict", "relaxed", "relaxed_fixed")
FORGIVENESS = ("cholec80", "adjacent")

Ids = NDArray[np.int64]


def run_bounds(ids: Ids) -> tuple[Ids, Ids]:
    """The start and the end (exclusive) of each unbroken run of one value."""
    changes = np.flatnonzero(np.diff(ids)) + 1
    return np.append(0, changes), np.append(changes, len(ids))


def right_frames(truth: Ids, prediction: Ids, protocol: str, window: float, forgiveness: str) -> NDArray[np.bool_]:
    """Whether each frame counts as right.

    The relaxed protocols forgive, within `window` frames of either end of a true run, a prediction that is still in
    an earlier phase or already in a later one. `relaxed` keeps the fault of the M2CAI 2016 script that published
    tables come from: where the i-th of a run's last frames is early, it forgives the i-th of the run's first frames.
    """
    difference = prediction - truth
    right = difference == 0
    if protocol == "strict":
        return right
    for start, end in zip(*run_bounds(truth), strict=True):
        width = min(math.ceil(window - 1e-9), end - start)
        head, tail = slice(start, start + width), slice(end - width, end)
        most_late, most_early = _forgiven_steps(truth[start], forgiveness)
        late = (difference[head] < 0) & (difference[head] >= -most_late)
        early = (difference[tail] > 0) & (difference[tail] <= most_early)
        right[head] |= late
        right[head if protocol == "relaxed" else tail] |= early
    return right


def _forgiven_steps(phase: int, forgiveness: str) -> tuple[int, int]:
    """By how many phases a prediction may lag and lead. Cholec80's last phases come in either order."""
    if forgiveness == "cholec80":
        return 2 if phase >= 5 else 1, 2 if phase >= 3 else 1
    return 1, 1
