"""Telling the user how far `predict` is through an archive, and how long the rest will take."""

import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from ..cases.jobs import Job
from ..results.exports import clock
from ..results.page.media import read_header
from ..runtime.predictor import Predictor
from .streams import report_error, say

_SECONDS_BETWEEN_LOG_LINES = 60
_BYTES_A_SECOND = 500_000  # A guess for a recording that declares no length, until it is opened.


def say_what_runs(predictor: Predictor) -> None:
    say(f"back end: {predictor.network.backend}, {predictor.network.dtype}")


class ArchiveProgress:
    """One bar over the seconds of all cases in a terminal; in a log, a line after each case and each minute."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._left: dict[str, float] = {}
        self._done, self._count = 0.0, 0
        self._started = self._last_line = time.monotonic()
        self._bar: tqdm | None = None

    def skipped(self, name: str) -> None:
        say(f"{name}: finished earlier")

    def starting(self, predictor: Predictor, jobs: Sequence[Job]) -> None:
        say_what_runs(predictor)
        self._left = {job.name: sum(map(_declared_seconds, job.parts)) for job in jobs}
        self._count = len(jobs)
        self._started = self._last_line = time.monotonic()
        if sys.stderr.isatty():
            self._bar = tqdm(total=1, desc=self._status(), bar_format="{percentage:3.0f}% |{bar}| {desc}")

    def measured(self, name: str, seconds: int) -> None:
        with self._lock:
            self._left[name] = seconds

    def advanced(self, name: str, seconds: int) -> None:
        with self._lock:
            self._left[name] -= seconds
            self._done += seconds
            self._show(in_log=time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES)

    def written(self, name: str, table: Path) -> None:
        say(table, to=sys.stdout)
        self._end(name)

    def failed(self, name: str, error: Exception) -> None:
        report_error(error)
        self._end(name)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _end(self, name: str) -> None:
        with self._lock:
            if self._left.pop(name, None) is not None:
                self._show(in_log=self._count > 1)

    def _show(self, in_log: bool) -> None:
        left = sum(self._left.values())
        share = self._done / (self._done + left) if left else 1.0
        if self._bar is not None:
            self._bar.set_description_str(self._status(), refresh=False)
            self._bar.n = share
            self._bar.update(0)
        elif in_log:
            say(f"{share:.0%}: {self._status()}")
            self._last_line = time.monotonic()

    def _status(self) -> str:
        spent = time.monotonic() - self._started
        status = f"{self._count - len(self._left)} of {self._count} cases in {clock(spent)}"
        if self._left and self._done:
            status += f", about {clock(spent / self._done * sum(self._left.values()))} left"
        return status


def _declared_seconds(path: Path) -> float:
    """From the header alone: scanning every recording first would hold up the start."""
    with suppress(ValueError, OSError):
        return read_header(path).length or path.stat().st_size / _BYTES_A_SECOND
    return 0.0
