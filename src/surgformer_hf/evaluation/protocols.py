"""Which predictions count as right. Like all that the metric imports, it needs nothing but NumPy."""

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
    starts, ends = run_bounds(truth)
    length = np.repeat(ends - starts, ends - starts)
    offset = np.arange(len(truth)) - np.repeat(starts, ends - starts)
    width = np.minimum(math.ceil(window - 1e-9), length)
    most_late, most_early = _forgiven_steps(truth, forgiveness)
    right |= (offset < width) & (difference < 0) & (difference >= -most_late)
    early = np.flatnonzero((offset >= length - width) & (difference > 0) & (difference <= most_early))
    right[early - (length - width)[early] if protocol == "relaxed" else early] = True
    return right


def _forgiven_steps(truth: Ids, forgiveness: str) -> tuple[Ids | int, Ids | int]:
    """By how many phases a prediction may lag and lead. Cholec80's last phases come in either order."""
    if forgiveness == "cholec80":
        return np.where(truth >= 5, 2, 1), np.where(truth >= 3, 2, 1)
    return 1, 1
