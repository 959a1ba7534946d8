"""Which seconds make up the clip of a given second."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def clip_seconds(targets: ArrayLike, num_frames: int, frame_interval: int) -> NDArray[np.int64]:
    """The seconds of each target's clip, oldest first, on a new last axis. None is later than its target.

    Steps back past the start repeat the earliest second that they reached, which need not be 0:
    target 9 with 6 frames, 4 s apart, gives 1 1 1 1 5 9.
    """
    last = np.asarray(targets, dtype=np.int64)[..., None]
    return np.maximum(last - frame_interval * np.arange(num_frames)[::-1], last % frame_interval)
