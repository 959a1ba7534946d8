"""The network against transformers' TimeSformer of the same size, at T=16."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import TimesformerConfig, TimesformerForVideoClassification

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification, optimize_for_inference

from .measuring import Setup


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
    plain, peer, clip = contenders(setup)
    fast = optimize_for_inference(copy.deepcopy(plain))
    half = copy.deepcopy(fast).bfloat16()
    # Hidden states make the plain model finish its last block, as the paper writes it.
    expected = plain(clip, output_hidden_states=True).logits
    for name, model in (("float32", fast), ("bfloat16", half)):
        yield f"logits, fast path in {name} against the plain model: {(model(clip).logits - expected).abs().max():.1e}"

    tokens, layer = torch.randn(3136, plain.config.hidden_size, device=setup.device), "surgformer.layers.0.mlp.fc1"
    models = {"TimeSformer": peer, "plain": plain, "fast path": fast, "fast path, bfloat16": half}
    products = {"default": plain.get_submodule(layer), "ours": fast.get_submodule(layer)}
    seconds = setup.medians(
        {name: partial(model, clip) for name, model in models.items()}
        | {
            name: lambda product=product: [product(tokens).shape for _ in range(5)]
            for name, product in products.items()
        }
    )
    for name in models:
        yield f"{name}: {seconds[name]:.2f} s, {seconds['TimeSformer'] / seconds[name]:.2f}× TimeSformer's speed"
    product_rates = {name: 10 * len(tokens) * products[name].weight.numel() / seconds[name] for name in products}
    work = _inference_flop(plain.config)
    rate = work / seconds["fast path"]
    yield (
        f"fast path: {work / 1e9:.0f} GFLOP at {rate / 1e9:.0f} GFLOP/s, {rate / max(product_rates.values()):.0%} of "
        f"the better matrix-product rate ({', '.join(f'{k} {v / 1e9:.0f}' for k, v in product_rates.items())} GFLOP/s)"
    )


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
