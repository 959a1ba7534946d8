"""The memory model's head, in NumPy, so that it runs beside any back end and without PyTorch.

feature -> centring -> linear classifier -> HMM -> probabilities
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .hmm import FixedLagSmoother, PhaseHMM, Values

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
        self.hmm = PhaseHMM.from_arrays(exact)
        self.least_steps = None
        self.centring = centring
        self.evidence_weight = self.smoothing_weight = evidence_weight

    def start(self, delay_steps: int = 0) -> "MemoryStream":
        return MemoryStream(self, delay_steps)

    def emissions_and_hmm(self, outputs: Floats) -> tuple[Values, PhaseHMM]:
        logits = self.classify(RunningCentre(self.centring).push(outputs))
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True), self.hmm

    def is_unfamiliar(self, outputs: Floats) -> bool | None:
        return None

    def classify(self, centred: Values) -> Values:
        """Each step's logits, (steps, phases), from its own feature alone."""
        return centred @ self._weight.T + self._bias

    def smooth(self, outputs: Floats, weight: float) -> tuple[NDArray[np.int64], Floats]:
        """Each step's likeliest phase and all probabilities, given the features of the whole recording."""
        probabilities = self.hmm.posterior(weight * self.emissions_and_hmm(outputs)[0]).astype(np.float32)
        return probabilities.argmax(axis=-1), probabilities


class MemoryStream:
    """All that is remembered of one recording: a sum of features and a belief. Neither grows with time."""

    unfamiliar = None

    def __init__(self, memory: PhaseMemory, delay_steps: int) -> None:
        self._memory, self._centre = memory, RunningCentre(memory.centring)
        self._smoother = FixedLagSmoother(memory.hmm, delay_steps)

    def push(self, outputs: Floats) -> Floats:
        logits = self._memory.classify(self._centre.push(outputs))
        return self._smoother.push(self._memory.evidence_weight * logits).astype(np.float32)

    def finish(self) -> Floats:
        return self._smoother.finish().astype(np.float32)
