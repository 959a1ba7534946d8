"""Recognising phases as frames arrive."""

import math
import threading
from collections import deque
from typing import Any

import torch
from torch import Tensor

from ..model import SurgformerVideoProcessor
from ..model.video_reading import TIME_SLACK
from .recognizer import ModelOrName, Prediction, Recognizer


class LiveSession:
    """Takes frames at any rate and gives the phase at the newest whole second, exactly as `label_recording` would.

    Time counts from the first frame. Only the seconds that a clip can reach are kept. One thread may call
    `add_frame` while another calls `predict`. The arguments are those of `label_recording`.
    """

    def __init__(
        self,
        model: ModelOrName,
        *,
        processor: SurgformerVideoProcessor | None = None,
        num_frames: int | None = None,
        device: str | None = None,
        dtype: str | None = None,
        compile: bool = False,
    ) -> None:
        self._recognizer = Recognizer(model, processor, num_frames, device, dtype, batch_size=1, compile=compile)
        self._history: deque[Tensor] = deque(maxlen=self._recognizer.history_seconds + 1)
        self._lock = threading.Lock()
        self._newest_second = -1
        self._origin = self._last_time = -math.inf
        self._last_frame: Any = None
        self._prediction: Prediction | None = None

    @property
    def newest_second(self) -> int:
        """The second that `predict` would answer for; -1 before the first frame."""
        return self._newest_second

    def update(self, frame: Any, seconds: float) -> Prediction:
        """`add_frame`, then `predict`."""
        self.add_frame(frame, seconds)
        return self.predict()

    def add_frame(self, frame: Any, seconds: float) -> None:
        """Take a uint8 RGB frame and its time, on any clock that does not go back. The model is not run."""
        if not math.isfinite(seconds) or seconds < self._last_time:
            raise ValueError(f"a frame's time must not go back, as from {self._last_time} s to {seconds} s")
        origin = seconds if self._last_frame is None else self._origin
        elapsed, prepare = seconds - origin, self._recognizer.processor.prepare_frame

        # The whole seconds before this frame showed the last one; one that it lands on shows this one.
        passed = math.ceil(elapsed - TIME_SLACK) - 1 - self._newest_second
        new = [prepare(self._last_frame)] * min(passed, self._recognizer.history_seconds + 1) if passed > 0 else []
        newest = math.floor(elapsed + TIME_SLACK)
        if newest > self._newest_second + max(passed, 0):
            new.append(prepare(frame))
        with self._lock:
            self._history.extend(new)
            self._newest_second = newest
        self._origin, self._last_time = origin, seconds
        self._last_frame = frame.clone() if isinstance(frame, torch.Tensor) else frame.copy()  # Cameras reuse buffers.

    def predict(self) -> Prediction:
        """The phase at the newest whole second. The model runs only if that second is new."""
        with self._lock:
            second, history = self._newest_second, list(self._history)
        if second < 0:
            raise ValueError("there is no frame yet to predict from")
        if self._prediction is None or self._prediction.time != second:
            clip = [history[earlier - second - 1] for earlier in self._recognizer.clip_seconds(second)]
            self._prediction = self._recognizer.predict(second, clip)
        return self._prediction
