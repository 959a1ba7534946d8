"""How long phases last, and how far predicted durations are off. Only labelled seconds count, on both sides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .bootstrap import Bootstrap
from .frame_scores import Floats, Rules, Videos, defined_mean, defined_std

_LIMITS = 1.96


def phase_seconds(runs: Sequence[Videos], rules: Rules) -> tuple[Floats, Floats]:
    """The true seconds, (videos, phases), and the predicted ones, (runs, videos, phases), with the videos sorted."""

    def seconds(run: Videos, side: int) -> Floats:
        labelled = (run[name][side][run[name][0] >= 0] for name in sorted(run))
        counts = [np.bincount(ids, minlength=rules.num_phases) for ids in labelled]
        return np.reshape(counts, (-1, rules.num_phases)) / rules.fps

    return seconds(runs[0], 0), np.array([seconds(run, 1) for run in runs])


def score_durations(
    runs: Sequence[Videos], phases: Sequence[str], rules: Rules, bootstrap: Bootstrap
) -> dict[str, dict[str, Any]]:
    """For each phase, Bland and Altman's bias and limits of agreement over the videos where either side has it.

    The limits are those of a single run's errors, since a user gets one model and not the mean of several.
    """
    names, (true, predicted), result = sorted(runs[0]), phase_seconds(runs, rules), {}
    for index, phase in enumerate(phases):
        has, is_given = true[:, index] > 0, predicted[..., index] > 0
        errors = np.where(has | is_given, predicted[..., index] - true[:, index], np.nan)
        bias = bootstrap.mean(defined_mean(errors, axis=0), names)
        reach = _LIMITS * np.sqrt(defined_mean([defined_std(run) ** 2 for run in errors]))
        result[phase] = {
            "videos": has.sum(),
            "true_seconds": defined_mean(true[has, index]),
            "bias_seconds": bias.value,
            "bias_interval": bias.interval(),
            "limits_of_agreement": [bias.value - reach, bias.value + reach],
            "missed": np.sum(has & ~is_given) / len(runs),
            "invented": np.sum(~has & is_given) / len(runs),
        }
    return result
