"""Working on several recordings at once. Threads decode side by side, and share one copy of the network."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from .. import progress
from ..cases.case import Case
from ..storage.files import visible_files
from .predictor import Floats, Ints, Network, Pixels, Predictor

Item = TypeVar("Item")
Result = TypeVar("Result")

# Further cores go to each recording's decoder, which costs less memory and fewer seeks than further recordings.
_MOST_BY_DEFAULT = 8


class Workers:
    """
    Attributes:
        busy: How many items are being worked on at once.
    """

    def __init__(self, count: int | None = None) -> None:
        self._cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.count, self.busy = count or min(self._cores, _MOST_BY_DEFAULT), 1
        self._stopped = threading.Event()

    @property
    def cores_each(self) -> int:
        return max(self._cores // self.busy, 1)

    def share(self, predictor: Predictor) -> Predictor:
        return replace(predictor, network=SharedNetwork(predictor.network, self))

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[tuple[Item, Future[Result]]]:
        """Yield each item as its work ends. If the caller stops early, so does the work. Ctrl-C does not wait."""
        pool = ThreadPoolExecutor(self.count, "surgformer-case")
        self.busy = max(min(self.count, len(items)), 1)
        try:
            started = {pool.submit(work, item): item for item in items}
            for ended, future in enumerate(as_completed(started), 1):
                self.busy = max(min(self.count, len(items) - ended), 1)
                yield started[future], future
        except BaseException as reason:
            self._stopped.set()
            pool.shutdown(wait=not isinstance(reason, KeyboardInterrupt), cancel_futures=True)
            raise
        pool.shutdown()

    def stop_if_abandoned(self) -> None:
        if self._stopped.is_set():
            raise CancelledError


@dataclass
class _Request:
    frames: Pixels
    clips: Ints
    outputs: Future[Floats] = field(default_factory=Future)


class SharedNetwork:
    """A network at which threads take turns. On an accelerator, a turn serves all who wait, in one batch.

    On a CPU that would be no faster, and the last digits of an answer would depend on the threads' timing.
    """

    def __init__(self, network: Network, workers: Workers) -> None:
        self._network, self._workers = network, workers
        self._turn, self._is_announced = threading.Lock(), False
        self._waiting: deque[_Request] = deque()

    @property
    def backend(self) -> str:
        return self._network.backend

    @property
    def dtype(self) -> str:
        return self._network.dtype

    @property
    def is_accelerated(self) -> bool:
        return self._network.is_accelerated

    @property
    def batch_size(self) -> int:
        """One thread's part of a batch."""
        sharers = self._workers.busy if self.is_accelerated else 1
        return max(self._network.batch_size // sharers, 1)

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        self._waiting.append(request := _Request(frames, clips))
        while not request.outputs.done():
            with self._turn:
                self._workers.stop_if_abandoned()
                if not request.outputs.done():
                    self._serve(len(self._waiting) if self.is_accelerated else 1)
        return request.outputs.result()

    def _serve(self, count: int) -> None:
        if not self._is_announced:
            progress.say(f"back end: {self.backend}, {self.dtype}")
            self._is_announced = True
        # Frames that are not resized differ in size from one recording to the next.
        requests = [self._waiting.popleft()]
        while len(requests) < count and self._waiting[0].frames.shape[1:] == requests[0].frames.shape[1:]:
            requests.append(self._waiting.popleft())
        first_frames = np.cumsum([0, *(len(request.frames) for request in requests[:-1])])
        frames = np.concatenate([request.frames for request in requests])
        clips = np.concatenate([request.clips + first for request, first in zip(requests, first_frames, strict=True)])
        try:
            outputs = self._network.run(frames, clips)
        except BaseException as error:
            for request in requests:
                request.outputs.set_exception(error)
            return
        for request in requests:
            request.outputs.set_result(outputs[: len(request.clips)])
            outputs = outputs[len(request.clips) :]


class CaseProgress:
    """One case's part of a task. It is told of shares of the case."""

    def __init__(self, size: int, advance: progress.Advance) -> None:
        self._size, self._advance, self._done = size, advance, 0.0

    def __call__(self, share: float) -> None:
        self._done += share
        self._advance(share * self._size)

    def complete(self) -> None:
        self(1 - self._done)


def size_of(case: Case) -> int:
    """Count its bytes. They stand for the work, since learning every recording's length would hold up the start."""
    with suppress(ValueError, OSError):
        files: Sequence[Path] = visible_files(case.files[0]) if case.is_pictures else case.files
        return 1 + sum(path.stat().st_size for path in files)
    return 1
