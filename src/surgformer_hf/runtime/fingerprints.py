"""What tells one model's results from another's."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..storage.files import digest

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..model import SurgformerMemoryForVideoClassification, SurgformerVideoProcessor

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


def clip_model_fingerprint(model: "PreTrainedModel", processor: "SurgformerVideoProcessor") -> str:
    config = [getattr(model.config, name) for name in _CONFIG]
    return digest(_weights_digest(model), config, model.config.phase_names, _processing(processor))


def memory_model_fingerprint(
    model: "SurgformerMemoryForVideoClassification", processor: "SurgformerVideoProcessor"
) -> str:
    encoder = network_fingerprint(model.encoder, processor, model.config.num_frames)
    return memory_fingerprint(encoder, model.memory_head.arrays(), model.head_settings(), model.config.phase_names)


def memory_fingerprint(
    encoder: str, arrays: Mapping[str, NDArray[np.float32]], settings: Mapping[str, Any], phases: Sequence[str]
) -> str:
    """From the encoder's `network_fingerprint` and the arguments of `PhaseMemory`. It needs no torch."""
    return digest(encoder, _bytes_digest(arrays[name] for name in sorted(arrays)), settings, phases)


def network_fingerprint(network: "PreTrainedModel", processor: "SurgformerVideoProcessor", num_frames: int) -> str:
    from ..model.modeling_surgformer_memory import pooling_of, usual_pooling

    config = [getattr(network.config, name, None) for name in _NETWORK_CONFIG]
    if (pooling := pooling_of(network)) != usual_pooling(network):
        config.append(pooling)
    return digest(_weights_digest(network), config, _processing(processor), astuple(processor.preparation), num_frames)


def _weights_digest(model: "PreTrainedModel") -> str:
    import torch

    tensors = (tensor for _, tensor in sorted(model.state_dict().items()))
    return _bytes_digest(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy() for tensor in tensors)


def _bytes_digest(arrays: Iterable[NDArray[Any]]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def _processing(processor: "SurgformerVideoProcessor") -> list[Any]:
    changed = [name for name, default in _LATER_PROCESSING.items() if getattr(processor, name) != default]
    return [getattr(processor, name) for name in _PROCESSING] + [(name, getattr(processor, name)) for name in changed]
