"""`surgformer check-device`."""

from dataclasses import dataclass

from ..errors import InputError
from ..runtime.run_options import Hardware
from ..settings import Settings, build, like
from .parser import Command, Flags

_EPILOG = """\
It takes a few minutes and downloads nothing. The exit status is 1 if a check fails.

example:
  surgformer check-device --device cuda"""


@dataclass(frozen=True, kw_only=True)
class DeviceChoice(Settings):
    device: str | None = like(Hardware, "device")


COMMAND = Command([DeviceChoice], _EPILOG)


def run(flags: Flags) -> int:
    named = build(DeviceChoice, flags).device

    import torch

    from ..runtime.backends.torch_network import usable_device
    from ..training.finetune.device_check import DeviceCheck, usable_dtypes

    device = usable_device(named) if named else torch.accelerator.current_accelerator(True)
    if device is None:
        raise InputError(f"torch {torch.__version__} finds no accelerator; to time the CPU, give --device cpu")
    if device.index:
        raise InputError(f"training takes the first device; choose with CUDA_VISIBLE_DEVICES={device.index}")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}", flush=True)
    failures = 0
    for text, has_failed in DeviceCheck(device, usable_dtypes(device)).findings():
        print("FAILED" if has_failed else "ok    ", text, flush=True)
        failures += has_failed
    return 1 if failures else 0
