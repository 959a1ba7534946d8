"""The memory model's two classifiers, in NumPy. Each takes one recording's centred features, a few steps at a time.

Both give a logit for each phase or, if they were trained so, for each state of each phase.
"""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from .hmm import Values, log_softmax

Arrays = Mapping[str, Values]

KERNEL_SIZE = 3


def start_classifier(arrays: Arrays) -> "LinearClassifier | TemporalConvNet":
    return LinearClassifier(arrays) if "weight" in arrays else TemporalConvNet(arrays)


class LinearClassifier:
    """Weighs a step's feature and, if there is a `previous_weight`, that of the step before, which shows movement."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._carried: Values | None = None

    def push(self, features: Values) -> Values:
        logits = features @ self._arrays["weight"].T + self._arrays["bias"]
        if "previous_weight" not in self._arrays:
            return logits
        for_next = features @ self._arrays["previous_weight"].T
        carried = for_next[:1] if self._carried is None else self._carried  # The first step follows itself.
        self._carried = for_next[-1:].copy()
        return logits + np.concatenate([carried, for_next[:-1]])


class TemporalConvNet:
    """A causal temporal convolutional network (TCN). Each later stage refines the probabilities of the one before."""

    def __init__(self, arrays: Arrays) -> None:
        prefixes = takewhile(lambda prefix: f"{prefix}input_weight" in arrays, (f"stage{n}_" for n in count()))
        self._stages = [
            _Stage({name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)})
            for prefix in prefixes
        ]

    def push(self, features: Values) -> Values:
        logits = self._stages[0].push(features)
        for stage in self._stages[1:]:
            logits = stage.push(np.exp(log_softmax(logits)))
        return logits


class _Stage:
    """Residual layers, of which the n-th sees this step and those 2ⁿ and 2 × 2ⁿ before. Each keeps just that past."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        layers, width = arrays["dilated_bias"].shape
        self._pasts = [np.zeros(((KERNEL_SIZE - 1) * 2**layer, width)) for layer in range(layers)]

    def push(self, inputs: Values) -> Values:
        arrays, steps = self._arrays, len(inputs)
        hidden = inputs @ arrays["input_weight"].T + arrays["input_bias"]
        for layer, past in enumerate(self._pasts):
            seen = np.concatenate([past, hidden])
            self._pasts[layer] = seen[steps:].copy()
            taps = np.hstack([seen[tap * 2**layer :][:steps] for tap in range(KERNEL_SIZE)])
            active = np.maximum(taps @ arrays["dilated_weight"][layer].T + arrays["dilated_bias"][layer], 0)
            hidden = hidden + active @ arrays["pointwise_weight"][layer].T + arrays["pointwise_bias"][layer]
        return hidden @ arrays["output_weight"].T + arrays["output_bias"]
