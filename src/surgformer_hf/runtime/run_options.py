"""How to run a model, and how far ahead it may look."""

import math
import os
from dataclasses import dataclass

from ..errors import InputError, setting_name
from ..settings import Settings, setting

DTYPES = ("float32", "bfloat16", "float16")
RUNTIMES = {"openvino": "openvino", "onnx": "onnxruntime"}
"""The back ends that run without torch, fastest first, and the package of each."""
BACKENDS = (*RUNTIMES, "torch")
# Each answer costs a pass over the steps that it waited for. Whoever can wait longer is better served by smoothing.
MAX_DELAY = 300


@dataclass(frozen=True, kw_only=True)
class RemoteCode(Settings):
    trust_remote_code: bool = setting(False, "Run the code that a checkpoint brings with it.", one_call=True)


@dataclass(frozen=True, kw_only=True)
class Hardware(RemoteCode):
    """What is None is left to the checkpoint and the machine."""

    backend: str | None = setting(None, f"{', '.join(BACKENDS)}; the fastest by default.", "B", choices=BACKENDS)
    device: str | None = setting(None, "Such as cpu or cuda:1; the accelerator by default.", "D")
    dtype: str | None = setting(
        None, f"{', '.join(DTYPES)}; the fastest, or what is stored, by default.", "D", choices=DTYPES
    )


@dataclass(frozen=True, kw_only=True)
class ClipLength(Settings):
    num_frames: int | None = setting(
        None, "Another clip length than the checkpoint's.", "T", within=(1, math.inf), rare=True, one_call=True
    )


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Hardware, ClipLength):
    compile: bool = setting(False, "Use torch.compile, which takes minutes to start.", rare=True)


@dataclass(frozen=True, kw_only=True)
class RunOptions(NetworkSettings):
    batch_size: int | None = setting(
        None, "Clips at a time; sized to the device by default.", within=(1, math.inf), rare=True
    )
    threads: int | None = None
    """For ONNX Runtime and OpenVINO. By default OMP_NUM_THREADS, which torch follows too, or else all cores."""
    local_rank: int | None = None
    """This process's number among those of one run on this machine, each of which is to have a GPU of its own."""

    @property
    def thread_count(self) -> int:
        """0 stands for all cores."""
        threads = os.environ.get("OMP_NUM_THREADS", "")
        return self.threads or (int(threads) if threads.isdecimal() else 0)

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


@dataclass(frozen=True, kw_only=True)
class Delay(Settings):
    delay: int = setting(0, "Let each answer wait for S seconds of later frames.", "S", within=(0, MAX_DELAY))


@dataclass(frozen=True, kw_only=True)
class LaterFrames(Delay):
    smooth: bool = setting(False, "Use all later frames (not online); a project's default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_delay(self.delay, self.smooth)


def check_delay(delay: int, smooth: bool = False, fast: bool = False) -> int:
    if not 0 <= delay <= MAX_DELAY or delay != int(delay):
        raise InputError(f"{setting_name('delay')} must be whole seconds from 0 to {MAX_DELAY}, not {delay}")
    if delay and (smooth or fast):
        other = setting_name("smooth" if smooth else "fast")
        raise InputError(f"{other} looks further ahead than {setting_name('delay')} allows; choose one of them")
    return int(delay)
