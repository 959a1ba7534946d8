"""Sharing work among the processes of `accelerate launch`. A process on its own needs no torch for it."""

import os
from datetime import timedelta
from typing import Any


class Ranks:
    """This process's place among those launched together; alone, it is rank 0 of 1."""

    def __init__(self) -> None:
        self.rank, self.count = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        if self.count > 1:
            from torch import distributed

            # One rank may finish hours before another, far past the default time limit.
            distributed.init_process_group("gloo", timeout=timedelta(days=30))

    def device(self, asked: str | None) -> str | None:
        """A GPU of its own for each rank, unless the user named one by its number or asked for another kind."""
        if self.count > 1 and asked in (None, "cuda"):
            import torch

            if torch.cuda.is_available():
                return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        return asked

    def gather(self, own: Any) -> list[Any]:
        """Wait for all ranks, and return each one's value."""
        if self.count == 1:
            return [own]
        from torch import distributed

        gathered: list[Any] = [None] * self.count
        distributed.all_gather_object(gathered, own)
        return gathered

    def wait(self) -> None:
        self.gather(None)

    def close(self) -> None:
        """Leave together: the launcher kills every rank as soon as one exits with an error."""
        if self.count > 1:
            from torch import distributed

            distributed.barrier()
            distributed.destroy_process_group()
