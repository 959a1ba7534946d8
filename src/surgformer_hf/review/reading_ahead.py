"""What takes a read through a whole recording, done in the background so that no screen waits for it."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import count, islice
from queue import PriorityQueue
from time import monotonic, sleep

from ..cases.case import Case
from ..storage.identity import file_stamp, sampled_identity
from .stills import Stills

# In the order of their urgency. A hash only exposes an edit that the recording's sample misses.
_STOP, _OPEN, _LENGTH, _HASH = range(4)
_READY_CASES, _OPEN_CASES = 3, 8
# Nothing is remembered of a file that has only just been written, so one reading may not be enough. A second may end
# just after its record was looked at; the third then costs nothing, and has the page ask again.
_MOST_READINGS = 3
_SECONDS_TO_SETTLE = 0.03


@dataclass(order=True)
class _Job:
    kind: int
    turn: int
    work: Callable[[], object] = field(compare=False)
    is_repeat: bool = field(compare=False, default=False)
    done: threading.Event = field(compare=False, default_factory=threading.Event)


class Reader:
    """It reads one recording at a time, and again if a file changes, as one does while it is being copied."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[int, Case], tuple[str, list[_Job]]] = {}
        """By kind and case, the stamp of its files and the jobs since they have had that stamp."""
        self._queue: PriorityQueue[_Job] = PriorityQueue()
        self._turns, self._lock = count(), threading.Lock()
        self._stills = lru_cache(maxsize=_OPEN_CASES)(lambda case, _recording: Stills(case))
        # A thread pool would keep the app from ending until the recording was read.
        threading.Thread(target=self._work, daemon=True).start()

    def stills(self, case: Case) -> Stills:
        """A file that was replaced, or was still being copied, is opened anew."""
        recording = None if case.is_pictures else sampled_identity(case.files)
        with self._lock:
            return self._stills(case, recording)

    def get_ready(self, cases: Iterable[Case]) -> None:
        """Read the first few through, so that any of their pictures can be shown at once."""
        for case in islice(cases, _READY_CASES):
            with suppress(ValueError, OSError):
                if not self.stills(case).is_open:
                    self._ask(_OPEN, case, partial(self._open, case), _MOST_READINGS)

    def measure(self, case: Case) -> bool:
        """Have its true length found and remembered, and tell whether that is still to come."""
        return self._ask(_LENGTH, case, case.length, _MOST_READINGS)

    def hash(self, case: Case) -> None:
        self._ask(_HASH, case, case.identity, 1)

    def wait_for_lengths(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        for (kind, _), (_, jobs) in list(self._jobs.items()):
            if kind == _LENGTH:
                jobs[-1].done.wait(max(deadline - monotonic(), 0))

    def close(self) -> None:
        self._queue.put(_Job(_STOP, next(self._turns), lambda: None))

    def _open(self, case: Case) -> None:
        self.stills(case).open()

    def _ask(self, kind: int, case: Case, work: Callable[[], object], most_times: int) -> bool:
        stamp = file_stamp(case.files)
        with self._lock:
            known_stamp, jobs = self._jobs.get((kind, case), (stamp, []))
            if jobs and not jobs[-1].done.is_set():
                return True
            jobs = jobs if stamp == known_stamp else []
            if len(jobs) == most_times:
                return False
            self._jobs[kind, case] = stamp, [*jobs, job := _Job(kind, next(self._turns), work, bool(jobs))]
            self._queue.put(job)
            return True

    def _work(self) -> None:
        while (job := self._queue.get()).kind != _STOP:
            if job.is_repeat:
                sleep(_SECONDS_TO_SETTLE)
            with suppress(Exception):  # The case's record, or its screen, says why it cannot be read.
                job.work()
            job.done.set()
