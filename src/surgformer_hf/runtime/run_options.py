"""How to run a model."""

import os
from dataclasses import dataclass

from ..errors import InputError

DTYPES = ("float32", "bfloat16", "float16")
RUNTIMES = {"openvino": "openvino", "onnx": "onnxruntime"}
"""The back ends that run without torch, fastest first, and the package of each."""
BACKENDS = (*RUNTIMES, "torch")


@dataclass(frozen=True)
class RunOptions:
    """What is None is left to the checkpoint and the machine."""

    num_frames: int | None = None
    device: str | None = None
    dtype: str | None = None
    batch_size: int | None = None
    compile: bool = False
    backend: str | None = None
    threads: int | None = None
    """For ONNX Runtime and OpenVINO. By default OMP_NUM_THREADS, which torch follows too, or else all cores."""
    local_rank: int | None = None
    """This process's number among those of one run on this machine, each of which is to have a GPU of its own."""

    def __post_init__(self) -> None:
        if self.backend not in (None, *BACKENDS):
            raise InputError(f"the back end must be one of {', '.join(BACKENDS)}, not {self.backend!r}")
        if self.dtype not in (None, *DTYPES):
            raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {self.dtype!r}")
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {self.batch_size}")

    @property
    def thread_count(self) -> int:
        """0 stands for all cores."""
        setting = os.environ.get("OMP_NUM_THREADS", "")
        return self.threads or (int(setting) if setting.isdecimal() else 0)

    @property
    def needing_torch(self) -> list[str]:
        """The options, as given, that no other back end can heed."""
        given = {
            f"the device {self.device}": self.device not in (None, "cpu"),
            f"a batch size of {self.batch_size}": self.batch_size not in (None, 1),
            "compile": self.compile,
        }
        return [option for option, is_given in given.items() if is_given]

    def refuse_torch_options(self, backend: str) -> None:
        if self.needing_torch:
            raise InputError(f"{self.needing_torch[0]} needs a checkpoint on the torch back end, not {backend}")


def is_as_exact(dtype: str | None, wanted: str) -> bool:
    """Whether what was computed in `dtype` will do where `wanted` is asked for."""
    return dtype in (wanted, "float32") or (dtype, wanted) == ("float16", "bfloat16")
