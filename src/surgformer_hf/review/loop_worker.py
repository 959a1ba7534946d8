"""The process in which the app runs one step of a project: `python -m surgformer_hf.review.loop_worker STEP FOLDER`.

For predicting, the recordings may follow.
It reports in lines of JSON on its standard output. It stops when its standard input closes, which happens when the
user cancels, and also when the app is killed.
"""

import json
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TextIO

from .. import progress
from ..errors import spelling_settings
from ..project import Project
from .messages import as_project_setting

STEPS: dict[str, Callable[..., object]] = {
    "train": Project.train_model,
    "predict": Project.predict_files,
    "check": Project.cross_validate,
}
"""In the order in which they run, if several wait."""

_SECONDS_TO_TIDY_UP = 5
_NICENESS = 5  # The person who is labelling comes first, but may be waiting for this step too.


class _PipeReporter(progress.Reporter):
    def __init__(self, pipe: TextIO) -> None:
        self._pipe, self._lock, self._numbers = pipe, threading.RLock(), count()

    def send(self, *message: object) -> None:
        with self._lock, suppress(BrokenPipeError):  # The app is gone, and this process is about to stop.
            print(json.dumps(message), file=self._pipe, flush=True)

    def say(self, text: str) -> None:
        print(text, file=sys.stderr)  # It names files and settings, so it is for the terminal.

    def note(self, text: str) -> None:
        self.send("note", text)

    def failed(self, error: Exception) -> None:
        self.send("failed", str(error))

    @contextmanager
    def task(self, description: str, total: float) -> Iterator[progress.Advance]:
        number, done = next(self._numbers), 0.0

        def advance(amount: float) -> None:
            nonlocal done
            with self._lock:
                done += amount
                self.send("task", number, description, min(done / total, 1) if total else 0)

        advance(0)
        try:
            yield advance
        finally:
            self.send("finished", number)


def main(step: str, folder: str, *videos: str) -> int:
    # Whatever libraries print goes to the terminal, and not among our lines.
    reporter = _PipeReporter(os.fdopen(os.dup(sys.stdout.fileno()), "w"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.showwarning = lambda message, *_, **__: reporter.note(str(message))
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for what it starts in the background.
    try:
        threading.Thread(target=_stop_with_the_app, args=[_take_standard_input()], daemon=True).start()
        with progress.reporting_to(reporter), spelling_settings(as_project_setting):
            STEPS[step](Project(folder), **({"videos": videos} if videos else {}))
    except KeyboardInterrupt:
        reporter.send("error", "It was interrupted.")
    except (ValueError, OSError) as error:
        reporter.send("error", str(error))
    except Exception as error:
        traceback.print_exc()
        reporter.send("error", f"Something unforeseen went wrong: {error!r}. The terminal shows where.")
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return 0
    return 1


def _take_standard_input() -> int:
    """A descriptor of the app's pipe, with the null device left as the standard input.

    On Windows, loading a library such as OpenBLAS waits for any read of the standard input (numpy/numpy#24290).
    """
    pipe = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


def _stop_with_the_app(pipe: int) -> None:
    os.read(pipe, 1)
    signal.raise_signal(signal.SIGINT)
    time.sleep(_SECONDS_TO_TIDY_UP)
    os._exit(1)  # All that a step writes is whole or absent, even after a kill.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
