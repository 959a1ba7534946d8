"""Running a network with OpenVINO, on a CPU."""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..predictor import Floats, Ints, Pixels
from ..run_options import RunOptions

# OpenVINO reports its own import to Google Analytics through this package. If that cannot be imported, it uses a stub.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402
from openvino.passes import ConstantFolding, Manager  # noqa: E402

VERSION = openvino.__version__
_FILE = "model.xml"
# Our name: OpenVINO's name, and the capability that a processor must have.
_PRECISIONS = {"float32": ("f32", "FP32"), "bfloat16": ("bf16", "BF16"), "float16": ("f16", "FP16")}
# Its CPU plugin lends a signal stack to the thread that loads it. Were the plugin unloaded from another thread, as
# garbage collection may, the next signal would crash the process. So one core keeps it loaded for good.
_CORE = openvino.Core()
# A smaller network takes less time than its frames' decoding, so there is nothing to gain from rounding.
_BYTES_WORTH_HALVING = 8_000_000
# With int8 weights, this many inputs share a scale. The default, 32, makes the products a third slower.
_INPUTS_PER_SCALE = 128
_IMITATED_BFLOAT16 = "jit_gemm_bf16"


class OpenVinoNetwork:
    """Single frames run side by side, a few threads each. A clip, or a batch size of 1, has all the threads."""

    backend = "openvino"
    is_accelerated = False

    def __init__(self, folder: Path, int8: bool, options: RunOptions) -> None:
        dtype = options.dtype or ("float32" if int8 else _default_dtype(folder / _FILE))
        if dtype not in _native_dtypes():
            raise InputError(f"the openvino back end has no dtype {dtype} on this processor")
        self.dtype = "int8" if int8 else dtype
        model = _CORE.read_model(folder / _FILE)
        is_side_by_side = model.input().shape[1] == 1 and options.batch_size != 1
        settings = {
            "PERFORMANCE_HINT": "THROUGHPUT" if is_side_by_side else "LATENCY",
            "INFERENCE_NUM_THREADS": options.thread_count,
        }
        self._compiled = _CORE.compile_model(model, "CPU", _arithmetic(dtype) | settings)
        self.batch_size: int = self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") if is_side_by_side else 1

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        outputs = []
        for start in range(0, len(clips), self.batch_size):
            batch = clips[start : start + self.batch_size]
            requests = [self._compiled.create_infer_request() for _ in batch]  # Threads cannot share them.
            for request, clip in zip(requests, batch, strict=True):
                request.start_async(frames[clip][None])
            for request in requests:
                request.wait()
                outputs.append(request.get_output_tensor().data.copy())
        return np.concatenate(outputs)


open_network = OpenVinoNetwork


def _arithmetic(dtype: str) -> dict[str, object]:
    return {
        "INFERENCE_PRECISION_HINT": _PRECISIONS[dtype][0],
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": _INPUTS_PER_SCALE,
        "ENABLE_CPU_PINNING": False,  # Processes side by side would all be pinned to the first core.
        # This fusing of layers saves up to 3%, but on one thread 2026.5 crashes in it on a narrow MLP.
        "SNIPPETS_MODE": "DISABLE",
    }


def _native_dtypes() -> list[str]:
    capabilities = _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    dtypes = [dtype for dtype, (_, needed) in _PRECISIONS.items() if needed in capabilities]
    return [dtype for dtype in dtypes if dtype != "bfloat16" or _multiplies_in_bfloat16()]


@cache
def _multiplies_in_bfloat16() -> bool:
    """Try one product. The capability is still listed where ONEDNN_MAX_CPU_ISA has switched it off."""
    inputs = ops.parameter((128, 128), np.float32)
    product = openvino.Model(ops.matmul(inputs, np.tri(128, dtype=np.float32), False, False), [inputs])
    try:
        layers = _CORE.compile_model(product, "CPU", _arithmetic("bfloat16")).get_runtime_model().get_ops()
    except RuntimeError:
        return False
    return all(layer.get_rt_info()["primitiveType"].astype(str) != _IMITATED_BFLOAT16 for layer in layers)


def _default_dtype(network: Path) -> str:
    is_large = network.with_suffix(".bin").stat().st_size >= _BYTES_WORTH_HALVING
    return "bfloat16" if is_large and "bfloat16" in _native_dtypes() else "float32"


def write_network(onnx_file: Path, folder: Path, int8: bool) -> None:
    model = _CORE.read_model(onnx_file)
    # Left in the network, resizing the position embeddings would take seconds at every start.
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(model)
    if int8:
        _compress_weights(model)
    openvino.save_model(model, folder / _FILE, compress_to_fp16=False)


def _compress_weights(model: openvino.Model) -> None:
    """Store each matrix of weights in 8 bits, with a scale for each output, in the form that the CPU plugin knows."""
    for product in model.get_ordered_ops():
        if product.get_type_name() != "MatMul":
            continue
        source = product.input_value(1).get_node()
        if source.get_type_name() != "Constant" or source.data.ndim != 2:
            continue
        inputs_axis = int(product.get_attributes()["transpose_b"])
        scales = np.abs(source.data).max(inputs_axis, keepdims=True).clip(min=1e-12) / np.float32(127)
        levels = ops.constant((np.rint(source.data / scales) + 128).astype(np.uint8))
        zero = ops.constant(np.full(scales.shape, 128, dtype=np.uint8))
        weights = ops.multiply(ops.subtract(ops.convert(levels, "f32"), ops.convert(zero, "f32")), scales)
        product.input(1).replace_source_output(weights.output(0))
