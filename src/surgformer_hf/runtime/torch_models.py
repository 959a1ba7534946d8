"""A transformers checkpoint, taken apart into the network and the head of a predictor."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from ..checkpoints.conversion import has_untrained_head
from ..checkpoints.model_files import is_cache_only
from ..errors import InputError, MissingInputError
from ..model import (
    SurgformerConfig,
    SurgformerForVideoClassification,
    SurgformerMemoryConfig,
    SurgformerMemoryForVideoClassification,
    SurgformerMemoryVideoProcessor,
    SurgformerVideoProcessor,
)
from ..model.modeling_surgformer_memory import encode_clips
from .backends.converting import ConversionError, convert
from .backends.optimize import copy_sharing_weights, has_adapters, merged_copy
from .backends.torch_network import TorchNetwork
from .fingerprints import clip_model_fingerprint, memory_model_fingerprint, network_fingerprint
from .loading import ModelOrName
from .manifest import Manifest
from .predictor import Predictor, PredictorSettings
from .run_options import RunOptions


class Graph(nn.Module):
    """From uint8 clips, (clips, frames, 3, height, width), to float32 outputs, (clips, outputs)."""

    def __init__(
        self,
        network: PreTrainedModel,
        processor: SurgformerVideoProcessor,
        outputs_of: Callable[[PreTrainedModel, Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.network, self.processor, self.outputs_of = network, processor, outputs_of

    def forward(self, clips: Tensor) -> Tensor:
        return self.outputs_of(self.network, self.processor.normalize_frames(clips))

    def settings(self) -> dict[str, Any]:
        return self.network.config.to_diff_dict()


@dataclass(frozen=True)
class ModelParts:
    manifest: Manifest
    graph: Graph
    values_per_clip: int
    """In its tokens, roughly."""

    @property
    def weight_count(self) -> int:
        return sum(weight.numel() for weight in self.graph.parameters())

    def on_torch(self, options: RunOptions, choose_device: bool) -> Predictor:
        graph = copy_sharing_weights(self.graph)  # Fingerprints are of the weights as they were, in any precision.
        return self.manifest.predictor(TorchNetwork(graph, options, self.values_per_clip, choose_device))

    def convert(self, backend: str, folder: Path, int8: bool = False) -> float:
        """Write the network's files into an empty folder, and return the distance of its outputs from torch's."""
        if not self.manifest.preparation.do_resize:
            raise ConversionError(f"{backend} needs frames of one size, and the processor has do_resize=False")
        return convert(self.graph, self.manifest.clip_shape, backend, folder, int8)


def split_model(model: ModelOrName, num_frames: int | None, processor: SurgformerVideoProcessor | None) -> ModelParts:
    """The parts are ours to cast, move and optimise: a loaded model stays as it is."""
    loaded = _load(os.fspath(model)) if isinstance(model, str | os.PathLike) else _copy_of(model)
    is_stateful = loaded.config.model_type == SurgformerMemoryConfig.model_type
    if processor is None:
        if not loaded.name_or_path:
            raise InputError("this model was not loaded from a checkpoint, so pass its processor too")
        kind = SurgformerMemoryVideoProcessor if is_stateful else SurgformerVideoProcessor
        try:
            processor = kind.from_pretrained(loaded.name_or_path, **getattr(loaded, "loaded_with", {}))
        except OSError as error:
            raise MissingInputError(
                "has no video processor, which says how its clips are made; save the one that it was trained with "
                "into the same folder, with processor.save_pretrained",
                loaded.name_or_path,
            ) from error

    num_frames = loaded.config.num_frames if num_frames is None else num_frames
    loaded.config.check_clip_length(num_frames)
    return _memory_parts(loaded, processor) if is_stateful else _clip_parts(loaded, processor, num_frames)


def _clip_parts(
    model: SurgformerForVideoClassification, processor: SurgformerVideoProcessor, num_frames: int
) -> ModelParts:
    config, name = model.config, model.name_or_path
    if config.problem_type in ("multi_label_classification", "regression"):
        raise InputError(f"this model is for {config.problem_type}, so it does not choose one phase", name or None)
    if has_untrained_head(model, name):
        raise InputError("its head is untrained; train it first, with `surgformer train --model_name_or_path`", name)
    manifest = Manifest(
        PredictorSettings(config.phase_names, num_frames, processor.frame_interval),
        processor.preparation,
        partial(clip_model_fingerprint, model, processor),
        partial(network_fingerprint, model, processor, num_frames),
        "clip",
        {"learnt": config.smoothing},
    )
    values_per_clip = num_frames * (config.image_size // config.patch_size) ** 2 * config.hidden_size
    return ModelParts(manifest, Graph(model, processor, _probabilities), values_per_clip)


def _memory_parts(model: SurgformerMemoryForVideoClassification, processor: SurgformerVideoProcessor) -> ModelParts:
    config, interval = model.config, processor.frame_interval
    manifest = Manifest(
        PredictorSettings(config.phase_names, config.num_frames, interval, step_seconds=interval),
        processor.preparation,
        partial(memory_model_fingerprint, model, processor),
        partial(network_fingerprint, model.encoder, processor, config.num_frames),
        "memory",
        model.head_settings(),
        model.memory_head.arrays(),
    )
    return ModelParts(manifest, Graph(model.encoder, processor, encode_clips), math.prod(manifest.clip_shape))


def _probabilities(model: PreTrainedModel, pixel_values: Tensor) -> Tensor:
    return model(pixel_values).logits.float().softmax(-1)


def _copy_of(model: PreTrainedModel) -> PreTrainedModel:
    devices = {weight.device for weight in model.parameters()}
    if len(devices) > 1 or torch.device("meta") in devices:
        raise InputError("this model's weights are offloaded or spread over devices; load it without a device_map")
    return merged_copy(model) if has_adapters(model) else copy_sharing_weights(model)


def _load(name: str) -> PreTrainedModel:
    if Path(name).is_file():
        raise InputError("is a file, not a model's folder; make one with `surgformer convert`", name)
    options = {"trust_remote_code": False, "local_files_only": is_cache_only(name)}
    config = AutoConfig.from_pretrained(name, **options)
    if not isinstance(config, SurgformerConfig | SurgformerMemoryConfig):
        raise InputError(f"is a {config.model_type} model, not a Surgformer", name)
    try:
        model, loading = AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
    except SafetensorError as error:
        raise InputError(f"its weights are damaged ({error})", name) from error
    if loading["missing_keys"]:
        raise InputError(f"lacks the weights {', '.join(sorted(loading['missing_keys'])[:4])}", name)
    return model
