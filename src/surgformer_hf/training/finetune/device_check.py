"""Whether a device gives the CPU's results for both models, and how fast it is. It uses random weights."""

import copy
import io
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import Dinov2Config, PreTrainedModel

from ... import progress
from ...cases.synthetic import PHASES, write_dataset
from ...model import (
    SurgformerConfig,
    SurgformerForVideoClassification,
    SurgformerMemoryConfig,
    SurgformerMemoryForVideoClassification,
    SurgformerMemoryVideoProcessor,
    SurgformerVideoProcessor,
)
from ...runtime.loading import RunOptions, load_predictor
from ...runtime.predictor import Floats, Predictor
from ..run import Run
from ..settings import run_settings
from .arguments import AugmentationArguments
from .augmentation import ClipAugmentation
from .resuming import WEIGHTS_NAME

# The distance from the CPU's float32 result, as a share of its length, that rounding explains. A GPU may run float32
# convolutions with float16's ten bits. A wrong kernel is off by about 1.
_ANSWER_LIMITS = {"float32": 0.005, "float16": 0.02, "bfloat16": 0.1}
_GRADIENT_LIMITS = {"float32": 0.02, "float16": 0.05, "bfloat16": 0.25}
# As a share of how far the weights moved after the checkpoint. A GPU's sums come in no fixed order.
_RESUMED_LIMIT = 0.1
_LOSS_SCALE = 256
_COMPARED_BLOCKS = 2  # The CPU must keep up, and further blocks call no other kernel.
_PAPERS_CLIPS, _PAPERS_BATCH = 50 * 86_000, 8
_LARGEST_BATCH_TRIED = 256
_TIMED_SECONDS = 3


class Finding(NamedTuple):
    text: str
    has_failed: bool = False


@dataclass(frozen=True)
class DeviceCheck:
    """`sizes` are those in which both networks differ from the paper's Surgformer and from DINOv2-small."""

    device: torch.device
    dtypes: Sequence[str]
    sizes: Mapping[str, int] = field(default_factory=dict)

    def findings(self) -> Iterator[Finding]:
        """A check that raises is a finding too, and the others go on."""
        shallow, memory = self._surgformer(num_hidden_layers=_COMPARED_BLOCKS), self._memory_model()
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "Surgformer's answers": partial(self._compare, partial(self._answers, shallow), _ANSWER_LIMITS),
            "Surgformer's gradients": partial(self._compare, partial(self._gradients, shallow), _GRADIENT_LIMITS),
            "The memory model's features": partial(self._compare, partial(self._answers, memory), _ANSWER_LIMITS),
            "A resumed run": self._resumed_run,
            "The memory model's speed": partial(self._inference_speed, memory, "frames"),
            "Surgformer's speed": lambda: self._inference_speed(self._surgformer(), "clips"),
            "Training Surgformer": self._training_speed,
        }
        for name, check in checks.items():
            try:
                for text, has_failed in check():
                    yield Finding(f"{name}, {text}", has_failed)
            except RuntimeError as error:
                yield _failure(name, error)

    @property
    def _training_dtype(self) -> str:
        return "float16" if self.device.type == "cuda" else "float32"

    def _surgformer(self, **settings: int) -> SurgformerForVideoClassification:
        torch.manual_seed(0)
        model = SurgformerForVideoClassification(SurgformerConfig(**{**self.sizes, **settings}))
        for layer in model.surgformer.layers:  # At zero, as it starts, the temporal branch would hide any error.
            nn.init.normal_(layer.get_parameter("temporal.output.weight"), std=0.02)
        return model.eval()

    def _memory_model(self) -> SurgformerMemoryForVideoClassification:
        torch.manual_seed(0)
        encoder = Dinov2Config(**{"hidden_size": 384, "num_attention_heads": 6, "image_size": 224, **self.sizes})
        config = SurgformerMemoryConfig(encoder_config=encoder, feature_size=4 * encoder.hidden_size)
        return SurgformerMemoryForVideoClassification(config).eval()

    def _compare(self, compute: Callable[[str, str], Floats], limits: Mapping[str, float]) -> Iterator[Finding]:
        expected = compute("cpu", "float32")
        for dtype in self.dtypes:
            try:
                distance = _length(compute(str(self.device), dtype) - expected) / _length(expected)
            except RuntimeError as error:
                yield _failure(dtype, error)
            else:
                text = f"{dtype}: {distance:.1e} from the CPU's (limit {limits[dtype]:g})"
                yield Finding(text, not distance <= limits[dtype])

    def _answers(self, model: PreTrainedModel, device: str, dtype: str) -> Floats:
        predictor = _predictor(model, RunOptions(device=device, dtype=dtype, backend="torch"))
        return _run(predictor, _frames(model).numpy(), clips=2)

    def _gradients(self, model: PreTrainedModel, device: str, dtype: str) -> Floats:
        model = copy.deepcopy(model).to(device)
        clip = _processor(model).normalize_frames(_frames(model).to(device))[None]
        with _autocast(model.device, dtype):
            loss = model(clip, labels=torch.tensor([1], device=device)).loss
        (_LOSS_SCALE * loss).backward()
        return torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()]).numpy()

    def _resumed_run(self) -> Iterator[Finding]:
        """The real training program, with all its augmentation, on a tiny model and a drawn video."""
        with tempfile.TemporaryDirectory() as scratch, progress.reporting_to(_Silent()), redirect_stdout(io.StringIO()):
            folder = Path(scratch)
            write_dataset(folder, count=1)
            settings = partial(
                run_settings,
                data_dir=folder,
                cache_dir=folder / "cache",
                phases=PHASES,
                train_videos=1,
                image_size=32,
                hidden_size=48,
                num_hidden_layers=2,
                max_steps=8,
                warmup_steps=0,
                save_strategy="steps",
                save_steps=4,
                report_to="none",
                disable_tqdm=True,
                use_cpu=self.device.type == "cpu",
                fp16=self._training_dtype == "float16",
            )
            unbroken, resumed, halfway = folder / "unbroken", folder / "resumed", folder / "unbroken" / "checkpoint-4"
            Run(settings(output_dir=unbroken)).train()
            Run(settings(output_dir=resumed, resume_from_checkpoint=halfway)).train()
            end, found, middle = map(_saved_weights, (unbroken, resumed, halfway))
        distance = _length(found - end) / max(_length(end - middle), 1e-30)
        text = f"{self._training_dtype}: {distance:.1e} from an unbroken one (limit {_RESUMED_LIMIT:g})"
        yield Finding(text, not distance <= _RESUMED_LIMIT or np.array_equal(end, middle))

    def _inference_speed(self, model: PreTrainedModel, unit: str) -> Iterator[Finding]:
        dtype = self._training_dtype
        predictor = _predictor(model, RunOptions(device=str(self.device), dtype=dtype, backend="torch"))
        batch = predictor.network.batch_size
        seconds = self._seconds_of(partial(_run, predictor, _frames(model).numpy(), batch))
        yield Finding(f"{dtype}: {batch / seconds:,.1f} {unit} a second on torch, without decoding")

    def _training_speed(self) -> Iterator[Finding]:
        model, dtype = self._surgformer().to(self.device).train(), self._training_dtype
        optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
        augmentation = ClipAugmentation(AugmentationArguments(), _processor(model), model.config.num_labels, 0.1)
        frames = _frames(model).to(self.device)

        def step(batch: int) -> None:
            optimizer.zero_grad()
            labels = torch.zeros(batch, dtype=torch.long, device=self.device)
            clips, targets = augmentation(frames.expand(batch, *frames.shape), labels)
            with _autocast(self.device, dtype):
                loss = model(clips, labels=targets).loss
            loss.backward()
            optimizer.step()

        batch = 1
        if self.device.type in ("cuda", "xpu"):  # Where memory is the system's own, too much would end in swapping.
            if not (largest := largest_batch(step)):
                yield Finding(f"{dtype}: not even one clip fits; try --activation_checkpointing", has_failed=True)
                return
            batch = min(largest, _PAPERS_BATCH)
            limit = " or more" if largest == _LARGEST_BATCH_TRIED else ""
            yield Finding(f"{dtype}: the largest batch that fits is {largest} clips{limit}")
        rate = batch / self._seconds_of(partial(step, batch))
        yield Finding(
            f"{dtype}: {rate:,.2f} clips a second in batches of {batch}, so the paper's 50 epochs of Cholec80 "
            f"would take about {_PAPERS_CLIPS / rate / 3600:,.0f} hours"
        )

    def _seconds_of(self, work: Callable[[], object]) -> float:
        """The median time. The first call only warms up, unless it takes so long that this is no matter."""
        times: list[float] = []
        while sum(times[1:]) < _TIMED_SECONDS and len(times) < 10 and sum(times[:1]) < 3 * _TIMED_SECONDS:
            start = time.perf_counter()
            work()
            if self.device.type != "cpu":
                torch.accelerator.synchronize(self.device)
            times.append(time.perf_counter() - start)
        return float(np.median(times[1:] or times))


def usable_dtypes(device: torch.device) -> list[str]:
    """A processor without bfloat16 would take minutes to imitate it, and nobody would use it there."""
    if device.type == "cpu":
        is_native = any("bf16" in name and has_it for name, has_it in torch.cpu.get_capabilities().items())
        return ["float32", "bfloat16"] if is_native else ["float32"]
    lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported()
    return ["float32", "float16"] if lacks_bfloat16 else ["float32", "float16", "bfloat16"]


def largest_batch(step: Callable[[int], object]) -> int:
    """By bisection, from a batch of one, after which the optimiser has its state. 0 if none fits."""
    fitting, too_large, batch = 0, _LARGEST_BATCH_TRIED + 1, 1
    while fitting < batch < too_large:
        try:
            step(batch)
            fitting = batch
        except torch.OutOfMemoryError:
            too_large = batch
        batch = min(2 * fitting, (fitting + too_large) // 2)
    return fitting


class _Silent(progress.Reporter):
    def note(self, text: str) -> None:
        pass


def _failure(name: str, error: Exception) -> Finding:
    return Finding(f"{name}: {str(error).strip().splitlines()[0]}", has_failed=True)


def _autocast(device: torch.device, dtype: str) -> Any:
    return torch.autocast(device.type, getattr(torch, dtype)) if dtype != "float32" else nullcontext()


def _image_size(model: PreTrainedModel) -> int:
    return getattr(model.config, "encoder_config", model.config).image_size


def _processor(model: PreTrainedModel) -> SurgformerVideoProcessor:
    if isinstance(model, SurgformerForVideoClassification):
        return SurgformerVideoProcessor.for_config(model.config)
    return SurgformerMemoryVideoProcessor(size=dict.fromkeys(("height", "width"), _image_size(model)))


def _predictor(model: PreTrainedModel, options: RunOptions) -> Predictor:
    return load_predictor(model, options, _processor(model))


def _frames(model: PreTrainedModel) -> Tensor:
    """Sixteen pictures of smooth patches of colour."""
    coarse = torch.rand(16, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    return (255 * nn.functional.interpolate(coarse, _image_size(model), mode="bilinear")).to(torch.uint8)


def _run(predictor: Predictor, frames: Any, clips: int) -> Floats:
    rows = np.arange(clips)[:, None] + np.arange(predictor.settings.num_frames)
    return predictor.network.run(frames, rows % len(frames))


def _saved_weights(folder: Path) -> Floats:
    return torch.cat([weight.flatten() for _, weight in sorted(load_file(folder / WEIGHTS_NAME).items())]).numpy()


def _length(values: Floats) -> float:
    return float(np.linalg.norm(values.astype(np.float64)))
