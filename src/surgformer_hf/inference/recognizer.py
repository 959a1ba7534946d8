"""A model and its processor, set up to classify clips on one device."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig

from ..checkpoints.sources import require_model
from ..files import digest
from ..model import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from ..model.clip_sampling import clip_seconds
from .optimize import optimize_for_inference

ModelOrName = SurgformerForVideoClassification | str | os.PathLike[str]

DTYPES = ("float32", "bfloat16", "float16")

_MAX_BATCH = 64
# Past about one full-size clip's tokens a CPU's caches overflow, and larger batches are no faster.
_CPU_BATCH_VALUES = 3200 * 768
# A generous bound on the activations alive at once, for each value of a clip's tokens.
_GPU_BYTES_PER_VALUE = 100


class Prediction(NamedTuple):
    """The phase at one whole second, and each phase's probability."""

    time: int
    phase: str
    probabilities: dict[str, float]


class Recognizer:
    """By default a named model goes to the accelerator, if any, in half precision; a loaded one stays as it is."""

    def __init__(
        self,
        model: ModelOrName,
        processor: SurgformerVideoProcessor | None = None,
        num_frames: int | None = None,
        device: str | None = None,
        dtype: str | None = None,
        batch_size: int | None = None,
        compile: bool = False,
    ) -> None:
        if dtype not in (None, *DTYPES):
            raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"the batch size must be at least 1, not {batch_size}")
        target = _usable_device(device) if device else None
        if isinstance(model, str | os.PathLike):
            model = _load(os.fspath(model))
            target = target or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
            dtype = dtype or _default_dtype(target)
        if processor is None and not model.name_or_path:
            raise ValueError("this model was not loaded from a checkpoint, so pass its processor too")

        self.config: SurgformerConfig = model.config
        self.processor = processor or SurgformerVideoProcessor.from_pretrained(model.name_or_path)
        self.num_frames = self.config.num_frames if num_frames is None else num_frames
        self.config.check_clip_length(self.num_frames)
        self.model = optimize_for_inference(model).to(device=target, dtype=getattr(torch, dtype) if dtype else None)
        self.batch_size = batch_size or self._fitting_batch_size()
        self._is_compiled = compile
        self._forward = torch.compile(self._probabilities, fullgraph=True) if compile else self._probabilities

    @property
    def history_seconds(self) -> int:
        """How far a clip reaches back."""
        return (self.num_frames - 1) * self.processor.frame_interval

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, and with any setting of the checkpoint that changes a prediction."""
        hasher = hashlib.sha256()
        for _, tensor in sorted(self.model.state_dict().items()):
            hasher.update(tensor.cpu().contiguous().view(torch.uint8).numpy().data)
        config = [getattr(self.config, name) for name in SurgformerConfig.__annotations__]
        names = ("frame_interval", "do_crop_margin", "image_mean", "image_std")
        return digest(hasher.hexdigest(), config, self.config.phase_names, [getattr(self.processor, n) for n in names])

    def clip_seconds(self, targets: NDArray[np.int64] | int) -> NDArray[np.int64]:
        return clip_seconds(targets, self.num_frames, self.processor.frame_interval)

    def to_device(self, frames: Tensor) -> Tensor:
        """Frames travel once each, as uint8, however many clips they are in."""
        if self.model.device.type == "cuda":
            return frames.pin_memory().to(self.model.device, non_blocking=True)
        return frames.to(self.model.device)

    @torch.inference_mode()
    def classify(self, frames: Tensor, clips: NDArray[np.int64]) -> NDArray[np.float32]:
        """The probabilities, (clips, phases), of clips given as rows of indices into prepared frames."""
        results = []
        for batch in torch.from_numpy(clips).to(frames.device).split(self.batch_size):
            count = len(batch)
            if self._is_compiled:  # Another batch size would be compiled anew.
                batch = torch.cat([batch, batch[:1].expand(self.batch_size - count, -1)])
            results.append(self._forward(frames[batch])[:count])
        probabilities = torch.cat(results).cpu().numpy()
        if not np.isfinite(probabilities).all():  # The first phase would otherwise win every such second.
            raise ValueError(f"the model's output is not a number in {self.model.dtype}; if not float32, try that")
        return probabilities

    def predict(self, second: int, clip: list[Tensor]) -> Prediction:
        """Classify one clip of prepared frames."""
        (probabilities,) = self.classify(self.to_device(torch.stack(clip)), np.arange(len(clip))[None])
        names = self.config.phase_names
        return Prediction(second, names[probabilities.argmax()], dict(zip(names, probabilities.tolist(), strict=True)))

    def _probabilities(self, clips: Tensor) -> Tensor:
        return self.model(self.processor.normalize_frames(clips)).logits.float().softmax(-1)

    def _fitting_batch_size(self) -> int:
        config, device = self.config, self.model.device
        values = self.num_frames * (config.image_size // config.patch_size) ** 2 * config.hidden_size
        if device.type == "cuda":
            fitting = torch.cuda.get_device_properties(device).total_memory // 2 // (values * _GPU_BYTES_PER_VALUE)
        else:
            fitting = _CPU_BATCH_VALUES // values
        return min(max(fitting, 1), _MAX_BATCH)


def _load(name: str) -> SurgformerForVideoClassification:
    require_model(name)
    if Path(name).is_file():
        raise ValueError(f"{name}: is a file, not a model's folder; make one with `surgformer convert`")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not isinstance(config, SurgformerConfig):
        raise ValueError(f"{name}: is a {config.model_type} model, not a Surgformer")
    try:
        model, loading = SurgformerForVideoClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
    except SafetensorError as error:
        raise ValueError(f"{name}: its weights are damaged ({error})") from error
    if loading["missing_keys"]:
        raise ValueError(f"{name}: lacks the weights {', '.join(sorted(loading['missing_keys'])[:4])}")
    return model


def _usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {name!r} cannot be used: {error}") from error


def _default_dtype(device: torch.device) -> str:
    if device.type != "cuda":
        return "float32"
    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
