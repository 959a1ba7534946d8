"""Each phase's probability at each second, given a person's answers.

No single HMM suits every operation. One that is strict about the order needs few answers, and is wrong with great
confidence where phases recur; one that trusts the model fails on an unfamiliar video. So several run side by side,
and each counts by how well it foresaw the answers (Bayesian model averaging).
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ...model.hmm import Ids, PhaseHMM, Values
from .prior import Course, Prior


class _Variant(NamedTuple):
    """One view of how closely an operation keeps to the usual course.

    Attributes:
        disorder: The share of changes that lead to any phase, whatever usually comes next.
        tempo: None if each phase lasts about as long as it usually does. Otherwise a stretch may end at any moment,
            and this is how many times faster than usual phases change.
        interruptions: How often, in a phase's usual length, it gives way to a neighbour for a while and then goes on.
    """

    probability: float
    disorder: float
    tempo: float | None
    interruptions: float = 0


_VARIANTS = (
    _Variant(0.5, 0.01, None),
    _Variant(0.35, 0.01, 1),
    _Variant(0.13, 0.15, 1, interruptions=0.5),
    _Variant(0.02, 0.6, 5),
)
_INTERRUPTION_LENGTH = 0.25  # In usual lengths of a phase.
# A model errs for long stretches, so a whole phase of its evidence is worth only a few answers: this much in log-odds.
# Each is given with its probability. On an unfamiliar video, or after one training video, it may be worth nothing.
_LOG_ODDS_PER_PHASE = {0: 0.03, 4: 0.4, 14: 0.57}
# No second counts against a phase for more than this many times the model's mean margin.
_STRONGEST_MARGIN = 5
_STATES = 3
_FASTEST_ADVANCE = 0.9
# The HMMs stop at so many evenly spread seconds and at each that was observed, so an answer's cost hardly grows with
# the recording's length.
_GRID_POINTS = 600


class Ensemble:
    def __init__(self, prior: Prior) -> None:
        self.seconds, self.phases = prior.log_emissions.shape
        self.phase_seconds = min(float(prior.course.lengths.mean()), self.seconds / self.phases)
        """How long a phase typically lasts."""
        spacing = -(-self.seconds // _GRID_POINTS)
        self.grid = np.unique([*range(0, self.seconds, spacing), self.seconds - 1])

        log_odds = prior.log_emissions - prior.log_emissions.max(axis=1, keepdims=True)
        margin = -np.partition(log_odds, -2, axis=1)[:, -2].mean()
        log_odds = np.maximum(log_odds, -_STRONGEST_MARGIN * margin)
        self._running_log_odds = np.cumsum(np.pad(log_odds, ((1, 0), (0, 0))), axis=0)
        trusts = [(0.0, 1.0)]
        if margin:
            trusts = [(min(odds / (margin * self.phase_seconds), 1), p) for odds, p in _LOG_ODDS_PER_PHASE.items()]

        variants, member_trusts = zip(*product(_VARIANTS, trusts), strict=True)
        self._weights, trust_probabilities = np.array(member_trusts).T
        chains = [_chain(prior.course, variant, self.phase_seconds) for variant in variants]
        initial, transitions = zip(*chains, strict=True)
        self._probabilities = trust_probabilities * [variant.probability for variant in variants]
        self._initial = np.array(initial)
        self._transitions = {1: np.array(transitions)}
        """By the seconds that they span, (members, states, states)."""
        for gap in range(2, spacing + 1):
            self._transitions[gap] = self._transitions[gap - 1] @ self._transitions[1]

    def posterior(self, observed: Ids, log_likelihoods: Values) -> Values:
        """(seconds, phases), given some distinct seconds and, for each, how well each phase explains what was seen."""
        times = np.union1d(self.grid, observed)
        # Each time takes the model's evidence for the seconds that are nearest to it.
        edges = np.concatenate([[0], (times[:-1] + times[1:] + 1) // 2, [self.seconds]])
        by_model = np.diff(self._running_log_odds[edges], axis=0)
        by_model -= by_model.max(axis=1, keepdims=True)
        # Every member runs twice, with the answers and without: (times, members, 2, phases).
        by_person = np.zeros((len(times), 1, 2, self.phases))
        by_person[np.searchsorted(times, observed), 0, 0] = log_likelihoods
        log_emissions = by_model[:, None, None] * self._weights[:, None, None] + by_person

        beliefs, log_totals = self._forward_backward(np.exp(log_emissions).repeat(_STATES, axis=-1), times)
        foresight = log_totals[:, 0] - log_totals[:, 1]
        shares = self._probabilities * np.exp(foresight - foresight.max())
        by_state = np.einsum("tms,m->ts", beliefs, shares / shares.sum())
        by_phase = by_state.reshape(len(times), self.phases, -1).sum(axis=-1)
        return np.column_stack([np.interp(np.arange(self.seconds), times, column) for column in by_phase.T])

    def _forward_backward(self, emissions: Values, times: Ids) -> tuple[Values, Values]:
        """The first run's beliefs, (times, members, states), and both runs' log-likelihoods, (members, 2).

        Unlike `PhaseHMM.posterior`, it takes several HMMs at once, and steps of uneven length.
        """
        transitions = [self._transitions[gap] for gap in np.diff(times).tolist()]
        forward, totals = np.empty_like(emissions), np.empty((*emissions.shape[:-1], 1))
        for step, emission in enumerate(emissions):
            belief = (forward[step - 1] @ transitions[step - 1] if step else self._initial[:, None]) * emission
            totals[step] = belief.sum(axis=-1, keepdims=True)
            forward[step] = belief / totals[step]

        scaled = (emissions[:, :, 0] / totals[:, :, 0])[..., None]
        later = np.ones_like(scaled)
        for step in range(len(times) - 1, 0, -1):
            later[step - 1] = transitions[step - 1] @ (later[step] * scaled[step])
        return forward[:, :, 0] * later[..., 0], np.log(totals[..., 0]).sum(axis=0)


def _chain(course: Course, variant: _Variant, phase_seconds: float) -> tuple[Values, Values]:
    """An HMM's initial and transition probabilities, with a step of one second and three states for each phase."""
    course, phases = course.disordered(variant.disorder), len(course.lengths)
    if variant.tempo is None:
        initial = np.outer(course.first_phase, np.full(_STATES, 1 / _STATES))
        hmm = PhaseHMM(initial, np.minimum(_STATES / course.lengths, _FASTEST_ADVANCE), course.next_phase)
        return initial.ravel(), hmm.transitions

    # Here a phase's states are: itself, interrupting the phase before it, and interrupting the phase after it.
    rates, earlier, later = np.zeros((phases, _STATES, phases, _STATES)), np.arange(phases - 1), np.arange(1, phases)
    rates[:, 0, :, 0] = variant.tempo * course.next_phase
    rates[earlier, 0, later, 1] = rates[later, 0, earlier, 2] = variant.interruptions / 2
    rates[later, 1, earlier, 0] = rates[earlier, 2, later, 0] = 1 / _INTERRUPTION_LENGTH
    moves = rates.reshape(phases * _STATES, -1) / phase_seconds
    moves /= np.maximum(moves.sum(axis=1, keepdims=True) / _FASTEST_ADVANCE, 1)
    return np.outer(course.first_phase, [1, 0, 0]).ravel(), moves + np.diag(1 - moves.sum(axis=1))
