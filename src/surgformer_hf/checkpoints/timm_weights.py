"""A bare file of weights for one of timm's architectures, as surgical backbones are published."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import timm
from torch import nn
from transformers import TimmWrapperConfig, TimmWrapperModel

from ..errors import InputError, listed
from .key_names import from_torchvision
from .weight_files import Weights, backbone_of, read_weights

_ENCODER = re.compile(r"^encoder\.")
# What only pretraining or classifying needed: a masked autoencoder's decoder, a classifier.
_NOT_THE_BACKBONE = re.compile(r"(decoder\w*|mask_token|head|fc|classifier)(\.|$)")


def load_timm_weights(path: Path, architecture: str, image_size: int | None) -> TimmWrapperModel:
    """Each weight of the architecture must be in the file, and each in the file must have its place."""
    if not timm.is_model(architecture):
        raise InputError(f"timm has no architecture {architecture}; `timm.list_models()` gives its names")
    architecture = architecture.partition(".")[0]
    usual = timm.get_pretrained_cfg(architecture)
    is_fixed = bool(usual and usual.fixed_input_size)
    side = image_size or min(usual.input_size[-1] if usual else 224, 224)
    arguments = {"img_size": side} if is_fixed else None
    network = TimmWrapperModel(TimmWrapperConfig(architecture=architecture, model_args=arguments, num_labels=0))
    network.config.pretrained_cfg = {"input_size": [3, side, side], "fixed_input_size": is_fixed}

    expected, weights = network.timm_model.state_dict(), _in_timm_terms(read_weights(path), network.timm_model)
    problems = {
        "it lacks": [key for key in expected.keys() - weights.keys() if not key.endswith("num_batches_tracked")],
        "there is no place for": [key for key in weights.keys() - expected.keys() if not _NOT_THE_BACKBONE.match(key)],
        "it has another shape for": [
            key for key in weights.keys() & expected.keys() if weights[key].shape != expected[key].shape
        ],
    }
    if found := [f"{problem} {listed(sorted(keys), most=3)}" for problem, keys in problems.items() if keys]:
        raise InputError(f"does not fit {architecture}: {'; '.join(found)}", path)
    network.timm_model.load_state_dict(weights, strict=False)
    return network.eval()


def _in_timm_terms(weights: Weights, model: nn.Module) -> Weights:
    """timm knows the names that each architecture's authors used, and resizes position embeddings."""
    weights = from_torchvision(backbone_of(weights))
    weights = backbone_of({_ENCODER.sub("", key): tensor for key, tensor in weights.items()})
    # timm keeps some architectures' last norm in their head. Beside another last norm, that one is the classifier's.
    kept = ("mask_token",) if "norm.weight" in weights else ("mask_token", "head.norm.")
    weights = {key: value for key, value in weights.items() if key.startswith(kept) or not _NOT_THE_BACKBONE.match(key)}
    if translate := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
        # It stumbles over weights of another architecture, which the caller then names.
        with suppress(AssertionError, KeyError, RuntimeError, ValueError):
            return translate(weights, model)
    return weights
