"""A Surgformer's head: its probabilities as they are, or weighed against how phases follow each other."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..evaluation.frame_scores import Rules, score_frames
from ..model.hmm import FixedLagSmoother, PhaseHMM, Values, least_totals, log_softmax, tempered
from ..timeline import UNLABELLED, Timeline
from .predictor import Floats, Ints

# Neighbouring seconds show nearly the same thing, so each is worth much less than an independent observation.
DEFAULT_WEIGHT = 0.25
# About the cost of a real transition when phases last five minutes: log(300).
SWITCH_COST = 6.0

_WEIGHTS_TO_TRY = (DEFAULT_WEIGHT, 0.5, 0.1, 1.0, 0.05, 0.02)
_TRANSITION_PRIOR, _START_PRIOR = 0.001, 0.01
_LEAST_PROBABILITY = 1e-6
# A few held-out videos that happen to be all right are no ground for certainty, so the range hardly goes below 1.
_COLDEST, _HOTTEST, _HALVINGS = 0.5, 32.0, 12


def count_transitions(timelines: Iterable[Timeline], num_phases: int) -> dict[str, Any]:
    """How often each phase opens a video and follows each phase from one second to the next, and its least total."""
    recordings = [timeline.phase_ids[timeline.phase_ids != UNLABELLED] for timeline in timelines]
    starts, transitions = np.zeros(num_phases, dtype=int), np.zeros((num_phases, num_phases), dtype=int)
    for ids in recordings:
        np.add.at(starts, ids[:1], 1)
        np.add.at(transitions, (ids[:-1], ids[1:]), 1)
    return {
        "start_counts": starts.tolist(),
        "transition_counts": transitions.tolist(),
        "least_steps": least_totals(recordings, num_phases),
    }


def viterbi(log_emissions: NDArray[np.floating], counts: Mapping[str, Any] | None) -> Ints:
    """The best path through (seconds, phases). Without counts, every switch has the same cost."""
    seconds, phases = log_emissions.shape
    log_initial, log_transitions = _log_probabilities(counts, phases)
    came_from = np.zeros((seconds, phases), dtype=np.int16)
    best = log_initial + log_emissions[0]
    for second in range(1, seconds):
        candidates = best[:, None] + log_transitions
        came_from[second] = candidates.argmax(axis=0)
        best = candidates.max(axis=0) + log_emissions[second]
    path = np.empty(seconds, dtype=np.int64)
    path[-1] = best.argmax()
    for second in range(seconds - 1, 0, -1):
        path[second - 1] = came_from[second, path[second]]
    return path


class ClipHead:
    """The head of a model without a memory, whose network gives the probabilities itself.

    Args:
        learnt: What `count_transitions` and `calibrate` gave in training, if anything.
    """

    is_stateful = False

    def __init__(self, learnt: Mapping[str, Any] | None) -> None:
        self._learnt = learnt or {}
        self.smoothing_weight: float = self._learnt.get("weight", DEFAULT_WEIGHT)
        self.temperature: float = self._learnt.get("temperature", 1)
        self.is_calibrated = self.temperature != 1
        self.smoothing_temperature: float = self._learnt.get("smoothing_temperature", 1)
        self.least_steps: list[int] | None = self._learnt.get("least_steps")

    def start(self, delay_steps: int = 0) -> "ClipStream":
        return ClipStream(self, delay_steps)

    def emissions_and_hmm(self, outputs: Floats) -> tuple[Values, PhaseHMM]:
        phases = outputs.shape[1]
        initial, transitions = (np.exp(log_softmax(logs)) for logs in _log_probabilities(self._learnt, phases))
        changes = transitions * (1 - np.eye(phases))
        advance = changes.sum(axis=1)
        return _log_emissions(outputs), PhaseHMM(initial[:, None], advance, changes / advance[:, None])

    def smooth(self, outputs: Floats, weight: float) -> tuple[Ints, Floats]:
        """Viterbi's phases. The probabilities are the HMM's if training calibrated them, and else the network's."""
        log_emissions, hmm = self.emissions_and_hmm(outputs)
        phase_ids = viterbi(weight * log_emissions, self._learnt)
        if "smoothing_temperature" not in self._learnt:
            return phase_ids, outputs
        return phase_ids, tempered(hmm.posterior(weight * log_emissions), self.smoothing_temperature).astype(np.float32)

    def is_unfamiliar(self, outputs: Floats) -> bool | None:
        """Probabilities do not show it."""
        return None


class ClipStream:
    """Only an answer with a delay goes through the HMM."""

    unfamiliar = None

    def __init__(self, head: ClipHead, delay_steps: int) -> None:
        self._head, self._delay_steps, self._phases = head, delay_steps, 0
        self._smoother: FixedLagSmoother | None = None

    def push(self, outputs: Floats) -> Floats:
        self._phases = outputs.shape[1]
        if not self._delay_steps:
            return tempered(outputs.astype(np.float64), self._head.temperature).astype(np.float32)
        log_emissions, hmm = self._head.emissions_and_hmm(outputs)
        self._smoother = self._smoother or FixedLagSmoother(hmm, self._delay_steps)
        return self._calibrated(self._smoother.push(self._head.smoothing_weight * log_emissions))

    def finish(self) -> Floats:
        return self._calibrated(self._smoother.finish() if self._smoother else np.empty((0, self._phases)))

    def _calibrated(self, posterior: Values) -> Floats:
        return tempered(posterior, self._head.smoothing_temperature).astype(np.float32)


def _choose_weight(validation: Mapping[str, tuple[Timeline, Timeline]], counts: Mapping[str, Any]) -> float:
    """The weight with the best strict Jaccard on (truth, prediction) pairs; the default wins a tie."""

    def jaccard(weight: float) -> float:
        videos = {
            name: (truth.phase_ids, ClipHead(counts).smooth(prediction.probabilities, weight)[0])
            for name, (truth, prediction) in validation.items()
            if prediction.probabilities is not None
        }
        return float(score_frames(videos, "strict", Rules(len(counts["start_counts"]))).overall("jaccard"))

    return max(_WEIGHTS_TO_TRY, key=jaccard)


def calibrate(validation: Mapping[str, tuple[Timeline, Timeline]], counts: Mapping[str, Any]) -> dict[str, float]:
    """The smoothing weight and both temperatures, from (truth, prediction) pairs with the network's probabilities."""
    weight, head = _choose_weight(validation, counts), ClipHead(counts)
    online, smoothed, labels = [], [], []
    for truth, prediction in validation.values():
        assert prediction.probabilities is not None
        is_labelled = truth.phase_ids != UNLABELLED
        log_emissions, hmm = head.emissions_and_hmm(prediction.probabilities)
        online.append(prediction.probabilities[is_labelled].astype(np.float64))
        smoothed.append(hmm.posterior(weight * log_emissions)[is_labelled])
        labels.append(truth.phase_ids[is_labelled])
    return {
        "weight": weight,
        "temperature": fit_temperature(np.concatenate(online), np.concatenate(labels)),
        "smoothing_temperature": fit_temperature(np.concatenate(smoothed), np.concatenate(labels)),
    }


def fit_temperature(
    probabilities: Values, labels: Ints, apply: Callable[[Values, float], Values] = tempered, error_share: float = 1.0
) -> float:
    """The temperature at which the mean confidence of these held-out steps is their accuracy.

    The least log loss would be ruled by a few very sure errors, and leave all other answers far too unsure.

    Args:
        error_share: Of these errors, how many the final model is expected to make.

    >>> fit_temperature(np.tile([0.9, 0.1], (4, 1)), np.array([0, 0, 0, 1]))
    2.0
    """
    accuracy = 1 - error_share * (probabilities.argmax(axis=-1) != labels).mean()
    low, high = _COLDEST, _HOTTEST
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        is_too_sure = apply(probabilities, middle).max(axis=-1).mean() > accuracy
        low, high = (middle, high) if is_too_sure else (low, middle)
    return round((low * high) ** 0.5, 2)


def _log_emissions(probabilities: Floats) -> Values:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY, dtype=np.float64))


def _log_probabilities(counts: Mapping[str, Any] | None, phases: int) -> tuple[Values, Values]:
    """Of the first phase, and of each transition."""
    fixed_costs = SWITCH_COST * (np.eye(phases) - 1)
    if not counts:
        return np.zeros(phases), fixed_costs
    transitions = np.array(counts["transition_counts"])
    log_transitions = log_softmax(np.log(transitions + _TRANSITION_PRIOR))
    # A phase that training never saw would otherwise be as quick to leave as to stay in.
    unseen = ~transitions.any(axis=1)
    log_transitions[unseen] = fixed_costs[unseen]
    return log_softmax(np.log(np.array(counts["start_counts"]) + _START_PRIOR)), log_transitions
