"""Sharing work among the processes of `accelerate launch`."""

import os
from datetime import timedelta

import torch
from torch import distributed


class Ranks:
    """This process's place among those launched together; alone, it is rank 0 of 1."""

    def __init__(self) -> None:
        self.rank, self.count = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        if self.count > 1:
            # One rank may finish hours before another, far past the default time limit.
            distributed.init_process_group("gloo", timeout=timedelta(days=30))

    @property
    def device(self) -> str | None:
        if self.count > 1 and torch.cuda.is_available():
            return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        return None

    def total(self, value: int) -> int:
        """Wait for all ranks, and add up their values."""
        summed = torch.tensor(value)
        if self.count > 1:
            distributed.all_reduce(summed)
        return int(summed)

    def close(self) -> None:
        """Leave together: the launcher kills every rank as soon as one exits with an error."""
        if self.count > 1:
            distributed.barrier()
            distributed.destroy_process_group()
