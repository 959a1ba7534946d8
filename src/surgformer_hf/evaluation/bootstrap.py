"""How much a figure depends on which videos happened to be in the test set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .frame_scores import Floats, FrameScores, defined_mean

_DRAWS_AT_ONCE = 250


@dataclass(frozen=True)
class Bootstrap:
    """Videos are drawn with replacement. One seed gives the same draws for every method, which pairs them."""

    draws: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.draws <= 100_000 or self.seed < 0:
            raise ValueError("the bootstrap takes from 0 to 100000 draws, and a seed of 0 or more")

    def resample(self, runs: Sequence[FrameScores], measure: str) -> Floats:
        """The figure, averaged over runs, in each draw."""
        count = len(runs[0].videos)
        chosen = np.random.default_rng(self.seed).integers(count, size=(self.draws, count))
        blocks = np.split(chosen, range(_DRAWS_AT_ONCE, self.draws, _DRAWS_AT_ONCE))
        return defined_mean([np.concatenate([run.overall(measure, block) for block in blocks]) for run in runs], axis=0)


def interval(resampled: Floats) -> list[float]:
    defined = resampled[~np.isnan(resampled)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else [np.nan, np.nan]


def p_value(differences: Floats) -> float:
    """Twice the share of draws on the rarer side of zero. One is added, since no finite draw shows that p is 0."""
    defined = differences[~np.isnan(differences)]
    rarer = min(np.sum(defined <= 0), np.sum(defined >= 0))
    return min(1.0, 2 * (rarer + 1) / (len(defined) + 1))
