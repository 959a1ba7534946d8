"""The memory model's head, in NumPy, so that it runs beside any back end and without PyTorch.

feature -> centring -> linear classifier -> phase chain -> probabilities
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .hmm import PhaseHMM, Values

Floats = NDArray[np.float32]


class RunningCentre:
    """Subtracts a share of the mean of one recording's features so far.

    Patients, scopes and lighting differ more than phases do, and this takes most of that away.
    """

    def __init__(self, share: float) -> None:
        self._share, self._count = share, 0
        self._total: Values | float = 0.0

    def push(self, features: Floats) -> Values:
        """The next steps' features, (steps, width), centred and scaled to length 1."""
        totals = self._total + np.cumsum(features, axis=0, dtype=np.float64)
        counts = self._count + np.arange(1, len(features) + 1)
        self._total, self._count = totals[-1].copy(), self._count + len(features)
        centred = features - self._share * totals / counts[:, None]
        # Early on the mean is nearly the feature itself, and what is left would be too short to count as evidence.
        return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-12)


class PhaseMemory:
    """A trained head.

    Args:
        arrays: The classifier's `weight`, (phases, width), and `bias`, and the fields of a `PhaseHMM`.
        centring: The share of the running mean that is subtracted.
        evidence_weight: What a step's log-probabilities count for. Neighbouring frames are far from independent.
    """

    is_stateful = True

    def __init__(self, arrays: Mapping[str, ArrayLike], centring: float, evidence_weight: float) -> None:
        exact = {name: np.asarray(array, dtype=np.float64) for name, array in arrays.items()}
        self._weight, self._bias = exact["weight"], exact["bias"]
        self.chain = PhaseHMM(exact["starts"], exact["advances"], exact["exits"])
        self.centring = centring
        self.evidence_weight = self.smoothing_weight = evidence_weight

    def start(self) -> "MemoryStream":
        return MemoryStream(self)

    def classify(self, centred: Values) -> Values:
        """Each step's logits, (steps, phases), from its own feature alone."""
        return centred @ self._weight.T + self._bias

    def smooth(self, outputs: Floats, weight: float) -> tuple[NDArray[np.int64], Floats]:
        """Each step's likeliest phase and all probabilities, given the features of the whole recording."""
        evidence = weight * self.classify(RunningCentre(self.centring).push(outputs))
        probabilities = self.chain.forward_backward(evidence).sum(axis=-1).astype(np.float32)
        return probabilities.argmax(axis=-1), probabilities


class MemoryStream:
    """All that is remembered of one recording: a sum of features and a belief. Neither grows with time."""

    def __init__(self, memory: PhaseMemory) -> None:
        self._memory, self._centre = memory, RunningCentre(memory.centring)
        self._belief: Values | None = None

    def push(self, outputs: Floats) -> Floats:
        """The online probabilities, (steps, phases), from the next steps' features, (steps, width)."""
        evidence = self._memory.evidence_weight * self._memory.classify(self._centre.push(outputs))
        beliefs = self._memory.chain.forward(evidence, self._belief)
        self._belief = beliefs[-1].copy()
        return beliefs.sum(axis=-1).astype(np.float32)
