"""How a track, and the others of its form, compare with their recordings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..formats.track import Track

if TYPE_CHECKING:
    from ..label_set import LabelSet

VIDEO_RATES = (24, 25, 30, 50, 60)

_NTSC_RATES = (24, 30, 60)


@dataclass(frozen=True)
class Measured:
    """A track beside the length of its recording. A `rate` is how many of the track's units make a second."""

    key: str
    track: Track
    seconds: float

    @cached_property
    def count(self) -> float:
        return max(self.track.end, self.track.length or 0)

    def share(self, rate: float) -> float:
        return self.count / rate / self.seconds

    def is_within(self, rate: float) -> bool:
        return is_within(self.count / rate, self.seconds)

    def covers_most(self, rate: float) -> bool:
        return self.is_within(rate) and self.share(rate) >= 0.5

    def ends_with_it(self, rate: float) -> bool:
        """Labels of one stretch could do so at a wrong rate by chance, so they must also start near its start."""
        track = self.track
        assert track.ends is not None
        spans = track.is_sampled or track.length is not None or track.starts[0] <= max(1, 0.1 * self.count)
        is_close = abs(self.count / rate - self.seconds) <= min(max(0.02 * self.seconds, 1), 2)
        return bool(spans and np.isfinite(track.ends[-1]) and is_close)

    def exact_rates(self, rates: Iterable[float]) -> set[float]:
        # 29.97 and 30 are one candidate, since only a long recording tells them apart.
        nearby = (rate / 1.001 if rate in _NTSC_RATES and not self.ends_with_it(rate) else rate for rate in rates)
        return set(filter(self.ends_with_it, nearby))


class Evidence:
    """
    Attributes:
        length_of: A recording's length in seconds, if it is known. It may be costly, so it is asked only in doubt.
    """

    def __init__(self, labels: "LabelSet", length_of: Callable[[str], float | None]) -> None:
        self.labels, self.length_of = labels, cache(length_of)
        self._wanted = _by_form(labels.tracks)

    def measured(self, tracks: Mapping[str, Track]) -> list[Measured]:
        """Those whose recording is at hand."""
        return [Measured(key, track, seconds) for key, track in tracks.items() if (seconds := self.length_of(key))]

    def wanted_peers(self, key: str, track: Track) -> dict[str, Track]:
        """The tracks of its form that have been read anyway."""
        return {key: track} | self._wanted.get(track.form, {})

    def peers(self, key: str, track: Track) -> dict[str, Track]:
        """All of its form, so that a video is read alike whichever others are wanted."""
        return {key: track} | self._all.get(track.form, {})

    @cached_property
    def _all(self) -> dict[object, dict[str, Track]]:
        return _by_form(self.labels.whole.tracks)


def is_near(seconds: float, length: float) -> bool:
    return abs(seconds - length) <= max(2, 0.02 * length)


def is_within(seconds: float, length: float) -> bool:
    return seconds < length or is_near(seconds, length)


def _by_form(tracks: Mapping[str, Track]) -> dict[object, dict[str, Track]]:
    forms: dict[object, dict[str, Track]] = defaultdict(dict)
    for key, track in tracks.items():
        forms[track.form][key] = track
    return forms
