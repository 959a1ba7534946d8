"""Sharing an archive among the processes of `srun`, `torchrun` or `accelerate launch`.

They need nothing in common but the output folder. Each takes the next case that no other has taken, so one that
is slow, starts late or never starts holds up nothing.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import FullDiskError, InputError, explain_writing
from ...runtime.predictor import NetworkError
from ...storage.files import digest
from ...storage.locks import file_lock
from ...storage.output_folder import HIDDEN_FOLDER, OutputFolder

_MARKS = Path(HIDDEN_FOLDER, "ranks")
# For each launcher, the variables with the count of processes, this one's number on its machine, and the job.
_LAUNCHERS = (
    ("WORLD_SIZE", "LOCAL_RANK", ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID")),
    ("SLURM_NTASKS", "SLURM_LOCALID", ("SLURM_JOB_ID", "SLURM_STEP_ID")),
)


@dataclass(frozen=True)
class Ranks:
    """
    Attributes:
        job: What the processes of one run have in common. None for a process on its own.
    """

    output: Path
    job: str | None = None
    local_rank: int | None = None

    @classmethod
    def for_run(cls, output: Path, names: Sequence[str], settings: object) -> "Ranks":
        for count, local_rank, job in _LAUNCHERS:
            if int(os.environ.get(count, 1)) > 1:
                facts = [os.environ.get(name) for name in job]
                return cls(output, digest(facts, names, repr(settings)), int(os.environ.get(local_rank, 0)))
        return cls(output)

    @contextmanager
    def entering(self) -> Iterator[OutputFolder]:
        """The first process keeps other runs out of the folder, and the others join it."""
        with ExitStack() as stack:
            with self.in_turn():
                try:
                    folder = stack.enter_context(OutputFolder(self.output))
                except InputError:
                    if not (self.job and self._marks.is_dir()):
                        raise
                    folder = OutputFolder(self.output, joined=True)
                else:
                    shutil.rmtree(self.output / _MARKS, ignore_errors=True)
                    if self.job:
                        self._marks.mkdir(parents=True)
            yield folder

    def in_turn(self) -> AbstractContextManager[object]:
        """For entering the folder, which clears all drafts, and for writing the summary."""
        if not self.job:
            return nullcontext()
        with explain_writing(self.output):
            (self.output / HIDDEN_FOLDER).mkdir(parents=True, exist_ok=True)
        return file_lock(self.output / HIDDEN_FOLDER / "ranks.lock")

    @contextmanager
    def claiming(self, position: int, wait: bool) -> Iterator[bool]:
        """Whether that case is this process's to do. With `wait`, one that another is doing is waited for."""
        if not self.job:
            yield True
            return
        lock, done = file_lock(self._marks / f"{position}.lock"), self._marks / f"{position}.done"
        try:
            lock.acquire(blocking=wait)
        except TimeoutError:
            yield False
            return
        try:
            yield not done.exists()
        except (FullDiskError, NetworkError):
            raise
        except (ValueError, OSError):
            _mark(done)  # It would fail for the others too.
            raise
        else:
            _mark(done)
        finally:
            lock.release()

    @property
    def _marks(self) -> Path:
        return self.output / _MARKS / str(self.job)


def _mark(done: Path) -> None:
    with suppress(OSError):  # Another process then looks at the case again.
        done.touch()
