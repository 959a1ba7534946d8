"""Labelling every second of a recording, with any model."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from ..cases.joined_video import JoinedVideo, Videos
from ..errors import InputError
from ..runtime.encoding import Advance, encode_steps
from ..runtime.loading import ModelOrName, RunOptions, load_predictor
from ..runtime.predictor import Floats, Ints, Prediction, Predictor
from ..timeline import Timeline
from .coarse_to_fine import coarse_to_fine
from .search import Search

if TYPE_CHECKING:
    from ..model import SurgformerVideoProcessor


def label_recording(
    video: Videos,
    model: ModelOrName,
    *,
    processor: "SurgformerVideoProcessor | None" = None,
    num_frames: int | None = None,
    fast: bool = False,
    smooth: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    backend: str | None = None,
    progress: bool = False,
) -> Timeline:
    """Label every second of a video file, or of a list of files that are one operation.

    Args:
        model: A checkpoint's folder or Hub name, an exported folder, or a loaded model, which is left unchanged.
        processor: Needed only for a model that was not loaded from a checkpoint.
        num_frames: Another clip length than the checkpoint's.
        fast: Look closely only where the phase changes. This uses later frames.
        smooth: Choose the likeliest sequence of phases as a whole. This uses later frames.
        dtype: "float32", "bfloat16" or "float16".
        backend: "openvino", "onnx" or "torch"; by default the fastest that is installed, or torch for a loaded model.

    >>> timeline = label_recording("case.mp4", "my-model", smooth=True)
    >>> timeline.probabilities.shape == (len(timeline), len(timeline.phase_names))
    True
    >>> timeline.segments[0].start
    0.0
    """
    case = JoinedVideo(video)
    predictor = load_predictor(model, RunOptions(num_frames, device, dtype, backend=backend), processor)
    weight = predictor.head.smoothing_weight if smooth else None
    with tqdm(desc=case.parts[0].path.name, total=case.seconds, unit="s", disable=not progress) as bar:
        return label_case(case, predictor, Search.suited_to(predictor) if fast else None, weight, bar.update)


def phase_at(
    video: Videos,
    seconds: float,
    model: ModelOrName,
    *,
    processor: "SurgformerVideoProcessor | None" = None,
    num_frames: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    backend: str | None = None,
) -> Prediction:
    """The phase at one time, rounded down to a second, reading only what the model needs.

    That is one clip for Surgformer, and all steps so far for a memory model. See `label_recording` for the arguments.

    >>> time, phase, probabilities = phase_at("case.mp4", 12.7, "surgformer-cholec80")
    >>> time, phase == max(probabilities, key=probabilities.get)
    (12, True)
    """
    case = JoinedVideo(video)
    if not 0 <= seconds < case.seconds:
        raise InputError(f"has no frame at {seconds} s; its last second is {case.seconds - 1}", case.parts[0].path)
    predictor = load_predictor(model, RunOptions(num_frames, device, dtype, backend=backend), processor)
    step, stream = int(seconds) // predictor.settings.step_seconds, predictor.head.start()
    for outputs in encode_steps(case.frames_at, predictor, range(0 if predictor.head.is_stateful else step, step + 1)):
        probabilities = stream.push(outputs)
    return predictor.prediction(int(seconds), probabilities[-1])


def label_case(
    case: JoinedVideo,
    predictor: Predictor,
    search: Search | None = None,
    smoothing_weight: float | None = None,
    advance: Advance = lambda seconds: None,
) -> Timeline:
    """Online, unless a search or a weight for smoothing is given."""
    if search:
        outputs, computed = coarse_to_fine(case, predictor, search, advance)
        return timeline_from(outputs, predictor, case.seconds, smoothing_weight, computed)

    settings, stream = predictor.settings, predictor.head.start()
    batches, left = [], case.seconds
    for outputs in encode_steps(case.frames_at, predictor, range(settings.count_steps(case.seconds))):
        batches.append(outputs if smoothing_weight else stream.push(outputs))  # Only smoothing needs all features.
        advance(done := min(len(outputs) * settings.step_seconds, left))
        left -= done
    if smoothing_weight:
        return timeline_from(np.concatenate(batches), predictor, case.seconds, smoothing_weight)
    probabilities = np.concatenate(batches)
    return _by_second(probabilities.argmax(-1), probabilities, predictor, case.seconds)


def timeline_from(
    outputs: Floats,
    predictor: Predictor,
    seconds: int,
    smoothing_weight: float | None = None,
    computed: NDArray[np.bool_] | None = None,
) -> Timeline:
    """A phase for every second, from the network's outputs at every step, of which `computed` may flag some."""
    if smoothing_weight:
        phase_ids, probabilities = predictor.head.smooth(outputs, smoothing_weight)
    else:
        probabilities = predictor.head.start().push(outputs)
        phase_ids = probabilities.argmax(-1)
    uses_later_frames = computed is not None or bool(smoothing_weight)
    return _by_second(phase_ids, probabilities, predictor, seconds, computed, uses_later_frames)


def _by_second(
    phase_ids: Ints,
    probabilities: Floats,
    predictor: Predictor,
    seconds: int,
    computed: NDArray[np.bool_] | None = None,
    uses_later_frames: bool = False,
) -> Timeline:
    """Each step's answer holds until the next step."""
    step_of = np.arange(seconds) // predictor.settings.step_seconds
    return Timeline(
        phase_ids[step_of],
        predictor.settings.phase_names,
        probabilities=probabilities[step_of],
        computed=None if computed is None else computed[step_of],
        uses_later_frames=uses_later_frames,
    )
