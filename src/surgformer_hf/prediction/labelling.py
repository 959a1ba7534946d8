"""Labelling every second of a recording, with any model."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from ..cases.joined_video import JoinedVideo, Videos, seconds_without_picture
from ..errors import InputError
from ..runtime.encoding import Advance, encode_steps
from ..runtime.loading import ModelOrName, RunOptions, load_predictor
from ..runtime.predictor import Floats, Head, Prediction, Predictor, PredictorSettings
from ..runtime.run_options import check_delay
from ..timeline import UNLABELLED, Timeline
from .coarse_to_fine import coarse_to_fine
from .search import Search

if TYPE_CHECKING:
    from ..cases.pictures import PictureFolder
    from ..model import SurgformerVideoProcessor

# A phase is in doubt below this share of its least length in training, which a few operations say little about.
_FAR_SHORTER = 1 / 3


def label_recording(
    video: Videos,
    model: ModelOrName,
    *,
    processor: "SurgformerVideoProcessor | None" = None,
    num_frames: int | None = None,
    fast: bool = False,
    smooth: bool = False,
    delay: int = 0,
    device: str | None = None,
    dtype: str | None = None,
    backend: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = False,
) -> Timeline:
    """Label every second of a video file, or of a list of files that are one operation.

    Args:
        model: A checkpoint's folder or Hub name, an exported folder, or a loaded model, which is left unchanged.
        processor: Needed only for a model that was not loaded from a checkpoint.
        num_frames: Another clip length than the checkpoint's.
        fast: Look closely only where the phase changes. This uses later frames.
        smooth: Choose the likeliest sequence of phases as a whole. This uses later frames.
        delay: Let each second's answer use the frames of this many seconds after it, as a late live answer could.
        dtype: "float32", "bfloat16" or "float16".
        backend: "openvino", "onnx" or "torch"; by default the fastest that is installed, or torch for a loaded model.
        trust_remote_code: Run the code of a checkpoint that has a class of its own.

    >>> timeline = label_recording("case.mp4", "my-model", smooth=True)
    >>> timeline.probabilities.shape == (len(timeline), len(timeline.phase_names))
    True
    >>> timeline.segments[0].start
    0.0
    """
    check_delay(delay, smooth, fast)
    case = JoinedVideo(video)
    options = RunOptions(
        num_frames=num_frames, device=device, dtype=dtype, backend=backend, trust_remote_code=trust_remote_code
    )
    predictor = load_predictor(model, options, processor)
    weight = predictor.head.smoothing_weight if smooth else None
    with tqdm(desc=case.parts[0].path.name, total=case.seconds, unit="s", disable=not progress) as bar:
        search = Search.suited_to(predictor) if fast else None
        return label_case(case, predictor, search, weight, bar.update, delay=delay)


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
    trust_remote_code: bool = False,
) -> Prediction:
    """The phase at one time, rounded down to a second, reading only what the model needs.

    That is one clip for Surgformer, and all steps so far for a memory model. See `label_recording` for the arguments.

    >>> time, phase, probabilities = phase_at("case.mp4", 12.7, "surgformer-cholec80")
    >>> time, phase == max(probabilities, key=probabilities.get)
    (12, True)
    """
    if isinstance(seconds, str) or np.ndim(seconds):
        raise InputError(f"the time must be one number of seconds, not {seconds!r}; for many, use label_recording")
    case = JoinedVideo(video)
    if not 0 <= seconds < case.seconds:
        raise InputError(f"has no frame at {seconds} s; its last second is {case.seconds - 1}", case.parts[0].path)
    options = RunOptions(
        num_frames=num_frames, device=device, dtype=dtype, backend=backend, trust_remote_code=trust_remote_code
    )
    predictor = load_predictor(model, options, processor)
    step, stream = int(seconds) // predictor.settings.step_seconds, predictor.head.start()
    for outputs in encode_steps(case.frames_at, predictor, range(0 if predictor.head.is_stateful else step, step + 1)):
        probabilities = stream.push(outputs)
    return predictor.prediction(int(seconds), probabilities[-1])


def label_case(
    case: "JoinedVideo | PictureFolder",
    predictor: Predictor,
    search: Search | None = None,
    smoothing_weight: float | None = None,
    advance: Advance = lambda seconds: None,
    *,
    delay: int = 0,
) -> Timeline:
    """Online, unless a search, a weight for smoothing or a delay in seconds is given."""
    settings, computed = predictor.settings, None
    check_delay(delay, bool(smoothing_weight), bool(search))
    if search:
        assert isinstance(case, JoinedVideo), "a folder of pictures has no key frames to search by"
        outputs, computed = coarse_to_fine(case, predictor, search, advance)
    else:
        batches, left = [], case.seconds
        for batch in encode_steps(case.frames_at, predictor, range(settings.count_steps(case.seconds))):
            batches.append(batch)
            advance(done := min(len(batch) * settings.step_seconds, left))
            left -= done
        outputs = np.concatenate(batches)
    gaps = case.gaps if isinstance(case, JoinedVideo) else ()  # Reading may have found more of them.
    return timeline_from(
        outputs, predictor.head, settings, case.seconds, smoothing_weight, delay=delay, computed=computed, gaps=gaps
    )


def timeline_from(
    outputs: Floats,
    head: Head,
    settings: PredictorSettings,
    seconds: int,
    smoothing_weight: float | None = None,
    *,
    delay: int = 0,
    computed: NDArray[np.bool_] | None = None,
    gaps: Iterable[tuple[float, float]] = (),
) -> Timeline:
    """A phase for every second, from the network's outputs at every step. An answer holds until the next step.

    Args:
        computed: The steps that the network was run on, if the others are interpolated.
        gaps: From when to when, in seconds, the recording has no picture. Those seconds get no phase.
    """
    delay_steps = settings.delay_steps(check_delay(delay, bool(smoothing_weight), computed is not None))
    has_picture = ~seconds_without_picture(gaps, seconds)
    is_shown = has_picture[:: settings.step_seconds]
    shown = outputs[: len(is_shown)] if is_shown.all() else outputs[: len(is_shown)][is_shown]
    if smoothing_weight:
        phase_ids, probabilities = head.smooth(shown, smoothing_weight)
        unfamiliar = head.is_unfamiliar(shown)
    else:
        stream = head.start(delay_steps)
        probabilities = np.concatenate([stream.push(shown), stream.finish()])
        phase_ids, unfamiliar = probabilities.argmax(-1), stream.unfamiliar

    step_of = np.arange(seconds) // settings.step_seconds
    answer_of = np.cumsum(is_shown)[step_of] - 1
    is_answered = has_picture & (answer_of >= 0)
    return Timeline(
        np.where(is_answered, phase_ids[answer_of], UNLABELLED),
        settings.phase_names,
        probabilities=np.where(is_answered[:, None], probabilities[answer_of], 1 / len(settings.phase_names)),
        computed=None if computed is None else computed[step_of],
        uses_later_frames=computed is not None or bool(smoothing_weight) or delay > 0,
        delay=delay,
        unfamiliar=unfamiliar,
    )


def short_phases(timeline: Timeline, head: Head, settings: PredictorSettings) -> dict[str, int]:
    """The usual phases that are missing or far too short, each with the least seconds that it had in training."""
    if head.least_steps is None:
        return {}
    least = dict(zip(settings.phase_names, (steps * settings.step_seconds for steps in head.least_steps), strict=True))
    return {phase: least[phase] for phase, own in timeline.durations.items() if own < _FAR_SHORTER * least[phase]}
