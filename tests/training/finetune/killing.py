"""Kills `train` at random moments and runs it again. Each run is a fork of this process, which spares the imports."""

import gc
import multiprocessing
import os
import random
import signal
import sys
from pathlib import Path

from surgformer_hf.cli import main
from tests.support import contents
from tests.support.training import brief_run

KILLS = 20
# These hold timings or paths, and the checkpoints are only the way there.
INCIDENTAL = ("checkpoint-", "trainer_state.json", "training_args.bin", "eval_results", "test_results", "all_results")


def train(folder, cpu_seconds=0.0):
    """The exit status. The timer's signal ends a process as SIGKILL does, and counts CPU time, so load is no matter."""

    def run():
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        os._exit(main(["train", *brief_run(folder / "run", save_strategy="steps", save_steps=3, max_steps=8)]))

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


def result(folder):
    return {name: content for name, content in contents(folder / "run").items() if not name.startswith(INCIDENTAL)}


if __name__ == "__main__":
    root, moments = Path(sys.argv[1]), random.Random(0)
    assert main(["train", *brief_run(root / "imports" / "run", max_steps=1)]) == 0
    gc.freeze()  # Or each fork would spend half its time looking through the libraries' objects.
    before = os.times()
    assert train(root / "unbroken") == 0
    after = os.times()
    length = after.children_user + after.children_system - before.children_user - before.children_system

    kills = 0
    for attempt in range(2 * KILLS):
        folder, moment = root / str(attempt), moments.uniform(0.001, length)
        if train(folder, moment) != -signal.SIGPROF:
            continue  # It had finished by then.
        left = sorted(path.name for path in folder.glob("run/*") if path.suffix != ".py")
        assert train(folder) == 0, left
        assert result(folder) == result(root / "unbroken"), left
        print(f"killed at {moment / length:.0%}, leaving {left}: same result", flush=True)
        if (kills := kills + 1) == KILLS:
            break
