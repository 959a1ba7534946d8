"""Fitting a memory model's head to stored features. There is no search and no randomness: it is counted and solved."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.hmm import PhaseHMM, Values
from ...model.phase_memory import Floats, PhaseMemory, RunningCentre
from ...timeline import UNLABELLED

Ids = NDArray[np.int64]

# Each recording is also shown as if it began this far in, since some do, and their running mean is another.
_LATE_STARTS = (0, 0.2, 0.4, 0.6)
_RULED_OUT_LOGIT = -1e4
_AGAINST_A_LABEL = -20.0
_STEPS_AT_ONCE = 2048


class Example(NamedTuple):
    """One recording: (steps, width) features, and a phase id or -1 for each step."""

    features: Floats
    labels: Ids


def fit_head(
    examples: Sequence[Example], phases: int, states: int, centring: float, evidence_weight: float, shrinkage: float
) -> dict[str, Values]:
    """The arrays of a `PhaseMemory`."""
    classifier = fit_classifier(examples, phases, centring, shrinkage)
    chain = PhaseHMM.count([example.labels[example.labels != UNLABELLED] for example in examples], phases, states)
    if any((example.labels == UNLABELLED).any() for example in examples):
        # Counted without its unlabelled stretches, a phase looks shorter than it is. The first chain fills them in.
        memory = PhaseMemory(classifier | chain.arrays(), centring, evidence_weight)
        chain = PhaseHMM.count([_filled_in(example, memory) for example in examples], phases, states)
    return classifier | chain.arrays()


def fit_classifier(examples: Sequence[Example], phases: int, centring: float, shrinkage: float) -> dict[str, Values]:
    """Linear discriminant analysis in which every phase counts the same, however long it lasts.

    It needs only sums, so memory does not grow with the number of recordings. `shrinkage` times each feature's
    variance is added to its variance within phases: there are about as many features as frames.
    """
    tails = [Example(f[start:], ids[start:]) for f, ids in examples for start in _starts(len(ids))]
    counts = sum(np.bincount(ids[ids != UNLABELLED], minlength=phases) for _, ids in tails)
    present, width = np.flatnonzero(counts), examples[0].features.shape[1]
    sums, squares, products = np.zeros((phases, width)), np.zeros(width), np.zeros((width, width))
    for features, ids in _labelled_steps(tails, centring):
        sums += np.eye(phases)[ids].T @ features
        squares += np.square(features).sum(axis=0)
        balanced = features / np.sqrt(np.take(counts, ids) * len(present))[:, None]
        products += balanced.T @ balanced

    overall, means = sums.sum(axis=0) / np.sum(counts), sums[present] / np.take(counts, present)[:, None]
    variances = np.maximum(squares / np.sum(counts) - overall**2, 1e-12)
    within = products - means.T @ means / len(present) + np.diag(shrinkage * variances)
    weight, bias = np.zeros((phases, width)), np.full(phases, _RULED_OUT_LOGIT)
    weight[present] = np.linalg.solve(within, (means - overall).T).T
    bias[present] = -(weight[present] * (means + overall)).sum(axis=1) / 2
    return {"weight": weight, "bias": bias}


def _starts(steps: int) -> list[int]:
    return [int(share * steps) for share in _LATE_STARTS]


def _labelled_steps(examples: Sequence[Example], centring: float) -> Iterator[tuple[Values, Ids]]:
    """Unlabelled steps count towards the running mean, as they will in prediction, and are then left out."""
    for features, ids in examples:
        centre = RunningCentre(centring)
        for first in range(0, len(ids), _STEPS_AT_ONCE):
            steps = slice(first, first + _STEPS_AT_ONCE)
            is_labelled = ids[steps] != UNLABELLED
            yield centre.push(features[steps])[is_labelled], ids[steps][is_labelled]


def _filled_in(example: Example, memory: PhaseMemory) -> Ids:
    """The labels, with the likeliest phase that agrees with them at each unlabelled step."""
    evidence = memory.evidence_weight * memory.classify(RunningCentre(memory.centring).push(example.features))
    is_labelled = example.labels != UNLABELLED
    evidence[is_labelled] = _AGAINST_A_LABEL
    evidence[is_labelled, example.labels[is_labelled]] = 0
    return np.where(is_labelled, example.labels, memory.hmm.posterior(evidence).argmax(axis=-1))
