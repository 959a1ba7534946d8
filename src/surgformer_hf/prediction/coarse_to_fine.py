"""`--fast`: a cheap look at the whole recording, and a close one only where the phase changes."""

import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from ..cases.joined_video import JoinedVideo
from ..cases.key_frames import key_frame_times, nearest_key_frames
from ..runtime.encoding import Advance, FrameWindow, encode_steps
from ..runtime.predictor import Floats, Ints, Predictor
from .search import Search

Flags = NDArray[np.bool_]
Times = NDArray[np.float64]
"""For each step, the second whose frame is shown for it."""

# The bisection holds at most this many seconds of prepared frames, 77 MB at 224×224, and batches across them.
_SEARCH_WINDOW = 512
# A close look can move a change beyond what it covered. Each further one runs the head over the recording again.
_MOST_REVISITS = 8


def coarse_to_fine(case: JoinedVideo, predictor: Predictor, search: Search, advance: Advance) -> tuple[Floats, Flags]:
    """The network's outputs at every step, and at which of them it was run. The others are interpolated."""
    method = _revisit_changes if predictor.head.is_stateful else _bisect_changes
    return method(case, predictor, search, advance)


def _bisect_changes(case: JoinedVideo, predictor: Predictor, search: Search, advance: Advance) -> tuple[Floats, Flags]:
    """Without a memory, each second has its own answer, so a change can be cornered."""
    total, interval = case.seconds, predictor.settings.frame_interval
    probabilities = np.zeros((total, len(predictor.settings.phase_names)), dtype=np.float32)
    computed = np.zeros(total, dtype=bool)
    # Clips on the grid share every `gcd`-th frame. Where key frames are rarer than a clip's frames, the seconds
    # between those come almost free, and fetching them afterwards would decode the same stretch again.
    is_cheap_to_return = len(key_frame_times(case)) * interval >= total
    stride = math.gcd(search.grid_seconds, interval) if is_cheap_to_return else 1
    length = _SEARCH_WINDOW - _SEARCH_WINDOW % search.grid_seconds  # So that it ends on a grid point.
    planned = np.arange(0, total, stride)
    with closing(FrameWindow(case.frames_at, predictor, planned, read_ahead=length // stride)) as window:
        for first in range(0, max(total - 1, 1), length):
            last = min(first + length, total - 1)
            window.move_to(first)
            search.fill(window.run, first, last, probabilities, computed)
            advance(last - first + (first == 0))
    return probabilities, computed


def _revisit_changes(case: JoinedVideo, predictor: Predictor, search: Search, advance: Advance) -> tuple[Floats, Flags]:
    """With a memory, every answer rests on all steps before it, so the head must see the whole recording first."""
    settings = predictor.settings
    total, stride = settings.count_steps(case.seconds), search.stride(settings.step_seconds)
    grid = np.union1d(np.arange(0, total, stride), [total - 1])
    exact = np.arange(total, dtype=np.float64) * settings.step_seconds
    # An answer holds for its whole step, so a key frame early in the step stands for it as well as its first frame.
    near = nearest_key_frames(case, exact, exact, exact + settings.step_seconds / 4)
    first = _first_look(case, exact, near, np.unique(settings.clip_steps(grid)))

    def look(times: Times, steps: Ints) -> Iterator[Floats]:
        return encode_steps(lambda seconds: case.frames_at(times[seconds // settings.step_seconds]), predictor, steps)

    batches, seen, reported = [], 0, 0
    for batch in look(first, grid):
        batches.append(batch)
        seen += len(batch)
        reached = min(int(grid[seen - 1] + 1) * settings.step_seconds, case.seconds)
        advance(reached - reported)
        reported = reached
    outputs = _interpolated(np.concatenate(batches), first[grid] / settings.step_seconds, total)
    is_on_grid = np.isin(np.arange(total), grid)
    is_seen = is_on_grid & (np.abs(first - near) < 1e-3)[settings.clip_steps(np.arange(total))].all(axis=1)
    outputs[is_seen] = np.concatenate(batches)[is_seen[grid]]

    for _ in range(_MOST_REVISITS):
        in_doubt = search.steps_in_doubt(predictor.head.start().push(outputs), stride)
        if not len(again := np.flatnonzero(in_doubt & ~is_seen)):
            break
        outputs[again] = np.concatenate(list(look(near, again)))
        is_seen[again] = True
    return outputs, is_on_grid | is_seen


def _first_look(case: JoinedVideo, exact: Times, near: Times, steps: Ints) -> Times:
    """`near`, but where one of the steps has no key frame so near, any that is closer to it than to the others."""
    seconds, times = exact[steps], near.copy()
    halfway = (seconds[:-1] + seconds[1:]) / 2
    earliest, latest = np.append(seconds[0], halfway), np.append(np.nextafter(halfway, 0), seconds[-1])
    times[steps] = np.where(near[steps] > seconds, near[steps], nearest_key_frames(case, seconds, earliest, latest))
    return times


def _interpolated(outputs: Floats, steps: NDArray[np.float64], total: int) -> Floats:
    """Outputs at every step, from those at the given ones, which need not be whole."""
    position = np.interp(np.arange(total), steps, np.arange(len(steps)))
    before, after = np.floor(position).astype(int), np.ceil(position).astype(int)
    share = (position - before).astype(np.float32)[:, None]
    return outputs[before] + share * (outputs[after] - outputs[before])
