"""How long each phase lasts in a group of cases, where some cases are checked and the others only predicted.

Spot checks, which are checked cases drawn at random, correct the predicted ones by the difference estimator:

    mean of the predictions + mean over the spot checks of (checked − predicted)

An interval is for the mean of cases like these, so it holds both the spread between cases and the correction's error.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .bootstrap import Estimate, Spread
from .frame_scores import Floats

Basis = Literal["checked", "predicted", "corrected"]
Interval = tuple[float, float]

FEWEST_SPOT_CHECKS = 10

_QUARTILES = np.array([0.25, 0.5, 0.75])
_NO_INTERVAL = (Spread(np.nan, 1),)


class GroupSeconds(NamedTuple):
    """One group's durations. Each array is (cases, phases), with NaN where a phase is unknown.

    Attributes:
        chosen: Of the checked cases that are no random sample, and so count only as themselves.
        predicted: Of the cases that nobody checked.
        spot_checked: Of the spot checks, as a person labelled them.
        spot_predicted: Of the spot checks, by the model that gave `predicted`.
    """

    chosen: Floats
    predicted: Floats
    spot_checked: Floats
    spot_predicted: Floats

    @classmethod
    def apart(cls, checked: Floats, predicted: Floats) -> "GroupSeconds":
        """Without spot checks."""
        return cls(checked, predicted, checked[:0], checked[:0])


@dataclass(frozen=True)
class Duration:
    """One phase in one group, in seconds.

    Attributes:
        absent: In how many of the `n` cases it did not occur, and counts as 0 s.
        spot_checks_to_halve: How many more would halve a corrected interval; None if not even all would.
    """

    basis: Basis
    n: int
    absent: int
    median: float
    quartiles: Interval
    estimate: Estimate
    spot_checks_to_halve: int | None = None

    @property
    def mean(self) -> float:
        return max(self.estimate.value, 0)

    @property
    def interval(self) -> Interval | None:
        """The 95% interval of the mean."""
        if not self.estimate.has_interval:
            return None
        low, high = self.estimate.interval()
        return (max(low, 0), max(high, 0)) if self.basis == "corrected" else (low, high)


class Difference(NamedTuple):
    """One group's mean less another's, with its 95% interval and a two-sided p, by Welch's t."""

    basis: Basis
    seconds: float
    interval: Interval | None
    p_value: float | None


def estimate_durations(group: GroupSeconds, may_be_exact: bool = False) -> list[list[Duration]]:
    """For each phase, its corrected duration or, with too few spot checks, its checked and its predicted one apart.

    Args:
        may_be_exact: Whether predictions that agree with every spot check are taken as right, as are those of a
            recording's length. Otherwise errors that are all equal say nothing of their spread, and give no interval.
    """
    errors = group.spot_checked - group.spot_predicted
    known = errors[:, ~np.isnan(errors).all(axis=0)]
    worst_error = float(np.nanmax(np.abs(known - np.nanmean(known, axis=0)))) if known.size else 0
    return [
        list(_of_phase(GroupSeconds(*(seconds[:, phase] for seconds in group)), worst_error, may_be_exact))
        for phase in range(errors.shape[1])
    ]


def difference(duration: Duration, others: Sequence[Duration]) -> Difference | None:
    """From the same phase in another group. Predictions that are not corrected are compared only with their like."""
    is_predicted = duration.basis == "predicted"
    if (other := next((each for each in others if (each.basis == "predicted") == is_predicted), None)) is None:
        return None
    basis: Basis = duration.basis if duration.basis == other.basis else "corrected"
    if not (estimate := duration.estimate - other.estimate).has_interval:
        return Difference(basis, estimate.value, None, None)
    tested = estimate.as_difference()
    return Difference(basis, estimate.value, tuple(tested["interval"]), tested["p_value"])


class ComparedDuration(NamedTuple):
    phase: str
    group: str
    duration: Duration
    difference: Difference | None
    """From the first group."""


def compare_groups(
    groups: Mapping[str, GroupSeconds], phases: Sequence[str], may_be_exact: bool = False
) -> list[ComparedDuration]:
    """Every duration, by phase and then by group, with its difference from the first group's."""
    estimates = {name: estimate_durations(seconds, may_be_exact) for name, seconds in groups.items()}
    first = next(iter(groups), "")

    def compared(index: int, name: str, duration: Duration) -> Difference | None:
        found = None if name == first else difference(duration, estimates[first][index])
        # A whole group is not held against those few cases of another that happen to be checked.
        is_apart = max(len(estimates[each][index]) for each in (name, first)) > 1
        return None if found and found.basis == "corrected" and is_apart else found

    return [
        ComparedDuration(phase, name, duration, compared(index, name, duration))
        for index, phase in enumerate(phases)
        for name, durations in estimates.items()
        for duration in durations[index]
    ]


def _of_phase(phase: GroupSeconds, worst_error: float, may_be_exact: bool) -> Iterator[Duration]:
    chosen, predicted = _known(phase.chosen), _known(phase.predicted)
    is_paired = ~np.isnan(phase.spot_checked - phase.spot_predicted)
    if len(predicted) and is_paired.sum() >= FEWEST_SPOT_CHECKS:
        paired = GroupSeconds(chosen, predicted, phase.spot_checked[is_paired], phase.spot_predicted[is_paired])
        yield _corrected(paired, worst_error, may_be_exact)
        return
    if len(checked := np.concatenate([chosen, _known(phase.spot_checked)])):
        yield _as_given("checked", checked)
    if len(predicted):
        yield _as_given("predicted", predicted)


def _known(seconds: Floats) -> Floats:
    return seconds[~np.isnan(seconds)]


def _as_given(basis: Basis, seconds: Floats) -> Duration:
    n, (lower, median, upper) = len(seconds), np.quantile(seconds, _QUARTILES).tolist()
    spreads = (Spread(float(seconds.var(ddof=1)) / n, n - 1),) if basis == "checked" and n > 1 else _NO_INTERVAL
    return Duration(
        basis, n, int(np.sum(seconds == 0)), median, (lower, upper), Estimate(float(seconds.mean()), spreads)
    )


def _corrected(phase: GroupSeconds, worst_error: float, may_be_exact: bool) -> Duration:
    errors, checked = phase.spot_checked - phase.spot_predicted, np.concatenate([phase.chosen, phase.spot_checked])
    corrected = np.concatenate([checked, phase.predicted + errors.mean()])
    n, mean, spot_checks, unchecked = len(corrected), float(corrected.mean()), len(errors), len(phase.predicted)
    drawn_from = spot_checks + unchecked

    # The true durations vary as the corrected ones do, and by what the spot checks show that their errors add.
    added_variance = phase.spot_checked.var(ddof=1) - phase.spot_predicted.var(ddof=1)
    between_cases = Spread(float(max(corrected.var(ddof=1) + added_variance * unchecked / n, 0)) / n, n - 1)

    def estimate_with(count: int) -> Estimate:
        # A model's gross errors are rare, so a few spot checks often miss a phase's. The interval allows for one more
        # spot check that is as wrong as the worst in any phase, though by no more than this phase lasts on average.
        error_variance = float(errors.var(ddof=1)) + min(worst_error, mean) ** 2 / count
        of_correction = (drawn_from / n) ** 2 * (1 / count - 1 / drawn_from) * error_variance
        return Estimate(mean, (between_cases, Spread(of_correction, count - 1)))

    if np.ptp(errors) > 0 or (may_be_exact and not errors.any()):
        estimate = estimate_with(spot_checks)
        counts = range(spot_checks, drawn_from + 1)
        more = bisect_left(counts, True, key=lambda count: estimate_with(count).reach() <= estimate.reach() / 2)
        to_halve = more if 0 < more < len(counts) else None
    else:
        estimate, to_halve = Estimate(mean, _NO_INTERVAL), None
    absent, (lower, median, upper) = _corrected_distribution(phase)
    return Duration("corrected", n, absent, median, (lower, upper), estimate, to_halve)


def _corrected_distribution(phase: GroupSeconds) -> tuple[int, list[float]]:
    """How many cases lack the phase, and the quartiles, from the corrected count of cases up to each duration."""
    # The closer the predictions are, the less the count varies by chance. So first their common bias is taken out.
    if phase.spot_predicted.any() and phase.spot_checked.any():
        scale = phase.spot_checked.mean() / phase.spot_predicted.mean()
        phase = phase._replace(predicted=scale * phase.predicted, spot_predicted=scale * phase.spot_predicted)
    stands_for = len(phase.predicted) / len(phase.spot_checked)
    weights = np.repeat([1, 1, 1 + stands_for, -stands_for], list(map(len, phase)))
    durations, places = np.unique(np.concatenate(phase), return_inverse=True)
    counts = np.bincount(places, weights).cumsum()
    # That count can dip, so a quartile is the length of all the durations at which the count is below its share.
    is_below = counts[:-1] < _QUARTILES[:, None] * counts[-1] - 1e-9
    absent = np.clip(counts[0], 0, counts[-1]) if durations[0] == 0 else 0
    return round(absent), (durations[0] + is_below @ np.diff(durations)).tolist()
