"""How much a figure depends on which operations happened to be tested, and on the luck of a training run.

The bootstrap gives only the standard error. Its percentiles are far too narrow for few operations, so intervals and
p-values come from Student's t.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .frame_scores import Floats, defined_mean, defined_std, weighted_mean

Figure = Callable[[Floats], Floats]
"""From (draws, videos) weights, which say how often each video was drawn, to a figure for each draw."""

_DRAWS_AT_ONCE = 250


class Spread(NamedTuple):
    """The variance that one source of chance gives a figure, and the degrees of freedom of that variance."""

    variance: float
    degrees: float


@dataclass(frozen=True)
class Estimate:
    """A figure, with each source of its error.

    >>> [round(end, 2) for end in Estimate(10, (Spread(1, 4),)).interval()]
    [7.22, 12.78]
    """

    value: float
    spreads: tuple[Spread, ...]

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference from a figure that was measured on other operations."""
        return Estimate(self.value - other.value, self.spreads + other.spreads)

    @property
    def has_interval(self) -> bool:
        """Whether the error is known, and is more than nothing."""
        return self._error()[0] > 0

    def reach(self) -> float:
        """Half the width of the 95% interval."""
        from scipy.special import stdtrit  # It takes as long to import as scoring does.

        error, degrees = self._error()
        return float(stdtrit(degrees, 0.975)) * error

    def interval(self) -> list[float]:
        reach = self.reach()
        return [self.value - reach, self.value + reach]

    def percent_interval(self) -> list[float]:
        """Scores near 0 or 100 trail off towards the middle, so that end is set on the logit scale."""
        from scipy.special import expit, logit

        low, high = self.interval()
        if 0 < (share := self.value / 100) < 1:
            reach = (high - self.value) / 100 / (share * (1 - share))
            low, high = min(low, 100 * expit(logit(share) - reach)), max(high, 100 * expit(logit(share) + reach))
        return np.clip([low, high], 0, 100).tolist()

    def as_difference(self, least_p: float = 0) -> dict[str, Any]:
        from scipy.special import stdtr

        error, degrees = self._error()
        # Rounding leaves two equal figures a difference and an error that are both next to nothing.
        t = 0 if abs(self.value) < 1e-9 else abs(self.value) / max(error, 1e-12)
        p_value = np.nan if math.isnan(error) else max(2 * float(stdtr(degrees, -t)), least_p)
        return {"difference": self.value, "interval": self.interval(), "p_value": p_value}

    def _error(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Welch and Satterthwaite."""
        total = sum(spread.variance for spread in self.spreads)
        if not total > 0:
            return total, 1
        return math.sqrt(total), 1 / sum((spread.variance / total) ** 2 / spread.degrees for spread in self.spreads)


@dataclass(frozen=True)
class Bootstrap:
    """Whole operations are drawn, with replacement. One seed gives every method the same draws, which pairs them.

    Attributes:
        operation_of: For the videos that are not independent, such as one surgeon's, a name that they share.
    """

    draws: int = 2000
    seed: int = 0
    operation_of: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.draws == 0 or 2 <= self.draws <= 100_000) or self.seed < 0:
            raise InputError("the bootstrap takes 0 draws or from 2 to 100000, and a seed of 0 or more")

    def operations(self, videos: Sequence[str]) -> list[list[str]]:
        members = defaultdict(list)
        for video in videos:
            members[self.operation_of.get(video, video)].append(video)
        return list(members.values())

    def can_resample(self, videos: Sequence[str]) -> bool:
        return self.draws > 0 and len(self.operations(videos)) > 1

    def estimate(self, figure: Figure, videos: Sequence[str]) -> Estimate:
        """Its interval is undefined where nothing can be resampled."""
        value = float(figure(np.ones((1, len(videos))))[0])
        if not self.can_resample(videos):
            return Estimate(value, (Spread(np.nan, 1),))
        operations = self.operations(videos)
        number_of = {video: number for number, members in enumerate(operations) for video in members}
        numbers = [number_of[video] for video in videos]
        drawn = [figure(block[:, numbers].astype(float)) for block in _draw(len(operations), self.draws, self.seed)]
        # A few large operations among small ones carry the figure, and so count as fewer (Kish).
        effective_count = len(videos) ** 2 / sum(len(members) ** 2 for members in operations)
        return Estimate(value, (Spread(defined_std(np.concatenate(drawn)) ** 2, max(effective_count - 1, 1)),))

    def mean(self, values: Floats, videos: Sequence[str]) -> Estimate:
        """Of a figure for each video; those with NaN are left out."""
        defined = np.flatnonzero(~np.isnan(values))
        return self.estimate(
            lambda weights: weighted_mean(values[defined], weights), [videos[i] for i in defined.tolist()]
        )

    def over_runs(self, runs: Sequence[Figure], videos: Sequence[str], minus: Sequence[Figure] = ()) -> Estimate:
        """The mean of one method's runs, `minus` that of another's on the same videos."""

        def figure(weights: Floats) -> Floats:
            mean = defined_mean([run(weights) for run in runs], axis=0)
            return mean - defined_mean([run(weights) for run in minus], axis=0) if minus else mean

        estimate, every_video = self.estimate(figure, videos), np.ones((1, len(videos)))
        luck = [
            Spread(defined_std([run(every_video)[0] for run in method]) ** 2 / len(method), len(method) - 1)
            for method in (runs, minus)
            if len(method) > 1
        ]
        return Estimate(estimate.value, (*estimate.spreads, *luck))


@lru_cache(maxsize=8)
def _draw(count: int, draws: int, seed: int) -> list[NDArray[np.uint8]]:
    """Blocks of (draws, operations), which say how often each operation was drawn."""
    random = np.random.default_rng(seed)
    sizes = np.diff([*range(0, draws, _DRAWS_AT_ONCE), draws])
    # The mean of n draws from n operations varies too little, by (n − 1)/n; that of n − 1 has the right variance.
    return [random.multinomial(count - 1, np.full(count, 1 / count), size).astype(np.uint8) for size in sizes]
