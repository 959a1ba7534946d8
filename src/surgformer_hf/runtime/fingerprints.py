"""What tells one model's results from another's."""

import hashlib
from dataclasses import astuple
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from ..model import SurgformerMemoryForVideoClassification, SurgformerVideoProcessor
from ..storage.files import digest

# Stored results carry a fingerprint of exactly these, in this order. A later field may enter it only where it
# differs from its default, or every finished case would be computed again.
_CONFIG = (
    *("image_size", "patch_size", "num_channels", "num_frames", "num_time_embeddings", "hidden_size"),
    *("num_hidden_layers", "num_attention_heads", "intermediate_size", "layer_norm_eps", "initializer_range"),
    *("drop_path_rate", "classifier_dropout", "temporal_attention", "num_temporal_segments", "segment_alpha"),
    *("segment_beta", "cls_aggregation", "smoothing", "format_version"),
)
_PROCESSING = ("frame_interval", "do_crop_margin", "image_mean", "image_std")
_LATER_PROCESSING = {"do_resize": True, "do_rescale": True, "rescale_factor": 1 / 255, "do_normalize": True}
# What changes a network's outputs and leaves no trace in its weights. Its whole config will not do: that gains
# fields with releases of transformers.
_NETWORK_CONFIG = (
    *("model_type", "architecture", "num_attention_heads", "layer_norm_eps", "hidden_act", "segment_alpha"),
    "segment_beta",
)


def clip_model_fingerprint(model: PreTrainedModel, processor: SurgformerVideoProcessor) -> str:
    config = [getattr(model.config, name) for name in _CONFIG]
    return digest(_weights_digest(model), config, model.config.phase_names, _processing(processor))


def memory_model_fingerprint(model: SurgformerMemoryForVideoClassification, processor: SurgformerVideoProcessor) -> str:
    encoder = network_fingerprint(model.encoder, processor, model.config.num_frames)
    return digest(encoder, _weights_digest(model.memory_head), model.head_settings(), model.config.phase_names)


def network_fingerprint(network: PreTrainedModel, processor: SurgformerVideoProcessor, num_frames: int) -> str:
    config = [getattr(network.config, name, None) for name in _NETWORK_CONFIG]
    return digest(_weights_digest(network), config, _processing(processor), astuple(processor.preparation), num_frames)


def _weights_digest(module: nn.Module) -> str:
    hasher = hashlib.sha256()
    for _, tensor in sorted(module.state_dict().items()):
        hasher.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def _processing(processor: SurgformerVideoProcessor) -> list[Any]:
    changed = [name for name, default in _LATER_PROCESSING.items() if getattr(processor, name) != default]
    return [getattr(processor, name) for name in _PROCESSING] + [(name, getattr(processor, name)) for name in changed]
