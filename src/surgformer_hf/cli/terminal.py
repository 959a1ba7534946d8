"""The reporter of the commands: bars in a terminal, and a line each minute in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from ..progress import Advance, Reporter
from .streams import report_error, say

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LOG_LINES = 60


class Terminal(Reporter):
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._noted: set[str] = set()
        self._bars: Progress | None = None

    def say(self, text: str) -> None:
        say(text, to=sys.stdout)

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            say("note:", text)

    def failed(self, error: Exception) -> None:
        report_error(error)

    def task(self, description: str, total: float) -> AbstractContextManager[Advance]:
        return (self._bar if sys.stderr.isatty() else self._log)(description, total)

    @contextmanager
    def _bar(self, description: str, total: float) -> Iterator[Advance]:
        with self._lock:
            bars = self._bars = self._bars or _start_bars()
            task = bars.add_task(description, total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None

    @contextmanager
    def _log(self, description: str, total: float) -> Iterator[Advance]:
        done, started = 0.0, time.monotonic()
        last_line = started

        def advance(amount: float) -> None:
            nonlocal done, last_line
            with self._lock:
                done, now = done + amount, time.monotonic()
                if 0 < done < total and now - last_line >= _SECONDS_BETWEEN_LOG_LINES:
                    left = timedelta(seconds=round((now - started) * (total - done) / done))
                    say(f"{description}: {done / total:.0%}, about {left} left")
                    last_line = now

        yield advance


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    _, *columns = Progress.get_default_columns()
    description = TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    bars = Progress(description, *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    bars.start()
    return bars
