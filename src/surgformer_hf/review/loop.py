"""Training, predicting and testing for a project, one at a time, while the app goes on answering.

Each step runs in a process of its own, `loop_worker`. So the app never holds a network, a step can always be stopped,
and one that runs out of memory takes no unsaved label with it.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

import msgspec

from ..errors import MissingInputError
from ..project import Project
from ..storage.files import visible_files
from ..storage.identity import file_stamp
from .loop_worker import STEPS
from .messages import in_the_apps_words

_LINES_KEPT = 200
_SECONDS_FOR_LAST_LINES = 1


class Task(msgspec.Struct):
    description: str
    share: float
    began: float


class Job(msgspec.Struct):
    """One run of a step.

    Attributes:
        videos: The only recordings to predict, if not all.
        lines: What it has reported, each as its kind ("note" or "failed") and its text.
        tasks: Those in progress, the outermost first.
        stage: The latest outermost task. Each has its own share, as nothing tells how long the next takes.
        inputs: The stamp of the project's files when it ended, if it has a complaint about them.
    """

    step: str
    videos: Sequence[Path] = ()
    state: Literal["waiting", "running", "stopping", "done", "failed", "cancelled"] = "waiting"
    error: str | None = None
    lines: list[tuple[str, str]] = []
    tasks: dict[int, Task] = {}
    stage: Task | None = None
    inputs: str | None = None

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    @property
    def has_complaint(self) -> bool:
        return self.state == "failed" or any(kind == "failed" for kind, _ in self.lines)

    def hear(self, kind: str, *content: Any) -> None:
        match kind, content:
            case "error", (text,):
                self.error = in_the_apps_words(text)
            case "task", (number, description, share):
                self.tasks.setdefault(number, Task(description, share, time.monotonic())).share = share
                self.stage = next(iter(self.tasks.values()))
            case "finished", (number,):
                self.tasks.pop(number, None)
            case _, (text,):
                self.lines = [*self.lines[1 - _LINES_KEPT :], (kind, in_the_apps_words(text))]

    def describe(self) -> dict[str, Any]:
        stage = self.stage
        return {
            "state": self.state,
            "error": self.error,
            "lines": self.lines,
            "stage": stage and stage.description,
            "share": stage.share if stage else 0,
            "seconds": time.monotonic() - stage.began if stage else 0,
            "tasks": [{"description": task.description} for task in self.tasks.values()],
        }


class Loop:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        """Each step's latest."""
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return not all(job.is_over for job in self._jobs.values())

    def describe(self) -> dict[str, Any]:
        """Each step's latest run. A complaint is dropped once the files that it may be about have changed."""
        with self._lock:
            if any(job.inputs for job in self._jobs.values()):
                inputs = self._inputs()
                self._jobs = {step: job for step, job in self._jobs.items() if job.inputs in (None, inputs)}
            return {step: job.describe() for step, job in self._jobs.items()}

    def start(self, step: str, videos: Sequence[Path] = ()) -> None:
        """Run a step at once, or after those that are under way. A second click on one of those does nothing."""
        if step not in STEPS:
            raise MissingInputError(f"There is no such step; there are {', '.join(STEPS)}.")
        with self._lock:
            if step not in self._jobs or self._jobs[step].is_over:
                self._jobs[step] = Job(step, videos)
                self._start_next()

    def cancel(self, step: str | None = None) -> None:
        """Stop that step, or all, whether they run or wait."""
        with self._lock:
            for job in self._jobs.values():
                if step in (None, job.step) and job.state == "waiting":
                    job.state = "cancelled"
                elif step in (None, job.step) and job.state == "running":
                    assert self._process and self._process.stdin
                    job.state = "stopping"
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
        command += map(str, job.videos)
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            job.state, job.error = "failed", f"It could not be started ({error.strerror})."
            self.cancel()
            return
        job.state = "running"
        threading.Thread(target=self._follow, args=[job, self._process], daemon=True).start()

    def _follow(self, job: Job, process: subprocess.Popen[bytes]) -> None:
        # The pipe's end is no sign of the step's: a process that the step forked may outlive a kill, and hold it open.
        listener = threading.Thread(target=self._listen, args=[job, process.stdout], daemon=True)
        listener.start()
        status = process.wait()
        listener.join(_SECONDS_FOR_LAST_LINES)
        with self._lock:
            assert process.stdin
            process.stdin.close()
            self._process, job.tasks = None, {}
            if status == 0:
                job.state = "done"
            elif job.state == "stopping":
                job.state = "cancelled"
            else:
                job.state = "failed"
                job.error = job.error or "It was ended from outside, as happens when the computer runs out of memory."
            if job.has_complaint:
                job.inputs = self._inputs()
            if job.step == "train" and job.state != "done":
                self.cancel("predict")  # It would work with the model that was to be replaced.
            self._start_next()

    def _listen(self, job: Job, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                with self._lock, suppress(json.JSONDecodeError):  # A kill may cut the last line short.
                    job.hear(*json.loads(line))

    def _inputs(self) -> str:
        """A stamp of all that a person edits: the settings, the table of cases, the recordings and the labels."""
        project = self.project
        try:
            files = [*project.folder.iterdir(), *visible_files(project.videos), *visible_files(project.labels)]
            return file_stamp([path for path in files if path.is_file()])
        except (ValueError, OSError) as error:
            return str(error)
