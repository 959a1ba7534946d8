"""One operation's recording, which a recorder may have split into several files."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..model.video_decoding import Frame
from ..model.video_index import check_limits
from ..model.video_reading import TIME_SLACK, Recording

Videos = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# A stream that is split by size loses the frames around the split, up to the next key frame.
_MOST_SECONDS_LOST_AT_A_SPLIT = 10


class JoinedVideo:
    """The files follow each other without a gap: each starts when the last frame of the one before ends.

    `is_incomplete`, `gaps`, `joints` and `damaged_times` are those of `Recording`, in the seconds of the whole.
    """

    def __init__(self, videos: Videos) -> None:
        self.parts = [Recording(path) for path in ([videos] if isinstance(videos, str | os.PathLike) else videos)]
        if not self.parts:
            raise InputError("no video was given")
        self.starts = np.cumsum([0.0, *starmap(_seconds_until_next, pairwise(self.parts))]).round(6)
        self.seconds = math.floor(self.starts[-1] + self.parts[-1].last_frame_time + TIME_SLACK) + 1
        check_limits(self.parts[0].path, self.seconds - 1, 0, 0)
        self.is_incomplete = self.parts[-1].is_incomplete
        self.joints = [round(start + joint, 6) for start, part in self._placed() for joint in part.joints]

    @property
    def gaps(self) -> list[tuple[float, float]]:
        gaps = {(round(start + a, 6), round(start + b, 6)) for start, part in self._placed() for a, b in part.gaps}
        return sorted(gaps)

    @property
    def damaged_times(self) -> list[float]:
        return sorted(round(start + time, 6) for start, part in self._placed() for time in part.damaged_times)

    def limit_cores(self, cores: int) -> None:
        """Say how many its decoding may use, where others are decoded beside it."""
        for part in self.parts:
            part.cores = cores

    def frames_at(self, seconds: ArrayLike) -> Iterator[Frame]:
        """Yield the frame on screen at each of the times, which must not decrease."""
        times = np.asarray(seconds)
        part_of = np.searchsorted(self.starts, times, side="right") - 1
        for index, (start, part) in enumerate(self._placed()):
            yield from part.frames_at(times[part_of == index] - start)

    def _placed(self) -> Iterator[tuple[float, Recording]]:
        return zip(self.starts.tolist(), self.parts, strict=True)


def seconds_without_picture(gaps: Iterable[Sequence[float]], seconds: int) -> NDArray[np.bool_]:
    """Which of a recording's whole seconds begin within one of its gaps.

    >>> seconds_without_picture([(1.04, 4.0)], seconds=5).tolist()
    [False, False, True, True, False]
    """
    is_blank = np.zeros(seconds, dtype=bool)
    for start, end in gaps:
        is_blank[math.ceil(start - TIME_SLACK) : math.ceil(end - TIME_SLACK)] = True
    return is_blank


def _seconds_until_next(part: Recording, following: Recording) -> float:
    if not part.is_incomplete:
        return part.duration
    if part.clock_start is not None and following.clock_start is not None:
        by_the_clock = following.clock_start - part.clock_start
        if 0 < by_the_clock - part.last_frame_time < _MOST_SECONDS_LOST_AT_A_SPLIT:
            return by_the_clock
    raise InputError(
        f"is cut off after {part.duration:.1f} s, so nothing tells when {following.path.name} starts; copy it again, "
        "or if this is all there is, rewrite it with `ffmpeg -i FILE -c copy NEW.mp4`",
        part.path,
    )
