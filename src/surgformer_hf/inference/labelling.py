"""Labelling every second of a recording, in memory that does not grow with its length."""

from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from ..model import SurgformerVideoProcessor
from ..timeline import Timeline
from . import smoothing
from .case import Case, Videos
from .prefetch import prefetch
from .recognizer import ModelOrName, Prediction, Recognizer
from .search import Search

# The search holds this many seconds of prepared frames, 77 MB at 224×224, and batches its bisections across them.
_SEARCH_WINDOW = 512


def label_recording(
    video: Videos,
    model: ModelOrName,
    *,
    processor: SurgformerVideoProcessor | None = None,
    num_frames: int | None = None,
    fast: bool = False,
    smooth: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    progress: bool = False,
) -> Timeline:
    """Label every second of a video file, or of a list of files that are one operation.

    Args:
        model: A checkpoint's folder or Hub name, or a loaded model, which `optimize_for_inference` is applied to.
        processor: Needed only for a model that was not loaded from a checkpoint.
        num_frames: Another clip length than the checkpoint's.
        fast: Run the model on a coarse grid, and bisect at changes. This uses later frames.
        smooth: Choose the likeliest sequence of phases as a whole. This uses later frames.
        dtype: "float32", "bfloat16" or "float16".
    """
    case = Case(video)
    recognizer = Recognizer(model, processor, num_frames, device, dtype)
    timeline = label_case(case, recognizer, Search() if fast else None, progress)
    return smoothing.smooth(timeline, recognizer.config.smoothing) if smooth else timeline


def phase_at(
    video: Videos,
    seconds: float,
    model: ModelOrName,
    *,
    processor: SurgformerVideoProcessor | None = None,
    num_frames: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
) -> Prediction:
    """The phase at one time, rounded down to a second, from that second's clip alone. See `label_recording`."""
    case = Case(video)
    if not 0 <= seconds < case.seconds:
        raise ValueError(f"{case.parts[0].path}: has no frame at {seconds} s; its last second is {case.seconds - 1}")
    recognizer = Recognizer(model, processor, num_frames, device, dtype)
    frames = case.frames_at(recognizer.clip_seconds(int(seconds)))
    return recognizer.predict(int(seconds), [recognizer.processor.prepare_frame(frame) for frame in frames])


def label_case(case: Case, recognizer: Recognizer, search: Search | None = None, progress: bool = False) -> Timeline:
    """Go through the case in windows, holding one window's frames and those that its clips reach back to."""
    phases, total = recognizer.config.phase_names, case.seconds
    probabilities, computed = np.zeros((total, len(phases)), dtype=np.float32), np.zeros(total, dtype=bool)
    if search:  # Its windows end on grid points.
        window = _SEARCH_WINDOW - _SEARCH_WINDOW % search.grid_seconds
        ends = [*range(window + 1, total, window), total]
    else:
        window = recognizer.batch_size
        ends = [*range(window, total, window), total]

    prepared = map(recognizer.processor.prepare_frame, case.frames_at(np.arange(total)))
    bar = tqdm(desc=case.parts[0].path.name, total=total, unit="s", disable=not progress)
    with closing(prefetch(prepared, depth=max(window, 8))) as frames, bar:
        held, start = None, 0
        for end in ends:
            new = recognizer.to_device(torch.stack(list(islice(frames, end - start))))
            held = new if held is None else torch.cat([held[-recognizer.history_seconds - 1 :], new])
            classify = partial(_classify_held, recognizer, held, end - len(held))
            if search:
                search.fill(classify, max(start - 1, 0), end - 1, probabilities, computed)
            else:
                probabilities[start:end] = classify(np.arange(start, end))
            bar.update(end - start)
            start = end
        next(frames, None)  # The reader warns of damaged frames as it finishes.

    return Timeline(
        probabilities.argmax(-1),
        phases,
        probabilities=probabilities,
        computed=computed if search else None,
        uses_later_frames=search is not None,
    )


def _classify_held(
    recognizer: Recognizer, held: torch.Tensor, first_held: int, seconds: NDArray[np.int64]
) -> NDArray[np.float32]:
    return recognizer.classify(held, recognizer.clip_seconds(seconds) - first_held)
