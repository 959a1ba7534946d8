"""Stopping on SIGTERM, as clusters ask before they take a machine away, at a point from which the run can go on."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import TrainerCallback

from ... import progress

EXIT_STATUS = 128 + signal.SIGTERM  # As a shell reports that signal.


class StopOnSigterm(TrainerCallback):
    """Saves a checkpoint after the step in hand, and then exits. It must be the last of the callbacks.

    The Trainer's own `enable_jit_checkpoint` saves in the middle of a step, on each rank at its own moment, and
    then returns as if training had finished.
    """

    def __init__(self, accelerator: Any, steps_per_epoch: int) -> None:
        self.accelerator, self.steps_per_epoch = accelerator, steps_per_epoch
        self._is_asked = self._awaits_end_of_epoch = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A signal that comes too late for a checkpoint takes effect when the block ends."""
        if threading.current_thread() is not threading.main_thread():  # No other can have a handler.
            yield
            return
        before = signal.signal(signal.SIGTERM, self._ask)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
        if self._any_rank_is_asked():
            self._exit("the model is saved")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # A run that went on from here would miss the epoch's validation, and might keep another checkpoint.
        self._awaits_end_of_epoch = control.should_training_stop or state.global_step % self.steps_per_epoch == 0
        if not self._awaits_end_of_epoch:
            self._save_if_asked(args, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._awaits_end_of_epoch = False
        self._save_if_asked(args, control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Asking also makes every rank wait until the first has written all of the checkpoint.
        if not self._awaits_end_of_epoch and self._any_rank_is_asked():
            self._exit(f"step {state.global_step} of {state.max_steps} is saved")

    def _ask(self, *_: object) -> None:
        self._is_asked = True

    def _save_if_asked(self, args: Any, control: Any) -> None:
        if self._any_rank_is_asked():
            control.should_save, args.save_only_model = True, False

    def _any_rank_is_asked(self) -> bool:
        if self.accelerator.num_processes == 1:
            return self._is_asked
        return bool(self.accelerator.reduce(torch.tensor(float(self._is_asked), device=self.accelerator.device), "sum"))

    def _exit(self, what_is_saved: str) -> None:
        if self.accelerator.is_main_process:
            progress.say(f"Stopped by SIGTERM: {what_is_saved}. Run the same command to go on.")
        raise SystemExit(EXIT_STATUS)


def heed_only_parents_sigterm(_worker: int) -> None:
    """For a loader's workers. Slurm signals every process of a job, and a worker's death would end the step."""
    if not hasattr(signal, "sigwaitinfo"):  # Windows and macOS
        return

    def wait() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.signal(signal.SIGTERM, lambda *_: None)  # For threads that libraries have started already.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=wait, daemon=True).start()
