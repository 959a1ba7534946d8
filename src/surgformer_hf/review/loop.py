"""Training, checking and predicting for a project, one at a time, while the app goes on answering.

Each step runs in a process of its own, `loop_worker`. So the app never holds a network, a step can always be stopped,
and one that runs out of memory takes no unsaved label with it.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Literal

import msgspec

from ..errors import MissingInputError
from ..project import Project
from .loop_worker import STEPS

_LINES_KEPT = 200


class Task(msgspec.Struct):
    description: str
    share: float
    began: float


class Job(msgspec.Struct):
    """One run of a step.

    Attributes:
        lines: What it has reported, each as its kind ("say", "note" or "failed") and its text.
        tasks: Those in progress, the outermost first.
    """

    step: str
    state: Literal["waiting", "running", "stopping", "done", "failed", "cancelled"] = "waiting"
    error: str | None = None
    lines: list[tuple[str, str]] = []
    tasks: dict[int, Task] = {}

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    def hear(self, kind: str, *content: Any) -> None:
        match kind, content:
            case "error", (text,):
                self.error = text
            case "task", (number, description, share):
                self.tasks.setdefault(number, Task(description, share, time.monotonic())).share = share
            case "finished", (number,):
                del self.tasks[number]
            case _, (text,):
                self.lines = [*self.lines[1 - _LINES_KEPT :], (kind, text)]

    def describe(self) -> dict[str, Any]:
        now = time.monotonic()
        tasks = [
            {"description": task.description, "share": task.share, "seconds": now - task.began}
            for task in self.tasks.values()
        ]
        return {"state": self.state, "error": self.error, "lines": self.lines, "tasks": tasks}


class Loop:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        """Each step's latest."""
        self._process: subprocess.Popen[bytes] | None = None

    def describe(self) -> dict[str, Any]:
        with self._lock:
            return {step: job.describe() for step, job in self._jobs.items()}

    def start(self, step: str) -> None:
        """At once, or after the steps that are under way. A second click on one of those does nothing."""
        if step not in STEPS:
            raise MissingInputError(f"There is no such step; there are {', '.join(STEPS)}.")
        with self._lock:
            if step not in self._jobs or self._jobs[step].is_over:
                self._jobs[step] = Job(step)
                self._start_next()

    def cancel(self) -> None:
        """Stop the running step, and drop those that wait."""
        with self._lock:
            for job in self._jobs.values():
                if not job.is_over:
                    job.state = "cancelled" if job.state == "waiting" else "stopping"
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def close(self) -> None:
        with self._lock:
            process = self._process
            self.cancel()
        if process:
            process.wait()

    def _start_next(self) -> None:
        waiting = [self._jobs[step] for step in STEPS if step in self._jobs and self._jobs[step].state == "waiting"]
        if self._process or not waiting:
            return
        job = waiting[0]
        # With -P, a script that lies in the project's folder cannot pass for a library.
        command = [sys.executable, "-P", "-m", f"{__package__}.loop_worker", job.step, str(self.project.folder)]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            job.state, job.error = "failed", f"It could not be started ({error.strerror})."
            self.cancel()
            return
        job.state = "running"
        threading.Thread(target=self._follow, args=[job, self._process], daemon=True).start()

    def _follow(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        for line in process.stdout or ():
            with self._lock, suppress(json.JSONDecodeError):  # A kill may cut the last line short.
                job.hear(*json.loads(line))
        status = process.wait()
        with self._lock, process:
            self._process, job.tasks, was_stopped = None, {}, job.state == "stopping"
            if status == 0:
                job.state = "done"
            elif was_stopped:
                job.state = "cancelled"
            else:
                job.state = "failed"
                job.error = job.error or "It was ended from outside, as happens when the computer runs out of memory."
                self.cancel()  # What waits would work with the model that this step was to replace.
            self._start_next()
