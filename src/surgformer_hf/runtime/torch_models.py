"""A transformers checkpoint, taken apart into the network and the head of a predictor."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from ..checkpoints.conversion import has_untrained_head
from ..checkpoints.model_files import is_cache_only
from ..checkpoints.named_models import (
    code_digest,
    deciding_config,
    is_stock,
    load_named_model,
    load_processor,
    makes_causal_clips,
)
from ..errors import InputError, MissingInputError, listed, setting_name
from ..model import SurgformerMemoryConfig, SurgformerMemoryForVideoClassification, SurgformerVideoProcessor
from ..model.modeling_surgformer_memory import encode_clips
from ..model.video_classifiers import check_clip_length, clip_length, clips_argument, logits_in, phase_names
from ..storage.files import digest
from .backends.converting import ConversionError, convert
from .backends.optimize import copy_sharing_weights, has_adapters, merged_copy
from .backends.torch_network import TorchNetwork
from .fingerprints import clip_model_fingerprint, memory_model_fingerprint, network_fingerprint
from .loading import ModelOrName
from .manifest import Manifest
from .predictor import Predictor, PredictorSettings
from .run_options import RunOptions

_USUAL_PATCH_SIZE = 16
_MAKE_A_PROCESSOR = "give it SurgformerVideoProcessor.for_config(model.config), with its own image_mean and image_std"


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


def split_model(
    model: ModelOrName,
    num_frames: int | None,
    processor: SurgformerVideoProcessor | None,
    trust_remote_code: bool = False,
) -> ModelParts:
    """Take a model apart. The parts are ours to cast, move and optimise: a loaded model stays as it is."""
    if isinstance(model, str | os.PathLike):
        loaded, where = (
            _load(os.fspath(model), trust_remote_code),
            {"local_files_only": is_cache_only(os.fspath(model))},
        )
    else:
        loaded, where = _copy_of(model), getattr(model, "loaded_with", {})
    processor = processor or _saved_processor(loaded, trust_remote_code, where)
    if not makes_causal_clips(type(processor)):
        raise InputError(f"a {type(processor).__name__} makes no clip that ends at a given second; {_MAKE_A_PROCESSOR}")

    num_frames = clip_length(loaded.config) if num_frames is None else num_frames
    check_clip_length(loaded.config, num_frames)
    is_stateful = loaded.config.model_type == SurgformerMemoryConfig.model_type
    return _memory_parts(loaded, processor) if is_stateful else _clip_parts(loaded, processor, num_frames)


def _saved_processor(
    model: PreTrainedModel, trust_remote_code: bool, where: Mapping[str, Any]
) -> SurgformerVideoProcessor:
    if not (name := model.name_or_path):
        raise InputError("this model was not loaded from a checkpoint, so pass its processor too")
    if processor := load_processor(name, trust_remote_code, **where):
        return processor
    if model.config.model_type.startswith("surgformer"):
        remedy = "save the one that it was trained with into the same folder, with processor.save_pretrained"
    else:
        remedy = f"train it with {setting_name('keep_architecture')}, or if it knows the phases, {_MAKE_A_PROCESSOR}"
    raise MissingInputError(f"has no video processor of ours, which says how its clips are made; {remedy}", name)


def _clip_parts(model: PreTrainedModel, processor: SurgformerVideoProcessor, num_frames: int) -> ModelParts:
    config, name = model.config, model.name_or_path
    if config.problem_type in ("multi_label_classification", "regression"):
        raise InputError(f"this model is for {config.problem_type}, so it does not choose one phase", name or None)
    if is_stock(model) and has_untrained_head(model, name):
        raise InputError("its head is untrained; train it first, with `surgformer train --model_name_or_path`", name)
    if is_stock(model) and is_stock(processor):
        identify, identify_network = clip_model_fingerprint, network_fingerprint
    else:
        identify, identify_network = _custom_model_fingerprint, _custom_network_fingerprint
    manifest = Manifest(
        PredictorSettings(phase_names(config), num_frames, processor.frame_interval),
        processor.preparation,
        partial(identify, model, processor),
        partial(identify_network, model, processor, num_frames),
        "clip",
        {"learnt": getattr(config, "smoothing", None)},
    )
    graph = Graph(model, processor, partial(_probabilities, clips_argument(model)))
    return ModelParts(manifest, graph, _token_values(config, manifest.clip_shape))


def _memory_parts(model: SurgformerMemoryForVideoClassification, processor: SurgformerVideoProcessor) -> ModelParts:
    config, interval = model.config, processor.frame_interval
    if not (is_stock(model) and is_stock(processor)):
        raise InputError(
            "a memory model's encoder and head are run apart, so a class derived from it or from its processor "
            "would be passed over; call such a model yourself",
            model.name_or_path or None,
        )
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


def _custom_model_fingerprint(model: PreTrainedModel, processor: SurgformerVideoProcessor) -> str:
    network = _custom_network_fingerprint(model, processor, clip_length(model.config))
    return digest(network, phase_names(model.config), getattr(model.config, "smoothing", None))


def _custom_network_fingerprint(network: PreTrainedModel, processor: SurgformerVideoProcessor, num_frames: int) -> str:
    """For any class but the stock Surgformer. Its code and any of its settings may change the answers."""
    weights = network_fingerprint(network, processor, num_frames)
    return digest(weights, deciding_config(network), code_digest(network), code_digest(processor))


def _probabilities(argument: str, model: PreTrainedModel, clips: Tensor) -> Tensor:
    weight = next(model.parameters())
    return logits_in(model(**{argument: clips.to(weight.dtype)})).float().softmax(-1)


def _token_values(config: PreTrainedConfig, clip_shape: tuple[int, int, int, int]) -> int:
    frames, _, height, width = clip_shape
    patch = getattr(config, "patch_size", None)
    side = patch if isinstance(patch, int) else _USUAL_PATCH_SIZE
    return frames * max(height * width // side**2, 1) * getattr(config, "hidden_size", 3 * side**2)


def _copy_of(model: PreTrainedModel) -> PreTrainedModel:
    devices = {weight.device for weight in model.parameters()}
    if len(devices) > 1 or torch.device("meta") in devices:
        raise InputError("this model's weights are offloaded or spread over devices; load it without a device_map")
    return merged_copy(model) if has_adapters(model) else copy_sharing_weights(model)


def _load(name: str, trust_remote_code: bool) -> PreTrainedModel:
    model, missing = load_named_model(name, trust_remote_code)
    if missing:
        raise InputError(f"lacks the weights {listed(sorted(missing), most=4)}", name)
    return model
