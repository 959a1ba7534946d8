"""One operation's recording, which a recorder may have split into several files."""

import math
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..model.video_decoding import Frame
from ..model.video_index import check_limits
from ..model.video_reading import TIME_SLACK, Recording

Videos = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class JoinedVideo:
    """The files follow each other without a gap: each starts when the last frame of the one before ends."""

    def __init__(self, videos: Videos) -> None:
        self.parts = [Recording(path) for path in ([videos] if isinstance(videos, str | os.PathLike) else videos)]
        if not self.parts:
            raise InputError("no video was given")
        self.starts = np.cumsum([0.0, *(part.duration for part in self.parts[:-1])]).round(6)
        self.seconds = math.floor(self.starts[-1] + self.parts[-1].last_frame_time + TIME_SLACK) + 1
        check_limits(self.parts[0].path, self.seconds - 1, 0, 0)

    def frames_at(self, seconds: ArrayLike) -> Iterator[Frame]:
        """Yield the frame on screen at each of the times, which must not decrease."""
        times = np.asarray(seconds)
        part_of = np.searchsorted(self.starts, times, side="right") - 1
        for index, (part, start) in enumerate(zip(self.parts, self.starts, strict=True)):
            yield from part.frames_at(times[part_of == index] - start)
