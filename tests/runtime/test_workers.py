import threading
import time
from contextlib import closing

import numpy as np
import pytest

from surgformer_hf.runtime.workers import SharedNetwork, Workers


class Summing:
    """A clip's output is the sum of its frames' pixels. The first turn lasts until all other threads wait."""

    backend, dtype, batch_size = "torch", "float16", 12

    def __init__(self, is_accelerated, error=None):
        self.is_accelerated, self.error, self.batches = is_accelerated, error, []

    def run(self, frames, clips):
        while not self.batches and len(clips) // 3 + len(self.shared._waiting) < 4:
            time.sleep(0.001)
        self.batches.append(len(clips))
        if self.error:
            raise self.error
        return frames[clips].sum(axis=(1, 2, 3, 4))[:, None].astype(np.float32)


def ask_from_four_threads(network):
    """By thread, the future of its part of a batch and its outputs for three clips of two frames."""
    workers, together = Workers(4), threading.Barrier(4)
    network.shared = SharedNetwork(network, workers)

    def ask(number):
        part = network.shared.batch_size
        together.wait(30)
        frames = (10 * number + np.arange(4, dtype=np.uint8)).reshape(4, 1, 1, 1)
        return part, network.shared.run(frames, np.array([[0, 1], [1, 2], [2, 3]]))[:, 0].tolist()

    with closing(workers.each(ask, range(4))) as ended:
        return dict(ended)


@pytest.mark.parametrize(("is_accelerated", "part", "turns"), [(True, 3, (1, 2)), (False, 12, (4,))])
def test_an_accelerator_gets_batches_across_recordings_and_each_its_own_answers(is_accelerated, part, turns):
    network = Summing(is_accelerated)
    for number, future in ask_from_four_threads(network).items():
        assert future.result() == (part, [20 * number + 1, 20 * number + 3, 20 * number + 5])
    assert len(network.batches) in turns


def test_a_batch_that_fails_fails_for_all_who_are_in_it():
    futures = ask_from_four_threads(Summing(True, error := ValueError("no memory")))
    assert [future.exception() for future in futures.values()] == [error] * 4
