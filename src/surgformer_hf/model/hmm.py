"""How phases follow each other, as a hidden Markov model. Training and prediction both use this code.

Each phase is a row of states that must be passed in order, so that it has a typical length: with one state, the
likeliest length would be a single step.

    Preparation  o > o > o > o  -- leaves for any other phase, as often as in the training labels -->  o > o > ...
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# Keeps every state within reach of the arithmetic, however long the evidence has spoken against it.
_LEAST_BELIEF = 1e-100


@dataclass(frozen=True, eq=False)
class PhaseHMM:
    """
    Attributes:
        starts: (phases, states), the probability that a recording begins in each state.
        advances: (phases,), the probability that a step moves on to the next state.
        exits: (phases, phases), where a phase's last state moves on to. Each row sums to 1.
    """

    starts: Values
    advances: Values
    exits: Values

    @cached_property
    def _transitions(self) -> Values:
        """(states, states), with the states of one phase side by side."""
        phases, length = self.starts.shape
        moves = np.eye(phases * length, k=1)
        moves[length - 1 :: length] = 0
        moves[length - 1 :: length, ::length] = self.exits
        advances = self.advances.repeat(length)
        return np.diag(1 - advances) + advances[:, None] * moves

    def forward(self, log_evidence: Values, before: Values | None = None) -> Values:
        """The belief in each state, (steps, phases, states), given each step's evidence and all before it.

        Args:
            log_evidence: (steps, phases).
            before: The belief at the step before these; None at a recording's start.
        """
        beliefs = np.empty((len(log_evidence), *self.starts.shape))
        for step, likelihood in enumerate(_likelihoods(log_evidence)):
            expected = self.starts if before is None else (before.ravel() @ self._transitions).reshape(before.shape)
            before = beliefs[step] = _normalised(expected * likelihood)
        return beliefs

    def forward_backward(self, log_evidence: Values) -> Values:
        """As `forward` from a recording's start, but given the later steps too."""
        beliefs, later = self.forward(log_evidence), np.ones_like(self.starts)
        for step, likelihood in reversed(list(enumerate(_likelihoods(log_evidence)))):
            beliefs[step] = _normalised(beliefs[step] * later)
            later = _normalised((self._transitions @ (later * likelihood).ravel()).reshape(later.shape))
        return beliefs


def _likelihoods(log_evidence: Values) -> Values:
    return np.exp(log_evidence - log_evidence.max(axis=-1, keepdims=True))[..., None]


def _normalised(weights: Values) -> Values:
    return np.maximum(weights / weights.sum(), _LEAST_BELIEF)
