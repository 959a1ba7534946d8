"""How phases follow each other, as a hidden Markov model (HMM), and how one is counted from labels.

Each phase is a row of states that must be passed in order, so that it has a typical length: with one state, the
likeliest length would be a single step.

    Preparation  o > o > o > o  -- leaves for any other phase, as often as in the training labels -->  o > o > ...
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Ids = NDArray[np.int64]

# Keeps every state within reach of the arithmetic, however long the emissions have spoken against it.
_LEAST_BELIEF = 1e-100
# Some recordings begin after the operation does, so this much of the initial probability is spread over all states.
_LATE_START_SHARE = 0.3
# Added to the count of every change of phase, so that an order which training never saw stays possible.
_CHANGE_PRIOR = 0.02
_FASTEST_ADVANCE = 0.9


@dataclass(frozen=True, eq=False)
class PhaseHMM:
    """Log-emissions are (steps, phases), or (steps, recordings, phases) for several at once, and so are the answers.

    In place of one for each phase, there may be a log-emission for each of its states.

    Attributes:
        initial: (phases, states), the probability that a recording begins in each state.
        advance: (phases,), the probability that a step moves on to the next state.
        next_phase: (phases, phases), where a phase's last state moves on to. Each row sums to 1.

    >>> hmm = PhaseHMM.count([np.repeat([0, 1], 10)], phases=2, states=2)
    >>> hmm.posterior(np.log([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1], [0.9, 0.1]])).argmax(-1).tolist()
    [0, 0, 0, 0]
    """

    initial: Values
    advance: Values
    next_phase: Values

    @classmethod
    def count(cls, recordings: Sequence[Ids], phases: int, states: int) -> Self:
        """From each recording's phase at every step."""
        starts, changes = np.zeros((phases, states)), np.full((phases, phases), _CHANGE_PRIOR)
        for ids in recordings:
            order = _order_of_phases(ids)
            starts[order[:1], 0] += 1
            np.add.at(changes, (order[:-1], order[1:]), 1)
        np.fill_diagonal(changes, 0)
        return cls(
            (1 - _LATE_START_SHARE) * starts / starts.sum() + _LATE_START_SHARE / starts.size,
            np.minimum(states / np.maximum(mean_lengths(recordings, phases), 1), _FASTEST_ADVANCE),
            changes / changes.sum(axis=1, keepdims=True),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Values]) -> Self:
        return cls(arrays["starts"], arrays["advances"], arrays["exits"])

    def arrays(self) -> dict[str, Values]:
        """By the names that they have in a checkpoint."""
        return {"starts": self.initial, "advances": self.advance, "exits": self.next_phase}

    @cached_property
    def transitions(self) -> Values:
        """From each state to each, with the states of one phase side by side."""
        phases, states = self.initial.shape
        moves = np.eye(phases * states, k=1)
        moves[states - 1 :: states] = 0
        moves[states - 1 :: states, ::states] = self.next_phase
        advance = self.advance.repeat(states)
        return np.diag(1 - advance) + advance[:, None] * moves

    def online(self, log_emissions: Values) -> Values:
        """Each phase's probability at each step, given the steps up to it."""
        return self.by_phase(self.forward(self.emissions(log_emissions)))

    def posterior(self, log_emissions: Values) -> Values:
        """Each phase's probability at each step, given all steps: the forward-backward algorithm."""
        return self.online_and_posterior(log_emissions)[1]

    def online_and_posterior(self, log_emissions: Values) -> tuple[Values, Values]:
        emissions = self.emissions(log_emissions)
        beliefs, later = self.forward(emissions), np.ones_like(emissions)
        for step in range(len(emissions) - 1, 0, -1):
            later[step - 1] = self.backward(later[step], emissions[step])
        return self.by_phase(beliefs), self.by_phase(self.normalised(beliefs * later))

    def emissions(self, log_emissions: Values) -> Values:
        """For each state, scaled so that a step's largest is 1."""
        scaled = np.exp(log_emissions - log_emissions.max(axis=-1, keepdims=True), dtype=np.float64)
        return scaled.repeat(self.initial.size // scaled.shape[-1], axis=-1)

    def forward(self, emissions: Values, belief: Values | None = None) -> Values:
        """The belief in each state after each step, going on from `belief`, or from a recording's start."""
        beliefs = np.empty_like(emissions)
        for step, emission in enumerate(emissions):
            expected = self.initial.ravel() if belief is None else belief.dot(self.transitions)
            belief = beliefs[step] = self.normalised(expected * emission)
        return beliefs

    def backward(self, later: Values, emission: Values) -> Values:
        """How well each state of the step before explains a step's `emission` and what comes `later`."""
        return self.normalised((later * emission).dot(self.transitions.T))

    def normalised(self, weights: Values) -> Values:
        return np.maximum(weights / weights.dot(self._ones), _LEAST_BELIEF)

    @cached_property
    def _ones(self) -> Values:
        """A product with these is a sum, in a third of the time that `sum` takes on one step's few numbers."""
        return np.ones((self.initial.size, 1))

    def by_phase(self, beliefs: Values) -> Values:
        return beliefs.reshape(*beliefs.shape[:-1], *self.initial.shape).sum(axis=-1)


class FixedLagSmoother:
    """Answers for each step of one recording once `lag` more have come. With a lag of 0, that is the online answer."""

    def __init__(self, hmm: PhaseHMM, lag: int) -> None:
        self._hmm, self._lag = hmm, lag
        self._belief: Values | None = None
        self._waiting_beliefs = self._waiting_emissions = np.empty((0, hmm.initial.size))

    def push(self, log_emissions: Values) -> Values:
        """Take the next steps, and give each phase's probability at the steps that are now due."""
        emissions = self._hmm.emissions(log_emissions)
        beliefs = self._hmm.forward(emissions, self._belief)
        self._belief = beliefs[-1].copy()
        self._waiting_beliefs = np.concatenate([self._waiting_beliefs, beliefs])
        self._waiting_emissions = np.concatenate([self._waiting_emissions, emissions])
        return self._answer(max(len(self._waiting_beliefs) - self._lag, 0))

    def finish(self) -> Values:
        """The answers for the last steps, which have fewer than `lag` after them."""
        return self._answer(len(self._waiting_beliefs))

    def _answer(self, due: int) -> Values:
        beliefs, emissions = self._waiting_beliefs, self._waiting_emissions
        later = np.ones_like(beliefs[:due])
        for ahead in range(min(self._lag, len(beliefs)), 0, -1):
            reached = emissions[ahead : ahead + due]
            later[: len(reached)] = self._hmm.backward(later[: len(reached)], reached)
        self._waiting_beliefs, self._waiting_emissions = beliefs[due:].copy(), emissions[due:].copy()
        return self._hmm.by_phase(self._hmm.normalised(beliefs[:due] * later))


def mean_lengths(recordings: Sequence[Ids], phases: int) -> Values:
    """The steps that an unbroken stretch of each phase lasts on average; 0 for a phase that never occurs."""
    stretches = np.bincount(np.concatenate([_order_of_phases(ids) for ids in recordings]), minlength=phases)
    return np.bincount(np.concatenate(recordings), minlength=phases) / np.maximum(stretches, 1)


def least_totals(recordings: Sequence[Ids], phases: int) -> list[int]:
    """The steps that each phase takes up, at the least, in nine of ten recordings; 0 for one that is often missing."""
    totals = [np.bincount(ids, minlength=phases) for ids in recordings]
    return np.quantile(totals, 0.1, axis=0, method="lower").tolist()


def tempered(probabilities: Values, temperature: float) -> Values:
    """Less sure above a temperature of 1, and surer below it. The likeliest phase stays the same."""
    if temperature == 1:
        return probabilities
    powers = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=-1, keepdims=True)


def log_softmax(logits: Values) -> Values:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _order_of_phases(ids: Ids) -> Ids:
    return ids[np.diff(ids, prepend=-1) != 0]
