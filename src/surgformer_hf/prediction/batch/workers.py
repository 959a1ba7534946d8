"""Labelling several cases at once. Threads decode side by side, and take turns at one copy of the network."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any, TypeVar

from ... import progress
from ...runtime.predictor import Network, Predictor

Item = TypeVar("Item")
Result = TypeVar("Result")

# The decoder and the network each spread over the cores too, so more cases at once would mostly cost memory.
_MOST_BY_DEFAULT = 4


class Workers:
    def __init__(self, count: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.count = count or min(cores, _MOST_BY_DEFAULT)
        self._stopped = threading.Event()

    def share(self, predictor: Predictor) -> Predictor:
        return replace(predictor, network=_TakingTurns(predictor.network, self.stop_if_abandoned))

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[tuple[Item, Future[Result]]]:
        """Yield each item as its work ends. If the caller stops early, so does the work. Ctrl-C does not wait."""
        pool = ThreadPoolExecutor(self.count, "surgformer-case")
        try:
            started = {pool.submit(work, item): item for item in items}
            for future in as_completed(started):
                yield started[future], future
        except BaseException as reason:
            self._stopped.set()
            pool.shutdown(wait=not isinstance(reason, KeyboardInterrupt), cancel_futures=True)
            raise
        pool.shutdown()

    def stop_if_abandoned(self) -> None:
        if self._stopped.is_set():
            raise CancelledError


class _TakingTurns:
    def __init__(self, network: Network, before_each_turn: Callable[[], None]) -> None:
        self._network, self._before_each_turn, self._turn = network, before_each_turn, threading.Lock()
        self._is_announced = False

    def run(self, *arguments: Any, **options: Any) -> Any:
        with self._turn:
            self._before_each_turn()
            if not self._is_announced:
                progress.say(f"back end: {self._network.backend}, {self._network.dtype}")
                self._is_announced = True
            return self._network.run(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._network, name)
