"""Which seconds of a recording may not be shown in what is passed on.

They are the stretches that were found outside the body, as a person corrected them, and the glimpses: moments outside
that are so short that they fall between two of the steps at which the recording was looked through.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, pairwise
from typing import NamedTuple, Self

import numpy as np

from ..cases.case import Case
from ..cases.joined_video import JoinedVideo
from ..errors import InputError, setting_name
from ..model.video_decoding import Frame
from ..outside import STEP_SECONDS, OutsideMarks, Stretches, around_doubts, seconds_in, stretches_where
from ..runtime.predictor import Floats
from ..storage.files import digest
from .outside import DEFAULT_ENCODER, Flags, OutsideFinder, redness_of

_LOOKS_A_SECOND = 10
_HUE_BINS, _SAMPLED_PIXELS, _LIGHT_CELLS, _DARKNESS = 30, 40, 5, 10
# The share of a picture's colours that neither step around it has. From the first on, the encoder is asked whether it
# shows something else, or merely the same in another light. Without an encoder, the second decides.
_SUSPECT_COLOURS, _STRANGE_COLOURS = 0.35, 0.5
_SUSPECT_JUMP = 0.08
"""The change of light, from one look to the next, from which the encoder is asked whatever the colours."""
_STRANGE_FEATURE = 0.11
"""The cosine distance, in the default encoder's features, from the nearer of the two steps."""
# A long recording that is red for a while, and otherwise pale, may be a short operation in a film of the room.
_LONG_SECONDS, _SAMPLED_STEPS = 600, 40
_RED, _PALE, _FEWEST_RED, _MOST_PALE_SHARE = 0.40, 0.36, 2, 0.6


class NeedsLookError(InputError):
    """Nothing can tell where the scope is outside the body, so a person must."""


class Screen:
    """What may not be shown of one recording.

    Args:
        finder: Is called only if the recording must be looked through, or a glimpse be judged.
        found: The stretches in its result, if it has any.
        doubted: The seconds at which a person could not tell the phase.
    """

    def __init__(
        self,
        case: Case,
        finder: Callable[[], OutsideFinder],
        found: Stretches | None = None,
        marks: OutsideMarks | None = None,
        doubted: Iterable[int] = (),
    ) -> None:
        self._case, self._finder, self._found = case, finder, found
        self._marks, self._doubts = marks or OutsideMarks(), around_doubts(doubted)

    def state(self, start: float, end: float) -> str:
        """Changes whenever `hidden` would, and needs no decoding once the recording has been looked through."""
        part = slice(math.floor(start), math.ceil(end))
        return digest(stretches_where(self._is_marked[part]), stretches_where(self._is_cleared[part]))

    def hidden(self, start: float, end: float) -> Stretches:
        """The stretches to black out between those times. It decodes what lies between them."""
        seconds, is_marked = len(self._is_marked), self._is_marked
        if self._may_be_mostly_the_room:
            raise self._needs_look("most of it is paler than its reddest part, and may be outside the body")
        glimpses = self._glimpses(self._suspects(start, end))
        is_glimpsed = seconds_in(((second - 1, second + 2) for second in glimpses), seconds) & ~self._is_cleared
        return stretches_where((is_marked | is_glimpsed) & seconds_in([(start, end)], seconds))

    @cached_property
    def _video(self) -> JoinedVideo:
        return JoinedVideo(self._case.files)

    @cached_property
    def _is_cleared(self) -> Flags:
        return seconds_in(self._marks.inside, self._case.seconds())

    @cached_property
    def _is_marked(self) -> Flags:
        found = self._found
        if found is None and not self._marks.reviewed:
            found = self._finder().find(self._case)
            if found is None:
                cause = "too much of it is unlike the rest to tell where the scope is outside the body"
                lack = f"nothing has looked where the scope is outside the body, and {DEFAULT_ENCODER} is not at hand"
                raise self._needs_look(cause if self._finder().can_look else lack)
        seconds = self._case.seconds()
        return seconds_in(self._marks.over((*(found or ()), *self._doubts), seconds) or (), seconds)

    @cached_property
    def _may_be_mostly_the_room(self) -> bool:
        shown = np.flatnonzero(~self._is_marked)
        if self._marks.reviewed or len(shown) < _LONG_SECONDS:
            return False
        reds = np.array(list(map(redness_of, self._video.frames_at(shown[:: len(shown) // _SAMPLED_STEPS]))))
        return bool((reds > _RED).sum() >= _FEWEST_RED and (reds < _PALE).mean() > _MOST_PALE_SHARE)

    def _needs_look(self, cause: str) -> NeedsLookError:
        remedy = f"mark that in `surgformer review`, or show everything with {setting_name('keep_outside')}"
        return NeedsLookError(f"{cause}; {remedy}", self._case.files[0])

    def _suspects(self, start: float, end: float) -> Iterator["_Suspect"]:
        """The frames between those times that are unlike the steps around them."""
        seconds = len(self._is_marked)
        first, last = int(start // STEP_SECONDS), math.ceil(end / STEP_SECONDS)
        rate = min(_LOOKS_A_SECOND, math.ceil(1 / self._video.parts[0].frame_seconds))
        times = np.arange(first * STEP_SECONDS * rate, min(last * STEP_SECONDS * rate + 1, seconds * rate)) / rate
        looks = map(_Look.at, times.tolist(), self._video.frames_at(times))
        steps = (list(step) for _, step in groupby(looks, key=lambda look: look.time // STEP_SECONDS))
        for step, following in pairwise(chain(steps, [[]])):
            if inside := [look for look in (step[0], *following[:1]) if not self._is_marked[int(look.time)]]:
                suspects = _suspects_among([*step, *following[:1]], inside)
                yield from (suspect for suspect in suspects if not self._is_marked[int(suspect.time)])

    def _glimpses(self, suspects: Iterable["_Suspect"]) -> list[int]:
        """The seconds of those that the encoder, too, finds unlike the steps around them."""
        suspects = list(suspects)
        if not suspects or (encoder := self._finder().default_encoder) is None:
            return [int(suspect.time) for suspect in suspects if suspect.unlike_colours > _STRANGE_COLOURS]
        times = sorted({time for suspect in suspects for time in (suspect.time, *suspect.steps)})
        predictor, directions = encoder.predictor, {}
        for time, frame in zip(times, self._video.frames_at(times), strict=True):
            [feature] = predictor.run(predictor.prepare(frame)[None], np.zeros((1, 1), dtype=np.int64))
            directions[time] = feature / np.linalg.norm(feature)
        return [
            int(time)
            for time, steps, _ in suspects
            if 1 - max(directions[time] @ directions[step] for step in steps) > _STRANGE_FEATURE
        ]


class _Suspect(NamedTuple):
    time: float
    steps: tuple[float, ...]
    """The times of the steps around it that are inside the body."""
    unlike_colours: float


class _Look(NamedTuple):
    """A frame without its edges, which are often a black margin.

    Attributes:
        colours: The shares of its pixels by hue and saturation.
        light: A picture of it in a few cells, from 0 to 1.
    """

    time: float
    colours: Floats
    light: Floats

    @classmethod
    def at(cls, time: float, frame: Frame) -> Self:
        rows, columns = (np.linspace(0.1 * size, 0.9 * size, _SAMPLED_PIXELS, dtype=int) for size in frame.shape[:2])
        picture = frame[np.ix_(rows, columns)]
        pixels = picture.reshape(-1, 3).astype(np.int64) + _DARKNESS  # Dark noise counts as grey.
        red, green, _ = (pixels * _HUE_BINS // pixels.sum(axis=1, keepdims=True)).T
        colours = np.bincount(red * _HUE_BINS + green, minlength=_HUE_BINS**2) / len(pixels)
        cell = _SAMPLED_PIXELS // _LIGHT_CELLS
        light = picture.reshape(_LIGHT_CELLS, cell, _LIGHT_CELLS, cell, 3).mean(axis=(1, 3)) / 255
        return cls(time, colours.astype(np.float32), light)

    def other_colours(self, other: Self) -> float:
        return float(np.abs(self.colours - other.colours).sum()) / 2

    def other_light(self, other: Self) -> float:
        return float(np.abs(self.light - other.light).mean())


def _suspects_among(looks: Sequence[_Look], steps: Sequence[_Look]) -> Iterator[_Suspect]:
    """In each second, the look whose colours are least like the steps', and the most abrupt to come or go."""
    step_times = tuple(step.time for step in steps)
    colours = [min(map(look.other_colours, steps)) for look in looks]
    changes = [0.0, *(look.other_light(following) for look, following in pairwise(looks)), 0.0]
    jumps = [min(max(changes[at : at + 2]), *map(look.other_light, steps)) for at, look in enumerate(looks)]
    for _, group in groupby(range(len(looks)), key=lambda at: int(looks[at].time)):
        second = list(group)
        for at in {max(second, key=colours.__getitem__), max(second, key=jumps.__getitem__)}:
            if colours[at] > _SUSPECT_COLOURS or jumps[at] > _SUSPECT_JUMP:
                yield _Suspect(looks[at].time, step_times, colours[at])
