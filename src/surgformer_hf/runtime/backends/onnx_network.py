"""Running a network with ONNX Runtime, on a CPU."""

import os
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..predictor import Floats, Ints, Pixels
from ..run_options import RunOptions

# ONNX Runtime reports to Microsoft from the moment that it loads. The call covers Windows' own tracing too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()

VERSION = onnxruntime.__version__
_FILE = "model.onnx"


class OnnxNetwork:
    backend = "onnx"
    batch_size = 1
    is_accelerated = False

    def __init__(self, folder: Path, int8: bool, options: RunOptions) -> None:
        if options.dtype not in (None, "float32"):
            raise InputError(f"the onnx back end has no dtype {options.dtype}; torch has")
        self.dtype = "int8" if int8 else "float32"
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.thread_count
        # Idle threads would otherwise spin, on the cores that decode the next frame.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / _FILE, settings, providers=["CPUExecutionProvider"])

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        return np.concatenate([self._session.run(None, {"clip": frames[clip][None]})[0] for clip in clips])


open_network = OnnxNetwork


def write_network(onnx_file: Path, folder: Path, int8: bool) -> None:
    import onnx_ir  # Running a network needs none of the conversion's packages.

    if int8:
        onnx_file = _quantized(onnx_file)
    onnx_ir.save(onnx_ir.load(onnx_file), folder / _FILE, external_data=f"{_FILE}.data")


def _quantized(onnx_file: Path) -> Path:
    """The weights of matrix products become int8, and their inputs are rounded to it as the network runs."""
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    result = onnx_file.with_stem("int8")
    quant_pre_process(onnx_file, result, skip_optimization=True, skip_symbolic_shape=True)
    # With all eight bits of the weights, sums overflow on processors without VNNI.
    quantize_dynamic(result, result, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    return result
