"""Sends SIGTERM to `train` at random moments and runs it again. Each rank is a fork, which spares the imports."""

import gc
import multiprocessing
import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from torch.testing import assert_close

from surgformer_hf.cli import main
from surgformer_hf.training.finetune import method  # noqa: F401  Imported once, for every fork.
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from tests.support import free_port
from tests.support.training import brief_run, read, weights

SIGNALS, STEPS = 10, 12
FORK = multiprocessing.get_context("fork")


def train(folder, ranks, signal_at=None):
    """The ranks' exit statuses. `signal_at` is a step and the seconds after it has begun; one rank's group gets it."""
    port, has_begun = free_port(), FORK.Event()

    def run(rank):
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if ranks > 1:
            place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
            os.environ.update({name: str(value) for name, value in place.items()})
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        real = SurgformerTrainer.training_step

        def step(trainer, *arguments):
            if signal_at and trainer.state.global_step == signal_at[0] and rank == ranks - 1:
                has_begun.set()
            return real(trainer, *arguments)

        SurgformerTrainer.training_step = step
        changes = {"per_device_train_batch_size": 4 // ranks, "dataloader_num_workers": 1, "test_videos": None}
        sys.exit(main(["train", *brief_run(folder / "run", **changes)]))

    processes = [FORK.Process(target=run, args=(rank,)) for rank in range(ranks)]
    for process in processes:
        process.start()
    if signal_at:
        assert has_begun.wait(300)
        time.sleep(signal_at[1])
        with suppress(ProcessLookupError):
            os.killpg(processes[-1].pid, signal.SIGTERM)
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


if __name__ == "__main__":
    root, ranks, moments = Path(sys.argv[1]), int(sys.argv[2]), random.Random(0)
    gc.freeze()  # Or each fork would spend half its time looking through the libraries' objects.
    assert train(root / "unbroken", ranks) == [0] * ranks
    unbroken = root / "unbroken" / "run"

    for attempt in range(SIGNALS):
        folder, step = root / str(attempt), moments.randrange(STEPS - 2)
        assert train(folder, ranks, (step, moments.uniform(0, 0.03))) == [128 + signal.SIGTERM] * ranks
        saved = max(int(path.name.removeprefix("checkpoint-")) for path in folder.glob("run/checkpoint-*"))
        assert saved > step
        assert train(folder, ranks) == [0] * ranks
        assert_close(weights(folder / "run"), weights(unbroken), atol=0, rtol=0)
        ours, theirs = (read(run / "trainer_state.json") for run in (folder / "run", unbroken))
        assert ours["best_global_step"] == theirs["best_global_step"]
        print(f"signalled in step {step + 1}, saved step {saved}: same weights", flush=True)
