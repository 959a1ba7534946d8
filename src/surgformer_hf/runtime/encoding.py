"""Running a network over a recording, holding no more frames however long it is."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from ..model.video_decoding import Frame
from .predictor import Floats, Ints, Pixels, Predictor
from .prefetch import prefetch

Advance = Callable[[int], object]
"""Is told of each further stretch of the recording that is done, in seconds."""
FramesAt = Callable[[Ints], Iterator[Frame]]
"""Yields the frames at rising times, in seconds."""

_LEAST_READ_AHEAD = 8


def encode_steps(frames_at: FramesAt, predictor: Predictor, steps: ArrayLike) -> Iterator[Floats]:
    """Yield the network's outputs at rising steps, a batch at a time. Only the frames of their clips are read."""
    steps, batch_size = np.asarray(steps, dtype=np.int64), predictor.network.batch_size
    planned = np.unique(predictor.settings.clip_steps(steps))
    with closing(FrameWindow(frames_at, predictor, planned, read_ahead=batch_size)) as window:
        for start in range(0, len(steps), batch_size):
            window.move_to(steps[start])
            yield window.run(steps[start : start + batch_size])


class FrameWindow:
    """The prepared frames of a stretch of a recording, which only moves forwards.

    The frames at the `planned` steps are decoded in a thread, while the network runs. Others are read on demand.
    """

    def __init__(self, frames_at: FramesAt, predictor: Predictor, planned: Ints, read_ahead: int) -> None:
        self._frames_at, self._predictor, self._unread = frames_at, predictor, planned
        self._upcoming = prefetch(self._read(planned), depth=max(read_ahead, _LEAST_READ_AHEAD))
        self._held: dict[int, Pixels] = {}

    def move_to(self, step: int) -> None:
        """Forget the frames that no clip from this step on can reach."""
        earliest = step - self._predictor.settings.history_steps
        self._held = {held: frame for held, frame in self._held.items() if held >= earliest}

    def run(self, steps: Ints) -> Floats:
        """The network's outputs at rising steps."""
        due, self._unread = np.split(self._unread, [np.searchsorted(self._unread, steps[-1], side="right")])
        self._held.update(zip(due.tolist(), islice(self._upcoming, len(due)), strict=True))
        if not len(self._unread):
            next(self._upcoming, None)  # The reader warns of damaged frames as it finishes.

        clips = self._predictor.settings.clip_steps(steps)
        used, rows = np.unique(clips, return_inverse=True)
        if missing := [step for step in used.tolist() if step not in self._held]:
            self._held.update(zip(missing, self._read(np.array(missing)), strict=True))
        return self._predictor.run(np.stack([self._held[step] for step in used.tolist()]), rows.reshape(clips.shape))

    def close(self) -> None:
        self._upcoming.close()

    def _read(self, steps: Ints) -> Iterator[Pixels]:
        return map(self._predictor.prepare, self._frames_at(steps * self._predictor.settings.step_seconds))
