"""What runs a network. Each back end gives a `Network`, and is imported only when it is used.

torch runs a checkpoint as it is. Every other back end, NAME, is a module `NAME_network.py` that fits `Runtime`, and
runs files that were converted from the checkpoint.
"""

import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, cast

from ...errors import InputError
from ..predictor import Network
from ..run_options import RUNTIMES, RunOptions

_CONVERTERS = ("torch", "transformers", "onnx", "onnxscript")
_DRIVER_TOOLS = ("nvidia-smi", "xpu-smi")
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/kfd"), Path("/dev/dxg"))  # NVIDIA, AMD, and either under WSL.


class Runtime(Protocol):
    VERSION: str

    def write_network(self, onnx_file: Path, folder: Path, int8: bool) -> None:
        """Save a float32 ONNX network, in this back end's own form, into an empty folder."""

    def open_network(self, folder: Path, int8: bool, options: RunOptions) -> Network: ...


def runtime(name: str) -> Runtime:
    _require(name, RUNTIMES[name])
    return cast(Runtime, import_module(f".{name}_network", __name__))


def fastest_backend(options: RunOptions) -> str:
    """For a checkpoint, among those that are installed and can heed the options."""
    if options.needing_torch or options.dtype not in (None, "float32"):
        return "torch"
    installed = [name for name, package in RUNTIMES.items() if all(map(find_spec, (package, *_CONVERTERS)))]
    return installed[0] if installed and (options.device or not _has_accelerator()) else "torch"


def require_conversion(name: str) -> None:
    _require(name, RUNTIMES[name], *_CONVERTERS)


def _has_accelerator() -> bool:
    """Only torch can say, and it takes seconds to import, so it is asked only where a driver shows."""
    if not (sys.platform == "darwin" or any(map(shutil.which, _DRIVER_TOOLS)) or any(map(Path.exists, _DRIVER_FILES))):
        return False
    import torch

    return torch.accelerator.is_available()


def _require(name: str, *packages: str) -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise InputError(f"the {name} back end needs {', '.join(missing)}: pip install 'surgformer-hf[{name}]'")
