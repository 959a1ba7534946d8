"""Any backbone, or one of our checkpoints, as the encoder of a memory model whose head is yet to be trained."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from huggingface_hub.errors import HTTPError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.utils import logging

from ..errors import InputError
from ..model import (
    SurgformerConfig,
    SurgformerMemoryConfig,
    SurgformerMemoryForVideoClassification,
    SurgformerMemoryVideoProcessor,
    SurgformerVideoProcessor,
)
from ..model.modeling_surgformer_memory import encode_clips, without_pooler
from .model_files import read_settings, require_model

# DINOv2's weights are for 518×518, which is six times the work.
_USUAL_SIZE = 224


class Encoder(NamedTuple):
    network: PreTrainedModel
    processor: SurgformerMemoryVideoProcessor
    feature_size: int

    def build_model(self, phases: Sequence[str], **settings: Any) -> SurgformerMemoryForVideoClassification:
        config = SurgformerMemoryConfig(
            encoder_config=copy.deepcopy(self.network.config),  # Nesting a config resets its choice of attention.
            feature_size=self.feature_size,
            id2label=dict(enumerate(phases)),
            **settings,
        )
        return SurgformerMemoryForVideoClassification(config, self.network).eval()


def load_encoder(
    name: str,
    image_size: int | None = None,
    frame_interval: int | None = None,
    crop_margin: bool | None = None,
    usual_crop_margin: bool = False,
) -> Encoder:
    """What is None comes from the checkpoint. `usual_crop_margin` holds for a backbone, which has no say in that."""
    require_model(name)
    try:
        config = _image_config(AutoConfig.from_pretrained(name, trust_remote_code=False))
        is_ours = isinstance(config, SurgformerConfig | SurgformerMemoryConfig)
        network = _load_network(name, config, is_ours)
        processing = _our_processing(name) if is_ours else _backbone_processing(name, config)
    except InputError:
        raise
    except ImportError as error:
        raise InputError("is a timm model; install timm with `pip install timm`", name) from error
    except (OSError, HTTPError, SafetensorError, ValueError) as error:
        raise InputError(
            f"cannot be fetched or read as an encoder ({str(error).splitlines()[0]}). Without a network, run "
            "`hf download NAME --local-dir FOLDER` on a machine that has one, and name a copy of that folder",
            name,
        ) from error
    network.config.name_or_path = ""  # It would be saved with the model, and may be a local path.

    size = image_size and {"height": image_size, "width": image_size}
    chosen = {"size": size, "frame_interval": frame_interval, "do_crop_margin": crop_margin}
    processor = SurgformerMemoryVideoProcessor(**{"do_crop_margin": usual_crop_margin} | processing).with_settings(
        **chosen
    )
    return Encoder(network, processor, _feature_size(name, network, processor))


def _image_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Of a model of images and text, such as CLIP, the half for images."""
    config = getattr(config, "vision_config", config)
    if config.model_type == "timm_wrapper":
        config.num_labels = 0  # ImageNet's thousand names would be saved with the model.
        (config.model_args or {}).pop("num_classes", None)  # timm saves it there, and transformers passes its own.
    return config


def _load_network(name: str, config: PreTrainedConfig, is_ours: bool) -> PreTrainedModel:
    arguments = {} if is_ours else without_pooler(config)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would list the backbone's own head as unexpected.
    try:
        model, loading = AutoModel.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, **arguments
        )
    finally:
        logging.set_verbosity(verbosity)
    if loading["missing_keys"]:
        raise InputError(f"lacks the weights {', '.join(sorted(loading['missing_keys'])[:4])}", name)
    if not is_ours:
        return model
    return model.surgformer if isinstance(config, SurgformerConfig) else model.encoder


def _our_processing(name: str) -> dict[str, Any]:
    processor = SurgformerVideoProcessor.from_pretrained(name)
    kept = ("num_frames", "frame_interval", "do_crop_margin", "image_mean", "image_std")
    switches = ("do_resize", "do_rescale", "rescale_factor", "do_normalize")
    return {key: getattr(processor, key) for key in (*kept, *switches)} | {"size": dict(processor.size)}


def _backbone_processing(name: str, config: PreTrainedConfig) -> dict[str, Any]:
    if own := getattr(config, "pretrained_cfg", None):
        mean, std, side = own["mean"], own["std"], own["input_size"][-1]
        is_fixed = own.get("fixed_input_size", False)
    else:
        own = read_settings(name, "preprocessor_config.json") or {}
        if not own:
            warnings.warn(f"{name}: has no preprocessor_config.json, so ImageNet's normalisation is used", stacklevel=2)
        mean, std = own.get("image_mean", IMAGENET_DEFAULT_MEAN), own.get("image_std", IMAGENET_DEFAULT_STD)
        if not own.get("do_normalize", True):
            mean, std = (0, 0, 0), (1, 1, 1)
        side, is_fixed = getattr(config, "image_size", _USUAL_SIZE), not config.model_type.startswith("dinov")
    side = side if is_fixed else min(side, _USUAL_SIZE)
    return {"image_mean": mean, "image_std": std, "size": {"height": side, "width": side}}


@torch.no_grad()
def _feature_size(name: str, network: PreTrainedModel, processor: SurgformerMemoryVideoProcessor) -> int:
    height, width = processor.size["height"], processor.size["width"]
    try:
        return encode_clips(network, torch.zeros(1, processor.num_frames, 3, height, width)).shape[-1]
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"is no encoder of {width}×{height} pictures ({error})", name) from error
