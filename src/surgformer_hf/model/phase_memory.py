"""The memory model's head, in NumPy, so that it runs beside any back end and without PyTorch.

feature -> centring -> classifier -> HMM -> temperature -> probabilities
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .hmm import FixedLagSmoother, Ids, PhaseHMM, Values, log_softmax
from .memory_classifiers import Arrays, start_classifier

Floats = NDArray[np.float32]

_STEPS_AT_ONCE = 512
_LEAST_PROBABILITY = 1e-100


@dataclass(frozen=True)
class HeadSettings:
    """What a head needs besides its arrays. `SurgformerMemoryConfig` has the same fields, and explains them."""

    centring: float
    evidence_weight: float
    smoothing_weight: float | None = None
    online_hmm: bool = True
    online_temperature: float = 1.0
    smoothing_temperature: float = 1.0
    least_steps: Sequence[int] | None = None
    familiar_limit: float | None = None

    def stored(self) -> dict[str, Any]:
        """Without those at their defaults. Fingerprints are taken of this, so a new field leaves old ones unchanged."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


class RunningCentre:
    """Subtracts a share of the mean of one recording's features so far.

    Patients, scopes and lighting differ more than phases do, and this takes most of that away.
    """

    def __init__(self, share: float) -> None:
        self._share, self._count = share, 0
        self._total: Values | float = 0.0

    def push(self, features: Floats) -> Values:
        """The next steps' features, (steps, width), centred and scaled to length 1."""
        totals = features.astype(np.float64)
        for step in range(1, len(totals)):  # `np.cumsum` goes down each column, which takes seven times as long.
            totals[step] += totals[step - 1]
        totals += self._total
        counts = self._count + np.arange(1, len(features) + 1)
        self._total, self._count = totals[-1].copy(), self._count + len(features)
        centred = features - totals * (self._share / counts[:, None])
        # Early on the mean is nearly the feature itself, and what is left would be too short to count as evidence.
        return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-12)


class PhaseMemory:
    """A trained head.

    Args:
        arrays: Those of a classifier and of a `PhaseHMM`, and perhaps those of `unfamiliarity`.
        settings: The fields of `HeadSettings`.
    """

    is_stateful = True

    def __init__(self, arrays: Mapping[str, ArrayLike], **settings: Any) -> None:
        self.arrays = {name: np.asarray(array, dtype=np.float64) for name, array in arrays.items()}
        self.settings = HeadSettings(**settings)
        self.hmm = PhaseHMM.from_arrays(self.arrays)
        self.smoothing_weight = self.settings.smoothing_weight or self.settings.evidence_weight
        self.least_steps = self.settings.least_steps
        self.is_calibrated = self.settings.online_temperature != 1

    def start(self, delay_steps: int = 0) -> "MemoryStream":
        return MemoryStream(self, delay_steps)

    def classify(self, outputs: Floats) -> Values:
        """The logits of a whole recording."""
        centre, classifier = RunningCentre(self.settings.centring), start_classifier(self.arrays)
        return np.concatenate([classifier.push(centre.push(piece)) for piece in in_pieces(outputs)])

    def emissions_and_hmm(self, outputs: Floats) -> tuple[Values, PhaseHMM]:
        return phase_log_probabilities(self.classify(outputs), self.hmm), self.hmm

    def smooth(self, outputs: Floats, weight: float) -> tuple[Ids, Floats]:
        posterior = self.hmm.posterior(weight * self.classify(outputs))
        probabilities = calibrated(posterior, self.settings.smoothing_temperature).astype(np.float32)
        return probabilities.argmax(axis=-1), probabilities

    def count_unfamiliar(self, outputs: Floats) -> int:
        limit = self.settings.familiar_limit
        return 0 if limit is None else int((unfamiliarity(outputs, self.arrays) > limit).sum())

    def is_unfamiliar(self, outputs: Floats) -> bool | None:
        return self.verdict(self.count_unfamiliar(outputs), len(outputs))

    def verdict(self, unfamiliar_steps: int, steps: int) -> bool | None:
        """A recording is unfamiliar if most of its steps are. Smoke or a look outside does not make it so."""
        return None if self.settings.familiar_limit is None or not steps else 2 * unfamiliar_steps > steps


class MemoryStream:
    """All that is remembered of one recording. None of it grows with time."""

    def __init__(self, memory: PhaseMemory, delay_steps: int) -> None:
        settings = memory.settings
        self._memory, self._centre = memory, RunningCentre(settings.centring)
        self._classifier, self._smoother = start_classifier(memory.arrays), FixedLagSmoother(memory.hmm, delay_steps)
        self._uses_hmm = settings.online_hmm or delay_steps > 0
        self._weight, self._temperature = settings.evidence_weight, settings.online_temperature
        if delay_steps and not settings.online_hmm:
            self._weight, self._temperature = memory.smoothing_weight, settings.smoothing_temperature
        self._steps = self._unfamiliar_steps = 0

    @property
    def unfamiliar(self) -> bool | None:
        return self._memory.verdict(self._unfamiliar_steps, self._steps)

    def push(self, outputs: Floats) -> Floats:
        self._steps += len(outputs)
        self._unfamiliar_steps += self._memory.count_unfamiliar(outputs)
        logits = np.concatenate([self._classifier.push(self._centre.push(piece)) for piece in in_pieces(outputs)])
        if self._uses_hmm:
            return self._calibrated(self._smoother.push(self._weight * logits))
        return self._calibrated(np.exp(phase_log_probabilities(logits, self._memory.hmm)))

    def finish(self) -> Floats:
        return self._calibrated(self._smoother.finish())

    def _calibrated(self, probabilities: Values) -> Floats:
        return calibrated(probabilities, self._temperature).astype(np.float32)


def calibrated(probabilities: Values, temperature: float) -> Values:
    """Divides the log-odds of the likeliest phase, where they are above 0, by the temperature.

    Unlike tempering all phases alike, this keeps the order of the steps by confidence, which tells right from wrong.

    >>> calibrated(np.array([[0.9, 0.1], [0.5, 0.5]]), 2).round(2).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    if temperature == 1:
        return probabilities
    is_top = np.arange(probabilities.shape[-1]) == probabilities.argmax(axis=-1, keepdims=True)
    others = np.where(is_top, 0, np.maximum(probabilities, _LEAST_PROBABILITY))
    odds = probabilities.max(axis=-1, keepdims=True) / others.sum(axis=-1, keepdims=True)
    doubt = 1 / (1 + np.where(odds > 1, odds ** (1 / temperature), odds))
    shares = others ** (1 / max(temperature, 1))
    return np.where(is_top, 1 - doubt, doubt * shares / shares.sum(axis=-1, keepdims=True))


def phase_log_probabilities(logits: Values, hmm: PhaseHMM) -> Values:
    """From logits for each phase, or for each of its states."""
    return np.logaddexp.reduce(log_softmax(logits).reshape(len(logits), len(hmm.advance), -1), axis=-1)


def unfamiliarity(features: Floats, arrays: Arrays) -> Values:
    """Each feature's distance from the space that holds most of the training features: their principal components."""
    distances = []
    for piece in in_pieces(features):
        offsets = piece - arrays["familiar_mean"]
        explained = np.square(offsets @ arrays["familiar_components"].T).sum(axis=-1)
        distances.append(np.sqrt(np.maximum(np.square(offsets).sum(axis=-1) - explained, 0)))
    return np.concatenate(distances)


def in_pieces(features: Floats) -> Iterator[Floats]:
    """Hours of features would take gigabytes in double precision."""
    return (features[first : first + _STEPS_AT_ONCE] for first in range(0, len(features), _STEPS_AT_ONCE))
