"""Running a network with PyTorch, on any device."""

import numpy as np
import torch
from torch import nn

from ... import progress
from ...errors import InputError, setting_name
from ..predictor import Floats, Ints, NetworkError, Pixels
from ..run_options import RunOptions
from .optimize import optimize_for_inference

_MAX_BATCH = 64
# Past about one full-size clip's tokens a CPU's caches overflow, and larger batches are no faster.
_CPU_BATCH_VALUES = 3200 * 768
# A generous bound on the activations alive at once, for each value of a clip's tokens.
_GPU_BYTES_PER_VALUE = 100


class TorchNetwork:
    """`graph` takes uint8 clips, (clips, frames, 3, height, width), to float32 outputs, (clips, outputs)."""

    backend = "torch"

    def __init__(self, graph: nn.Module, options: RunOptions, values_per_clip: int, choose_device: bool) -> None:
        device, dtype = usable_device(options.device) if options.device else None, options.dtype
        if choose_device:
            device = device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
            dtype = dtype or _default_dtype(device)
        try:
            graph = optimize_for_inference(graph).to(device=device, dtype=getattr(torch, dtype) if dtype else None)
        except torch.OutOfMemoryError as error:
            raise _too_little_memory(device, "the model") from error
        weight = next(graph.parameters())
        self.device, self.dtype = weight.device, str(weight.dtype).removeprefix("torch.")
        self.is_accelerated = self.device.type != "cpu"
        self.batch_size = options.batch_size or _fitting_batch_size(self.device, values_per_clip)
        self._is_compiled = options.compile
        self._forward = torch.compile(graph, fullgraph=True) if options.compile else graph

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        """A batch that does not fit is halved, as another program may have taken memory since it was sized."""
        while True:
            try:
                return self._run(frames, clips)
            except torch.OutOfMemoryError as error:
                if min(self.batch_size, len(clips)) == 1:
                    raise _too_little_memory(self.device, "even one clip") from error
            self.batch_size = min(self.batch_size, len(clips)) // 2
            progress.say(f"{self.device} ran out of memory; going on with a batch size of {self.batch_size}")

    @torch.inference_mode()
    def _run(self, frames: Pixels, clips: Ints) -> Floats:
        # Frames travel once each, as uint8, however many clips they are in.
        used, rows = np.unique(clips, return_inverse=True)
        pixels = torch.from_numpy(frames[used]).to(self.device)
        results = []
        for batch in torch.from_numpy(rows.reshape(clips.shape)).to(self.device).split(self.batch_size):
            count = len(batch)
            if self._is_compiled:  # Another batch size would be compiled anew.
                batch = torch.cat([batch, batch[:1].expand(self.batch_size - count, -1)])
            results.append(self._forward(pixels[batch])[:count])
        return torch.cat(results).cpu().numpy()


def _fitting_batch_size(device: torch.device, values_per_clip: int) -> int:
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        fitting = free_bytes // 2 // (values_per_clip * _GPU_BYTES_PER_VALUE)
    else:
        fitting = _CPU_BATCH_VALUES // values_per_clip
    return min(max(fitting, 1), _MAX_BATCH)


def _too_little_memory(device: torch.device | None, what: str) -> NetworkError:
    return NetworkError(
        f"{device} has too little free memory for {what}; close what else uses it, or give {setting_name('device')} cpu"
    )


def usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {name!r} cannot be used: {error}") from error


def _default_dtype(device: torch.device) -> str:
    # As fast as bfloat16 on a GPU, and with three more bits in each number.
    return "float16" if device.type == "cuda" else "float32"
