"""What is known of a recording before anyone has answered: how its phases usually go, and what a model saw in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...model.hmm import Ids, PhaseHMM, Values
from ...runtime.predictor import Floats, Head
from ...timeline import UNLABELLED, Timeline, runs_of

# The odds that one more phase is passed over, at a change of phase and at the start.
_SKIP_ODDS, _LATE_START_ODDS = 0.15, 0.3
_UNSEEN_CHANGE = 0.02
_LEAST_PROBABILITY = 1e-6
# What a second of a stored prediction counts for at most, as for a Surgformer's own probabilities.
_PREDICTION_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Course:
    """How an operation usually goes.

    Attributes:
        first_phase: (phases,), the probability of each at the start.
        lengths: (phases,), the seconds that an unbroken stretch of each lasts on average.
        next_phase: (phases, phases), which phase follows which. Each row sums to 1. The phase that ends an operation
            follows itself.
    """

    first_phase: Values
    lengths: Values
    next_phase: Values

    @classmethod
    def in_order(cls, phases: int, seconds: int, examples: Sequence[Ids] = ()) -> Self:
        """Each phase in turn, all equally long. That counts as one operation, beside others' phase at each second."""
        starts, changes = _shares(_LATE_START_ODDS ** np.arange(phases, dtype=np.float64)), _next_in_order(phases)
        totals, stretches = np.full(phases, seconds / phases), np.ones(phases)
        for phase_ids in examples:
            runs = runs_of(phase_ids[phase_ids != UNLABELLED])
            order = np.array([run.value for run in runs], dtype=int)
            starts[order[:1]] += 1
            np.add.at(changes, (order, np.append(order[1:], order[-1:])), 1)
            np.add.at(totals, order, [run.end - run.start for run in runs])
            np.add.at(stretches, order, 1)
        return cls(_shares(starts), totals / stretches, _shares(changes))

    @classmethod
    def of_hmm(cls, hmm: PhaseHMM, step_seconds: int) -> Self:
        """Counting leaves a little probability on every change that it never saw. Here that goes to the next phase."""
        (phases, states), changes = hmm.initial.shape, hmm.next_phase
        is_never_left = (changes.max(axis=1, keepdims=True) < 1.001 / (phases - 1)) & (phases > 2)
        seen = np.where(is_never_left | (changes < _UNSEEN_CHANGE), 0, changes)
        next_phase = seen + (1 - seen.sum(axis=1, keepdims=True)).clip(0) * _next_in_order(phases)
        return cls(hmm.initial.sum(axis=1), step_seconds * states / hmm.advance, next_phase)

    def disordered(self, share: float) -> "Course":
        """With that share of starts and changes leading to any phase."""
        phases = len(self.lengths)
        return Course(
            (1 - share) * self.first_phase + share / phases,
            self.lengths,
            (1 - share) * self.next_phase + share * _nearby_phases(phases),
        )


@dataclass(frozen=True, eq=False)
class Prior:
    """
    Attributes:
        log_emissions: (seconds, phases), with the weight that they have in prediction. All 0 if no model has looked.
    """

    course: Course
    log_emissions: Values

    @classmethod
    def from_order(cls, phases: int, seconds: int, examples: Sequence[Ids] = ()) -> Self:
        return cls(Course.in_order(phases, seconds, examples), np.zeros((seconds, phases)))

    @classmethod
    def from_head(cls, head: Head, outputs: Floats, step_seconds: int, seconds: int) -> Self:
        """From a network's outputs at every step."""
        log_emissions, hmm = head.emissions_and_hmm(outputs)
        per_second = log_emissions * head.smoothing_weight / step_seconds
        return cls(Course.of_hmm(hmm, step_seconds), per_second.repeat(step_seconds, axis=0)[:seconds])

    @classmethod
    def from_prediction(cls, timeline: Timeline, examples: Sequence[Ids] = ()) -> Self:
        """From any method's probabilities at every second or, failing that, its phases."""
        phases, probabilities = len(timeline.phase_names), timeline.probabilities
        if probabilities is None:
            probabilities = (timeline.phase_ids[:, None] == np.arange(phases)).astype(np.float32)
        logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY, dtype=np.float64))
        return cls(Course.in_order(phases, len(timeline), examples), _PREDICTION_WEIGHT * logs)


def _next_in_order(phases: int) -> Values:
    ahead = np.arange(phases) - np.arange(phases)[:, None]
    changes = np.where(ahead > 0, _SKIP_ODDS ** (ahead - 1.0), 0)
    changes[-1, -1] = 1
    return _shares(changes)


def _nearby_phases(phases: int) -> Values:
    """From each phase to any other, and more often to those that are listed near it."""
    distance = np.abs(np.arange(phases) - np.arange(phases)[:, None])
    return _shares(np.where(distance > 0, 1 / np.maximum(distance, 1), 0))


def _shares(weights: Values) -> Values:
    return weights / weights.sum(axis=-1, keepdims=True)
