"""Recognising phases as frames arrive."""

import math
import threading
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError
from ...model.video_index import MAX_SECONDS
from ...model.video_reading import TIME_SLACK
from ...runtime.loading import ModelOrName, RunOptions, load_predictor
from ...runtime.predictor import Floats, Pixels, Prediction, Predictor
from ...runtime.run_options import check_delay

if TYPE_CHECKING:
    from ...model import SurgformerVideoProcessor


class LiveSession:
    """Takes frames at any rate and gives the phase at the newest whole second, exactly as `label_recording` would.

    Time counts from the first frame. Only the frames that the model has yet to see, or that a clip can reach, are
    kept. One thread may call `add_frame` while another calls `predict`. The arguments are those of `label_recording`.
    With a `delay`, each answer is for that many seconds before the newest, and uses the frames since.

    >>> session = LiveSession("my-model")
    >>> for seconds in (100.0, 100.5, 102.2):
    ...     time, phase, probabilities = session.update(np.zeros((480, 854, 3), np.uint8), seconds)
    >>> time
    2
    """

    def __init__(
        self,
        model: ModelOrName,
        *,
        processor: "SurgformerVideoProcessor | None" = None,
        num_frames: int | None = None,
        device: str | None = None,
        dtype: str | None = None,
        backend: str | None = None,
        compile: bool = False,
        delay: int = 0,
        trust_remote_code: bool = False,
    ) -> None:
        self.delay = check_delay(delay)
        options = RunOptions(
            num_frames=num_frames,
            device=device,
            dtype=dtype,
            batch_size=1,
            compile=compile,
            backend=backend,
            trust_remote_code=trust_remote_code,
        )
        self._predictor = load_predictor(model, options, processor)
        self._stream = self._predictor.head.start(self._predictor.settings.delay_steps(self.delay))
        self._needs_every_step = self._predictor.head.is_stateful or self.delay > 0
        self._reach = self._predictor.settings.history_steps + 1
        self._history: deque[Pixels] = deque(maxlen=None if self._needs_every_step else self._reach)
        self._lock = threading.Lock()
        self._newest_second = self._pushed_step = -1
        self._origin = self._last_time = -math.inf
        self._last_frame: Any = None
        self._answers: dict[int, Floats] = {}  # By step: those that can still be asked for.
        self._is_finished = False

    @property
    def predictor(self) -> Predictor:
        """The loaded model, whose `network` names the back end and the precision."""
        return self._predictor

    @property
    def newest_second(self) -> int:
        """The last whole second that the frames have reached; -1 before the first frame."""
        return self._newest_second

    @property
    def unfamiliar(self) -> bool | None:
        """Whether what the model has seen so far is unlike its training videos; None if it cannot tell."""
        return self._stream.unfamiliar

    def update(self, frame: Any, seconds: float) -> Prediction | None:
        """`add_frame`, then `predict`."""
        self.add_frame(frame, seconds)
        return self.predict()

    def add_frame(self, frame: Any, seconds: float) -> None:
        """Take a uint8 RGB frame and its time, on any clock that does not go back. The model is not run."""
        if self._is_finished:
            raise InputError("the session is finished; start another for further frames")
        if not math.isfinite(seconds) or seconds < self._last_time:
            raise InputError(f"a frame's time must not go back, as from {self._last_time} s to {seconds} s")
        origin = seconds if self._last_frame is None else self._origin
        elapsed, step_seconds = seconds - origin, self._predictor.settings.step_seconds
        if self._needs_every_step and elapsed - self._newest_second > MAX_SECONDS:
            raise InputError(f"a frame's time leaps by more than a day, from {self._last_time} s to {seconds} s")

        # The steps before this frame showed the last one; one that it lands on shows this one.
        newest_step = self._newest_second // step_seconds
        passed = max((math.ceil(elapsed - TIME_SLACK) - 1) // step_seconds - newest_step, 0)
        new = [self._predictor.prepare(self._last_frame)] if passed else []
        new *= min(passed, self._history.maxlen or passed)
        newest_second = math.floor(elapsed + TIME_SLACK)
        if newest_second // step_seconds > newest_step + passed:
            new.append(self._predictor.prepare(frame))
        with self._lock:
            self._history.extend(new)
            self._newest_second = newest_second
        self._origin, self._last_time = origin, seconds
        self._last_frame = frame.clone() if hasattr(frame, "clone") else frame.copy()  # Cameras reuse buffers.

    def predict(self) -> Prediction | None:
        """The phase at the newest whole second, less the delay; None until the delay has first passed.

        The model runs only on what is new.
        """
        due = self._catch_up() - self.delay
        return self._prediction(due) if due >= 0 else None

    def finish(self) -> list[Prediction]:
        """End the feed, and give the answers for its last `delay` seconds, which would never have become due."""
        newest = self._catch_up()
        if not self._is_finished:
            self._keep(self._stream.finish(), self._pushed_step)
            self._is_finished = True
        return [self._prediction(second) for second in range(max(newest - self.delay + 1, 0), newest + 1)]

    def _catch_up(self) -> int:
        """Give the head the steps that it has not seen, and return the newest second."""
        with self._lock:
            second, history = self._newest_second, list(self._history)
            while len(self._history) > self._reach:
                self._history.popleft()
        if second < 0:
            raise InputError("there is no frame yet to predict from")
        settings = self._predictor.settings
        step = second // settings.step_seconds
        if step > self._pushed_step:
            first = self._pushed_step + 1 if self._needs_every_step else step
            clips = settings.clip_steps(range(first, step + 1)) - (step + 1 - len(history))
            self._keep(self._stream.push(self._run(history, clips)), step - settings.delay_steps(self.delay))
            self._pushed_step = step
            due = (second - self.delay) // settings.step_seconds
            self._answers = {kept: answer for kept, answer in self._answers.items() if kept >= due}
        return second

    def _keep(self, answers: Floats, last_step: int) -> None:
        self._answers.update(enumerate(answers, start=last_step + 1 - len(answers)))

    def _prediction(self, second: int) -> Prediction:
        return self._predictor.prediction(second, self._answers[second // self._predictor.settings.step_seconds])

    def _run(self, history: list[Pixels], clips: np.ndarray) -> Floats:
        """A gap in the feed repeats one frame, so the network sees each distinct frame and clip only once."""
        identities = np.array([id(frame) for frame in history])[clips]
        _, firsts, rows = np.unique(identities, return_index=True, return_inverse=True)
        frames = np.stack([history[index] for index in clips.ravel()[firsts]])
        distinct, order = np.unique(rows.reshape(clips.shape), axis=0, return_inverse=True)
        return self._predictor.run(frames, distinct)[order.ravel()]
