"""The network against transformers' TimeSformer of the same size, at T=16."""

import copy
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import TimesformerConfig, TimesformerForVideoClassification

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification, optimize_for_inference
from surgformer_hf.runtime.backends import runtime
from surgformer_hf.runtime.backends.converting import write_onnx
from surgformer_hf.runtime.backends.torch_network import TorchNetwork
from surgformer_hf.runtime.run_options import RunOptions

from .measuring import Setup, has_bfloat16

_FIRST_RELEASE = "fc367dc"
_TIME_FIRST_RELEASE = """
import sys, time, timeit, torch, surgformer_hf as s
model = s.optimize_for_inference(s.SurgformerForVideoClassification(s.SurgformerConfig(**{sizes})))
clip = torch.randn(1, 16, 3, model.config.image_size, model.config.image_size)
with torch.no_grad():
    for _ in sys.stdin:
        print(timeit.timeit(lambda: model(clip), timer=time.process_time, number=1), flush=True)
"""
_WAYS = (
    *(("torch", "float32"), ("onnx", "float32"), ("openvino", "float32")),
    *(("torch", "bfloat16"), ("openvino", "bfloat16"), ("onnx", "int8"), ("openvino", "int8")),
)


def contenders(setup: Setup, batch: int = 1) -> tuple[nn.Module, nn.Module, Tensor]:
    torch.manual_seed(0)
    ours = SurgformerForVideoClassification(SurgformerConfig(**setup.sizes))
    for layer in ours.surgformer.layers:  # At zero, as it starts, the temporal branch could hide any error.
        nn.init.normal_(layer.temporal.output.weight, std=0.02)
    peer = TimesformerForVideoClassification(TimesformerConfig(num_frames=16, num_labels=7, **setup.sizes))
    clips = torch.randn(batch, 16, 3, ours.config.image_size, ours.config.image_size)
    return ours.to(setup.device).eval(), peer.to(setup.device).eval(), clips.to(setup.device)


@torch.no_grad()
def one_clip(setup: Setup) -> Iterator[str]:
    """CPU seconds for a clip on each back end and precision, beside TimeSformer and bare products on the same."""
    ours, peer, clip = (part.cpu() for part in contenders(setup))
    frames = np.random.default_rng(0).integers(0, 256, clip.shape[1:], dtype=np.uint8)
    # Hidden states make the plain model finish its last block, as the paper writes it.
    expected = ours(torch.from_numpy(frames)[None] / 128 - 1, output_hidden_states=True).logits.numpy()
    graphs = {"ours": _Logits(ours), "peer": _Logits(peer), "products": _BareProducts(ours.config)}
    for name, graph in graphs.items():
        write_onnx(optimize_for_inference(graph), frames.shape, setup.scratch / f"{name}.onnx")

    work, release = _inference_flop(ours.config), _FirstRelease(setup)
    shared = 2 * frames.size * ours.config.hidden_size
    yield f"{work / 1e9:.0f} GFLOP a clip; overlapping clips share only the patch projection, {shared / work:.2%} of it"
    for backend, dtype in _WAYS:
        if dtype == "bfloat16" and not has_bfloat16():
            yield f"{backend}, {dtype}: this processor has none"
            continue
        runs = {name: _runner(setup, name, graph, backend, dtype, frames) for name, graph in graphs.items()}
        error = np.abs(runs["ours"]() - expected).max()
        seconds = setup.medians(runs | {"release": release.run}, lambda: time.process_time() + release.seconds)
        limit, baseline = graphs["products"].flop / seconds["products"], seconds["release"]
        yield (
            f"{backend}, {dtype}: {seconds['ours']:.2f} s, {baseline / seconds['ours']:.2f}× the speed of "
            f"{_FIRST_RELEASE} in float32 ({baseline:.2f} s); "
            f"{work / seconds['ours'] / limit:.0%} of the limit of {limit / 1e9:.0f} GFLOP/s, which would allow "
            f"{baseline * limit / work:.2f}×; TimeSformer {seconds['peer']:.2f} s; logits within {error:.1e}"
        )
        del runs
    release.process.communicate()


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, clips: Tensor) -> Tensor:
        return self.model((clips / 128 - 1).to(self.model.dtype)).logits.float()


class _BareProducts(nn.Module):
    """The MLP's two matrix products, on one clip's tokens, several times over and with nothing between them."""

    def __init__(self, config: SurgformerConfig) -> None:
        super().__init__()
        self.width, sizes = config.hidden_size, (config.hidden_size, config.intermediate_size)
        self.layers = nn.Sequential(*(nn.Linear(*shape) for _ in range(3) for shape in (sizes, sizes[::-1])))
        self.flop = 2 * 16 * 3 * config.image_size**2 * config.intermediate_size * len(self.layers)

    def forward(self, clips: Tensor) -> Tensor:
        return self.layers(clips.reshape(1, -1, self.width).to(self.layers[0].weight.dtype)).mean(1).float()


def _runner(setup: Setup, name: str, graph: nn.Module, backend: str, dtype: str, frames: np.ndarray) -> Callable:
    options = RunOptions(dtype=None if dtype == "int8" else dtype, batch_size=1)
    if backend == "torch":
        network = TorchNetwork(copy.deepcopy(graph), options, values_per_clip=1, choose_device=False)
    else:
        shutil.rmtree(folder := setup.scratch / name, ignore_errors=True)
        folder.mkdir()
        runtime(backend).write_network(setup.scratch / f"{name}.onnx", folder, dtype == "int8")
        network = runtime(backend).open_network(folder, dtype == "int8", options)
    return partial(network.run, frames, np.arange(16)[None])


class _FirstRelease:
    """Its fast path, in a process of its own that takes turns with ours."""

    def __init__(self, setup: Setup) -> None:
        archive, root = setup.scratch / "release.tar", Path(__file__).parents[2]
        subprocess.run(["git", "archive", "-o", archive, _FIRST_RELEASE, "src"], cwd=root, check=True)
        shutil.unpack_archive(archive, setup.scratch)
        command = [sys.executable, "-c", _TIME_FIRST_RELEASE.format(sizes=setup.sizes)]
        environment = os.environ | {"PYTHONPATH": str(setup.scratch / "src")}
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.seconds = 0.0

    def run(self) -> None:
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        self.seconds += float(self.process.stdout.readline())


@torch.no_grad()
def profile(setup: Setup) -> Iterator[str]:
    """Where the fast path's time goes. On a GPU this says whether temporal attention deserves a kernel of its own."""
    on_gpu = setup.device.type == "cuda"
    model, _, clips = contenders(setup, batch=32 if on_gpu else 1)
    model = optimize_for_inference(model).to(torch.bfloat16 if on_gpu else torch.float32)
    model(clips)
    with torch.profiler.profile(record_shapes=True) as profiler:
        model(clips)

    own, total = (
        ("self_device_time_total", "device_time_total") if on_gpu else ("self_cpu_time_total", "cpu_time_total")
    )
    events = [event for event in profiler.key_averages() if "::" in event.key and not event.key.startswith("void")]
    whole = sum(getattr(event, own) for event in events)
    for event in sorted(events, key=lambda event: -getattr(event, own))[:6]:
        yield f"{getattr(event, own) / whole:6.1%} {event.key}"
    temporal = sum(
        getattr(event, total)
        for event in profiler.key_averages(group_by_input_shape=True)
        if event.key == "aten::scaled_dot_product_attention" and 1 < event.input_shapes[0][2] <= 16
    )
    yield f"{temporal / whole:6.1%} in the attention kernel over frames"


def training_step(setup: Setup) -> Iterator[str]:
    ours, peer, clip = contenders(setup)
    models, label = {"TimeSformer": peer.train(), "Surgformer": ours.train()}, torch.tensor([0], device=setup.device)
    optimizers = {name: torch.optim.AdamW(model.parameters(), 1e-5, fused=True) for name, model in models.items()}

    def step(name: str) -> None:
        models[name](clip, labels=label).loss.backward()
        optimizers[name].step()
        optimizers[name].zero_grad()

    memory = {name: _activation_bytes(model, clip) for name, model in models.items()}
    seconds = setup.medians({name: partial(step, name) for name in models})
    for name in models:
        yield (
            f"{name}: {seconds[name]:.1f} s ({seconds[name] / seconds['TimeSformer']:.2f}×), "
            f"{memory[name] / 1e9:.2f} GB of activations ({memory[name] / memory['TimeSformer']:.2f}×)"
        )


@torch.no_grad()
def inference_throughput(setup: Setup) -> Iterator[str]:
    setup.require_gpu()
    ours, peer, clips = contenders(setup, batch=32)
    fast, clips = optimize_for_inference(ours).bfloat16(), clips.bfloat16()
    models = {"TimeSformer": peer.bfloat16(), "fast path": fast, "compiled": torch.compile(fast, fullgraph=True)}
    seconds = setup.medians({name: partial(model, clips) for name, model in models.items()})
    for name in models:
        yield f"{name}: {len(clips) / seconds[name]:.0f} clips/s, {seconds['TimeSformer'] / seconds[name]:.2f}×"


def _inference_flop(config: SurgformerConfig) -> int:
    """Counted on a model without storage, where attention runs as the plain products that the counter knows."""
    with torch.device("meta"), sdpa_kernel(SDPBackend.MATH):
        model = optimize_for_inference(SurgformerForVideoClassification(config))
        with FlopCounterMode(display=False) as counter:
            model(torch.empty(1, 16, 3, config.image_size, config.image_size))
    return counter.get_total_flops()


def _activation_bytes(model: nn.Module, clip: Tensor) -> int:
    """The storage that autograd keeps for the backward pass, without the weights."""
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: None):
        model(clip)
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in weights)
