"""Trading a little exactness in time for frames that cost one decode each."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .joined_video import JoinedVideo


def key_frame_times(case: JoinedVideo) -> NDArray[np.float64]:
    return np.concatenate([start + part.key_frame_times for start, part in zip(case.starts, case.parts, strict=True)])


def nearest_key_frames(
    case: JoinedVideo, seconds: ArrayLike, earliest: ArrayLike, latest: ArrayLike
) -> NDArray[np.float64]:
    """For each time, that of the nearest key frame from its `earliest` to its `latest`; failing that, itself."""
    seconds = np.asarray(seconds, dtype=np.float64)
    keys = np.concatenate([[-np.inf], key_frame_times(case), [np.inf]])
    following = np.searchsorted(keys, seconds)
    before, after = keys[following - 1], keys[following]
    back = np.where(before >= earliest, seconds - before, np.inf)
    ahead = np.where(after <= latest, after - seconds, np.inf)
    return np.where(np.isinf(np.minimum(back, ahead)), seconds, np.where(back <= ahead, before, after))
