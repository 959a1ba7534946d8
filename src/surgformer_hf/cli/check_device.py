"""`surgformer check-device`."""

from collections.abc import Sequence

from ..errors import InputError
from . import command_parser

_EPILOG = """\
It takes a few minutes and downloads nothing. The exit status is 1 if a check fails.

example:
  surgformer check-device --device cuda"""


def main(argv: Sequence[str]) -> int:
    parser = command_parser("check-device", _EPILOG)
    parser.add_argument("--device", help="such as cuda, mps or cpu; the accelerator by default")
    arguments = parser.parse_args(argv)

    import torch

    from ..runtime.backends.torch_network import usable_device
    from ..training.finetune.device_check import DeviceCheck, usable_dtypes

    device = usable_device(arguments.device) if arguments.device else torch.accelerator.current_accelerator(True)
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
