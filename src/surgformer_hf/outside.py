"""Where the scope is outside the body: a mark beside the phases, which changes none of them."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from .timeline import runs_of

Stretches = tuple[tuple[int, int], ...]
"""Each from its start up to, but not including, its end, in whole seconds."""
TAUGHT_FILE = "outside.json"
"""In a model's folder: what it was taught of the outside of the body."""
STEP_SECONDS = 4
"""Whatever looks through a recording judges at least the pictures at the multiples of this."""

# A person who cannot tell the phase at one second may well be looking at the room, and has not seen what is around it.
_SECONDS_AROUND_DOUBT = 8


class OutsideMarks(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a person has said about where the scope is. It wins over whatever was found.

    Attributes:
        outside: The stretches that they marked, or confirmed.
        inside: The stretches that they cleared.
        reviewed: Whether they have looked through the case, which stands in where nothing else could.

    >>> OutsideMarks(outside=((50, 60),), inside=((8, 12),)).over(((0, 12),), seconds=100)
    ((0, 8), (50, 60))
    >>> OutsideMarks().over(None, seconds=100) is None
    True
    """

    outside: Stretches = ()
    inside: Stretches = ()
    reviewed: bool = False

    def over(self, found: Stretches | None, seconds: int) -> Stretches | None:
        """The found stretches as the person corrected them; None if neither a model nor a person has looked through."""
        if found is None and not self.reviewed:
            return None
        is_found = seconds_in(found or (), seconds) & ~seconds_in(self.inside, seconds)
        return stretches_where(is_found | seconds_in(self.outside, seconds))


def around_doubts(doubted_seconds: Iterable[int]) -> Stretches:
    """What is not passed on unseen, around each second at which a person answered "I can't tell"."""
    return tuple((max(at - _SECONDS_AROUND_DOUBT, 0), at + 1 + _SECONDS_AROUND_DOUBT) for at in doubted_seconds)


def seconds_in(stretches: Iterable[tuple[float, float]], seconds: int) -> NDArray[np.bool_]:
    """For each second of a recording, whether any part of it lies in one of the stretches."""
    flags = np.zeros(seconds, dtype=bool)
    for start, end in stretches:
        flags[max(math.floor(start), 0) : max(math.ceil(end), 0)] = True
    return flags


def stretches_where(flags: NDArray[np.bool_]) -> Stretches:
    """
    >>> stretches_where(seconds_in([(1, 2.5), (3, 4), (7, 20)], 9))
    ((1, 4), (7, 9))
    """
    return tuple((start, end) for start, end, is_set in runs_of(flags) if is_set)
