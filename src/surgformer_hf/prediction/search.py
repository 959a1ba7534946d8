"""Coarse-to-fine search: label a grid of seconds, and look closer only where the answer changes or is unsure."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..runtime.predictor import Predictor

Classify = Callable[[NDArray[np.int64]], NDArray[np.float32]]

# A memory carries a mistake forward, so it is looked at more often, and is trusted only where it is sure.
_MEMORY_GRID_SECONDS = 16
# A calibrated memory seldom says 0.95, so that limit would have nearly every step looked at.
_SURE_IF_CALIBRATED, _SURE_OTHERWISE = 0.8, 0.95


@dataclass(frozen=True)
class Search:
    """A phase shorter than `grid_seconds` can fall between two grid points that agree, and be missed."""

    grid_seconds: int = 32
    min_confidence: float = 0.5

    @classmethod
    def suited_to(cls, predictor: Predictor, **chosen: Any) -> "Search":
        """With the chosen fields, and otherwise the defaults for that kind of model."""
        step_seconds = predictor.settings.step_seconds
        if predictor.head.is_stateful:
            grid_steps = max(_MEMORY_GRID_SECONDS // step_seconds, 1)
            sure = _SURE_IF_CALIBRATED if predictor.head.is_calibrated else _SURE_OTHERWISE
            chosen = {"grid_seconds": grid_steps * step_seconds, "min_confidence": sure} | chosen
        search = cls(**chosen)
        search.stride(step_seconds)
        return search

    def stride(self, step_seconds: int) -> int:
        """The grid in steps."""
        if self.grid_seconds % step_seconds:
            raise InputError(f"the grid must be a multiple of the model's {step_seconds} s, not {self.grid_seconds}")
        return self.grid_seconds // step_seconds

    def steps_in_doubt(self, probabilities: NDArray[np.float32], reach: int) -> NDArray[np.bool_]:
        """The steps within `reach` of one that starts a new phase or is unsure."""
        phase_ids = probabilities.argmax(-1)
        is_new = np.diff(phase_ids, prepend=phase_ids[0]) != 0
        is_unsure = probabilities.max(-1) < self.min_confidence
        return np.convolve(is_new | is_unsure, np.ones(2 * reach + 1))[reach:-reach] > 0

    def fill(
        self, classify: Classify, first: int, last: int, probabilities: NDArray[np.float32], computed: NDArray[np.bool_]
    ) -> None:
        """Fill in the seconds from `first` to `last`, inclusive. Each round of bisection is one call to `classify`."""

        def compute(seconds: list[int]) -> None:
            if new := [second for second in seconds if not computed[second]]:
                probabilities[new], computed[new] = classify(np.array(new)), True

        grid = [*range(first, last, self.grid_seconds), last]
        compute(grid)
        spans = list(pairwise(grid))
        while spans:
            halves = []
            for left, right in spans:
                if self._needs_bisecting(right - left, probabilities[left], probabilities[right]):
                    halves += [(left, (left + right) // 2), ((left + right) // 2, right)]
                else:  # Both ends favour one phase, and so does any blend of them.
                    probabilities[left : right + 1] = np.linspace(
                        probabilities[left], probabilities[right], right - left + 1
                    )
            compute([middle for _, middle in halves[::2]])
            spans = halves

    def _needs_bisecting(self, length: int, left: NDArray[np.float32], right: NDArray[np.float32]) -> bool:
        # Doubt buys one extra look and no more, or an unsure model would be run on every second.
        is_unsure = min(left.max(), right.max()) < self.min_confidence and 2 * length > self.grid_seconds + 1
        return length > 1 and bool(left.argmax() != right.argmax() or is_unsure)
