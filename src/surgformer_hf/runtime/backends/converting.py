"""From a torch network to another back end's files, by way of ONNX. Each conversion is checked against torch."""

import tempfile
import threading
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ...errors import InputError
from ..predictor import Pixels
from ..run_options import RunOptions
from . import runtime
from .optimize import optimize_for_inference

# The distance of the outputs from torch's, as a share of their length. Rounding gives about 2e-6 in float32, and
# 0.01 to 0.15 in int8.
_FLOAT_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.3


class ConversionError(InputError):
    """The back end cannot give this network's answers."""


def convert(graph: nn.Module, clip_shape: tuple[int, ...], backend: str, folder: Path, int8: bool = False) -> float:
    """Write a float32 graph on the CPU into an empty folder, and return the distance of its outputs from torch's.

    The files take one clip at a time: a CPU gains nothing from more, and an answer then depends on no other clip.
    """
    graph, probe = optimize_for_inference(graph), _probe_frames(clip_shape)
    with torch.no_grad():
        expected = graph(torch.from_numpy(probe)[None]).numpy()
    if not np.isfinite(expected).all():
        raise InputError("the model's output is not a number, so its weights are damaged")
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            write_onnx(graph, clip_shape, onnx_file := Path(scratch) / "float32.onnx")
            runtime(backend).write_network(onnx_file, folder, int8)
        network = runtime(backend).open_network(folder, int8, RunOptions(dtype="float32"))
        found = network.run(probe, np.arange(len(probe))[None])
    except (OSError, MemoryError):
        raise
    except Exception as error:  # The libraries' errors share no class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ConversionError(f"the network cannot be converted for {backend} ({cause})") from error

    distance = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    if not distance <= (_INT8_TOLERANCE if int8 else _FLOAT_TOLERANCE):
        raise ConversionError(f"converted for {backend}, the network's outputs differ from torch's by {distance:.1%}")
    return distance


def write_onnx(graph: nn.Module, clip_shape: tuple[int, ...], path: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    _trace_first_in_a_lasting_thread()
    example = torch.zeros(1, *clip_shape, dtype=torch.uint8)
    with torch.no_grad(), _CentredKeys(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(graph, (example,), input_names=["clip"], output_names=["outputs"], verbose=False)
    assert program is not None  # Only the older, TorchScript exporter returns nothing.
    # The exporter's own pass leaves the weights of a layer that is called twice behind a transpose, where int8
    # would miss them. A Surgformer's MLPs are such layers, and half of its work.
    program.optimize()
    ClearMetadataAndDocStringPass()(program.model)  # It holds stack traces, with the paths of this machine.
    program.save(path, external_data=True)


class _CentredKeys(TorchFunctionMode):
    """Subtracts the mean key from an attention's keys. All of a query's scores move alike, so its weights stay.

    This keeps the scores small, as a back end may round them: DINOv2's would reach several hundred, where bfloat16
    has a step of 2.
    """

    def __torch_function__(self, function: Any, _: Any, given: tuple[Any, ...] = (), options: Any = None) -> Any:
        if function is nn.functional.scaled_dot_product_attention and len(given) > 1:
            query, key, *rest = given
            given = (query, key - key.mean(dim=-2, keepdim=True), *rest)
        return function(*given, **options or {})


@cache
def _trace_first_in_a_lasting_thread() -> None:
    """Keep torch 2.11 from crashing in a second conversion, when the first ran in a worker that has ended since.

    Without a GPU, the first thread to trace owns a stand-in for CUDA that all later ones use (pytorch/pytorch#178950).
    """
    has_traced = threading.Event()

    def trace_and_stay() -> None:
        try:
            torch.export.export(nn.Identity(), (torch.zeros(1),))
        finally:
            has_traced.set()
        threading.Event().wait()

    threading.Thread(target=trace_and_stay, name="surgformer-tracing", daemon=True).start()
    has_traced.wait()


def _probe_frames(clip_shape: tuple[int, ...]) -> Pixels:
    """Smooth patches of colour, other ones in each frame. Noise would be further from what int8 will meet."""
    coarse = torch.rand(*clip_shape[:2], 6, 6, generator=torch.Generator().manual_seed(0))
    return (255 * nn.functional.interpolate(coarse, clip_shape[2:], mode="bilinear")).to(torch.uint8).numpy()
