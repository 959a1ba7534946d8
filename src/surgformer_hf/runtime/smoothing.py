"""The likeliest sequence of phases, given each second's probabilities and how phases follow each other."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..evaluation.frame_scores import Rules, score_frames
from ..timeline import UNLABELLED, Timeline

# Neighbouring seconds show nearly the same thing, so each is worth much less than an independent observation.
DEFAULT_WEIGHT = 0.25
# About the cost of a real transition when phases last five minutes: log(300).
SWITCH_COST = 6.0

_WEIGHTS_TO_TRY = (DEFAULT_WEIGHT, 0.5, 0.1, 1.0, 0.05, 0.02)
_TRANSITION_PRIOR, _START_PRIOR = 0.001, 0.01


def count_transitions(timelines: Iterable[Timeline], num_phases: int) -> dict[str, Any]:
    """How often each phase opens a video, and follows each phase from one second to the next."""
    starts, transitions = np.zeros(num_phases, dtype=int), np.zeros((num_phases, num_phases), dtype=int)
    for timeline in timelines:
        ids = timeline.phase_ids[timeline.phase_ids != UNLABELLED]
        np.add.at(starts, ids[:1], 1)
        np.add.at(transitions, (ids[:-1], ids[1:]), 1)
    return {"start_counts": starts.tolist(), "transition_counts": transitions.tolist()}


def viterbi(log_likelihoods: NDArray[np.floating], counts: Mapping[str, Any] | None) -> NDArray[np.int64]:
    """The best path through (seconds, phases). Without counts, every switch has the same cost."""
    seconds, phases = log_likelihoods.shape
    if counts:
        log_start = _log_shares(np.array(counts["start_counts"]) + _START_PRIOR)
        log_transition = _log_shares(np.array(counts["transition_counts"]) + _TRANSITION_PRIOR)
        # A phase that training never saw would otherwise be as quick to leave as to stay in.
        unseen = ~np.array(counts["transition_counts"]).any(axis=1)
        log_transition[unseen] = (SWITCH_COST * (np.eye(phases) - 1))[unseen]
    else:
        log_start, log_transition = np.zeros(phases), SWITCH_COST * (np.eye(phases) - 1)

    came_from = np.zeros((seconds, phases), dtype=np.int16)
    best = log_start + log_likelihoods[0]
    for second in range(1, seconds):
        candidates = best[:, None] + log_transition
        came_from[second] = candidates.argmax(axis=0)
        best = candidates.max(axis=0) + log_likelihoods[second]
    path = np.empty(seconds, dtype=np.int64)
    path[-1] = best.argmax()
    for second in range(seconds - 1, 0, -1):
        path[second - 1] = came_from[second, path[second]]
    return path


class ClipHead:
    """The head of a model without a memory, whose network gives the probabilities itself."""

    is_stateful = False

    def __init__(self, learnt: Mapping[str, Any] | None) -> None:
        self.learnt = learnt
        self.smoothing_weight: float = (learnt or {}).get("weight", DEFAULT_WEIGHT)

    def start(self) -> "ClipHead":
        return self

    def push(self, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        return outputs

    def smooth(self, outputs: NDArray[np.float32], weight: float) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Viterbi's phases. The probabilities stay the model's."""
        return viterbi(weight * np.log(np.maximum(outputs, 1e-6, dtype=np.float64)), self.learnt), outputs


def check_weight(weight: float | None) -> float | None:
    if weight is not None and not 0 < weight < np.inf:
        raise InputError(f"the smoothing weight must be above 0, not {weight}")
    return weight


def choose_weight(validation: Mapping[str, tuple[Timeline, Timeline]], counts: Mapping[str, Any]) -> float:
    """The weight with the best strict Jaccard on (truth, prediction) pairs; the default wins a tie."""

    def jaccard(weight: float) -> float:
        videos = {
            name: (truth.phase_ids, ClipHead(counts).smooth(prediction.probabilities, weight)[0])
            for name, (truth, prediction) in validation.items()
            if prediction.probabilities is not None
        }
        return float(score_frames(videos, "strict", Rules(len(counts["start_counts"]))).overall("jaccard"))

    return max(_WEIGHTS_TO_TRY, key=jaccard)


def _log_shares(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log(counts / counts.sum(axis=-1, keepdims=True))
