"""Whether a model's confidence, the probability that it gives to the phase that it names, can be believed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..timeline import UNLABELLED, Timeline
from .frame_scores import Floats, defined_mean, to_plain

SURE = 0.9

_LEAST_PROBABILITY = 1e-6  # Results are stored with six decimals.
_BINS = 10


def confidence_scores(pairs: Iterable[tuple[Timeline, Timeline]]) -> dict[str, Any]:
    """Over all labelled seconds of (truth, prediction) pairs together. All but `log_loss` and `auroc` are percentages.

    `sure_errors` is the share of the errors that are made at a confidence of 0.9 or more. `auroc` is the chance that a
    right second has more confidence than a wrong one. `bins` are those of a reliability diagram.
    """
    right, confidence, of_truth = map(np.concatenate, zip(*(_by_second(*pair) for pair in pairs), strict=True))
    bin_of = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    scores = {
        "accuracy": 100 * right.mean(),
        "mean_confidence": 100 * confidence.mean(),
        "sure_errors": 100 * defined_mean(confidence[~right] >= SURE),
        "log_loss": -np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean(),
        "auroc": _auroc(confidence[right], confidence[~right]),
        "bins": [
            {
                "share": 100 * in_bin.mean(),
                "confidence": 100 * confidence[in_bin].mean(),
                "accuracy": 100 * right[in_bin].mean(),
            }
            for in_bin in (bin_of == number for number in np.unique(bin_of))
        ],
    }
    return to_plain(scores)


def _by_second(truth: Timeline, prediction: Timeline) -> tuple[NDArray[np.bool_], Floats, Floats]:
    assert prediction.probabilities is not None
    labelled = np.flatnonzero(truth.phase_ids != UNLABELLED)
    true, named = truth.phase_ids[labelled], prediction.phase_ids[labelled]
    probabilities = prediction.probabilities.astype(float)
    return true == named, probabilities[labelled, named], probabilities[labelled, true]


def _auroc(of_right: Floats, of_wrong: Floats) -> float:
    """A tie counts as half."""
    if not len(of_right) or not len(of_wrong):
        return np.nan
    of_wrong = np.sort(of_wrong)
    below, up_to = np.searchsorted(of_wrong, of_right), np.searchsorted(of_wrong, of_right, side="right")
    return float((below + up_to).mean() / 2 / len(of_wrong))
