"""Running a network with PyTorch, on any device."""

import numpy as np
import torch
from torch import nn

from ...errors import InputError
from ..predictor import Floats, Ints, Pixels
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
        graph = optimize_for_inference(graph).to(device=device, dtype=getattr(torch, dtype) if dtype else None)
        weight = next(graph.parameters())
        self.device, self.dtype = weight.device, str(weight.dtype).removeprefix("torch.")
        self.batch_size = options.batch_size or _fitting_batch_size(self.device, values_per_clip)
        self._is_compiled = options.compile
        self._forward = torch.compile(graph, fullgraph=True) if options.compile else graph

    @torch.inference_mode()
    def run(self, frames: Pixels, clips: Ints) -> Floats:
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
        memory = torch.cuda.get_device_properties(device).total_memory
        fitting = memory // 2 // (values_per_clip * _GPU_BYTES_PER_VALUE)
    else:
        fitting = _CPU_BATCH_VALUES // values_per_clip
    return min(max(fitting, 1), _MAX_BATCH)


def usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {name!r} cannot be used: {error}") from error


def _default_dtype(device: torch.device) -> str:
    # As fast as bfloat16 on a GPU, and with three more bits in each number.
    return "float16" if device.type == "cuda" else "float32"
