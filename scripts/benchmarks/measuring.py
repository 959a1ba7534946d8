"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

TINY = {
    "image_size": 32,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
}


class Skipped(Exception):
    """The benchmark lacks something that it needs."""


@dataclass(frozen=True)
class Setup:
    device: torch.device
    scratch: Path
    rounds: int
    data: Path | None
    checkpoint: str | None
    tiny: bool

    @property
    def sizes(self) -> dict[str, int]:
        return TINY if self.tiny else {}

    def real(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise Skipped(f"needs {name} in --data")
        return self.data / name

    def require_gpu(self) -> None:
        if self.device.type != "cuda" and not self.tiny:
            raise Skipped("needs a GPU")

    def medians(
        self, work: Mapping[str, Callable[[], object]], clock: Callable[[], float] = time.perf_counter
    ) -> dict[str, float]:
        """Median seconds, after a warm-up. The contenders take turns, so a drift in the machine's speed hits all."""
        times: dict[str, list[float]] = {name: [] for name in work}
        for _ in range(self.rounds + 1):
            for name, run in work.items():
                start = clock()
                run()
                if self.device.type == "cuda":
                    torch.cuda.synchronize(self.device)
                times[name].append(clock() - start)
        return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


WITHOUT_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"}
"""The environment in which a processor that has bfloat16 works as the generation before it."""


def has_bfloat16() -> bool:
    return any("bf16" in name and is_there for name, is_there in torch.cpu.get_capabilities().items())


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mebibytes: float


# Linux counts a child's peak from its parent's size, and this process holds torch: so a small one is put between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def cost_of(*command: object, environment: Mapping[str, str] | None = None) -> Cost:
    """Of a whole process, with its start-up and all its threads."""
    if sys.platform != "linux":
        raise Skipped("measures processes as only Linux allows")
    measured = [sys.executable, "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(measured, capture_output=True, text=True, env={**os.environ, **(environment or {})})
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return Cost(*map(float, done.stdout.split()))


def on_one_thread(script: str, *arguments: Path | str, environment: Mapping[str, str] | None = None) -> str:
    """What the script prints."""
    if sys.platform != "linux":
        raise Skipped("measures processes as only Linux allows")
    environment = {**os.environ, **(environment or {}), "OMP_NUM_THREADS": "1"}
    return subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment, text=True)


def surgformer(*arguments: object) -> Cost:
    return cost_of(sys.executable, "-m", "surgformer_hf", *arguments)
