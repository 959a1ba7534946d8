"""What takes a read through a whole recording, done in the background so that no screen waits for it."""

import threading
from concurrent.futures import Future, wait
from itertools import count
from queue import PriorityQueue
from typing import Any

from ..cases.case import Case
from ..storage.identity import file_stamp

# Lengths come first, as the archive shows them. A hash only exposes an edit that the recording's sample misses.
_WORK = (Case.seconds, Case.identity)
_LENGTH, _HASH, _STOP = 0, 1, -1


class Measurer:
    """It reads one recording at a time, and again if a file changes, as one does while it is being copied."""

    def __init__(self) -> None:
        self._latest: dict[tuple[int, Case], tuple[str, Future[Any]]] = {}
        self._queue: PriorityQueue[tuple[int, int, Any, Any]] = PriorityQueue()
        self._turns = count()
        # A thread pool would keep the app from ending until the recording was read.
        threading.Thread(target=self._work, daemon=True).start()

    def length(self, case: Case) -> Future[int]:
        return self._ask(_LENGTH, case)

    def hash(self, case: Case) -> None:
        self._ask(_HASH, case)

    def wait_for_lengths(self, seconds: float) -> None:
        wait([future for (kind, _), (_, future) in list(self._latest.items()) if kind == _LENGTH], seconds)

    def close(self) -> None:
        self._queue.put((_STOP, next(self._turns), None, None))

    def _ask(self, kind: int, case: Case) -> Future[Any]:
        stamp = file_stamp(case.files)
        known_stamp, future = self._latest.get((kind, case), (None, Future()))
        if stamp != known_stamp:
            future.cancel()
            self._latest[kind, case] = stamp, (future := Future())
            self._queue.put((kind, next(self._turns), case, future))
        return future

    def _work(self) -> None:
        for kind, _, case, future in iter(self._queue.get, None):
            if kind == _STOP:
                return
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(_WORK[kind](case))
                except Exception as error:
                    future.set_exception(error)
