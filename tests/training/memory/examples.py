"""Operations as bare features, whose phases differ by construction."""

import numpy as np

from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.choosing import fit_head
from surgformer_hf.training.memory.fitting import Example

WIDTH = 12
LOOKS = np.random.default_rng(0).normal(size=(4, WIDTH))


def example(features, labels, name):
    return Example(lambda: features.astype(np.float32), labels, str(name), labels)


def operation(seed, lengths=(20, 60, 10, 30), noise=1.0):
    """Each phase has its look, and each patient too."""
    random = np.random.default_rng(seed)
    labels = np.arange(len(lengths)).repeat(lengths)
    return example(
        LOOKS[labels] + random.normal(0, 2, WIDTH) + random.normal(0, noise, (len(labels), WIDTH)), labels, seed
    )


def gestures(seed, count=20):
    """Two gestures that pass through the same three looks, in opposite orders. A third has its own."""
    random = np.random.default_rng(seed)
    order = np.stack([random.integers(0, 2, count), np.full(count, 2)], axis=1).ravel()
    looks = np.array([[0, 1, 2], [2, 1, 0], [3, 3, 3]])[order].ravel().repeat(2)
    return example(LOOKS[looks] + random.normal(0, 0.3, (len(looks), WIDTH)), order.repeat(6), seed)


def fitted(examples, phases=4, seed=0, **given):
    return fit_head(examples, phases, MemoryArguments(**given), seed)


def accuracy(answer, examples):
    """`answer` gives the probabilities for some features."""
    return np.mean([(answer(own.read_features()).argmax(-1) == own.labels).mean() for own in examples])
