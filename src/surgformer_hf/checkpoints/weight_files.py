"""Reading a file of weights without running any code from it, and finding room to write one."""

import argparse
import pickle
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import InputError

Weights = dict[str, torch.Tensor]

# Where DeepSpeed, TimeSformer's `.pyth`, the authors' and MAE's `.pth`, Lightning, DINO, VISSL and common training
# scripts keep the weights. One may lie within another.
_WRAPPERS = (
    *("module", "model_state", "model", "state_dict", "teacher", "student", "classy_state_dict", "base_model", "trunk"),
    *("model_state_dict", "backbone", "encoder", "net"),
)
# What self-supervised training puts around a backbone: DINO's, VISSL's and MoCo's modules, and torch.compile's.
_AROUND_A_BACKBONE = re.compile(
    r"^((module|model|backbone|trunk|base_model|_feature_blocks|encoder_q|base_encoder|timm_model|_orig_mod)\.)+"
)
# What only such training needs: DINO's projection, and MoCo's second network and queue.
_FOR_PRETRAINING = re.compile(
    r"(dino_head|ibot_head|head\.mlp|head\.last_layer|encoder_k|momentum_encoder|predictor|queue|queue_ptr)(\.|$)"
)
# DINOv2's training groups a ViT's blocks into chunks, in which they keep their numbers.
_CHUNK_OF_BLOCKS = re.compile(r"^blocks\.\d+\.(?=\d+\.)")


def read_weights(path: Path) -> Weights:
    """The tensors in a safetensors or PyTorch file, as float32, without the prefixes that wrappers add."""
    try:
        content = load_file(path) if path.suffix == ".safetensors" else _load_pickle(path)
    except pickle.UnpicklingError as error:
        if wanted := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(f"refused, because loading it would run code ({wanted[1]})", path) from error
        raise InputError("not a file of weights that can be loaded safely", path) from error
    except (SafetensorError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise InputError("not a file of weights, or a damaged one", path) from error

    while isinstance(content, dict) and (inner := [key for key in _WRAPPERS if isinstance(content.get(key), dict)]):
        content = content[inner[0]]
    if not (isinstance(content, dict) and content and all(isinstance(v, torch.Tensor) for v in content.values())):
        raise InputError(f"has no weights, at the top or under any of {', '.join(_WRAPPERS)}", path)
    return {re.sub(r"^((module|model)\.)+", "", key): tensor.float() for key, tensor in content.items()}


def backbone_of(weights: Weights) -> Weights:
    """The weights under the backbone's own names, without what self-supervised training adds to it."""
    renamed = {_AROUND_A_BACKBONE.sub("", key): tensor for key, tensor in weights.items()}
    if "cls_token" in renamed:
        renamed = {_CHUNK_OF_BLOCKS.sub("blocks.", key): tensor for key, tensor in renamed.items()}
    return {key: tensor for key, tensor in renamed.items() if not _FOR_PRETRAINING.match(key)}


@contextmanager
def room_for(tensors: Iterable[torch.Tensor], folder: Path) -> Iterator[None]:
    """Refuse a disk that cannot take these: at once, and after a failure, which neither writer names as a full disk."""
    size = sum(tensor.nbytes for tensor in tensors)

    def check() -> None:
        if shutil.disk_usage(folder).free < size:
            raise InputError(
                f"the disk is full: {size / 1e6:,.1f} MB are needed; make room and run the command again", folder
            )

    check()
    try:
        yield
    except (OSError, RuntimeError, SafetensorError):
        check()
        raise


def _load_pickle(path: Path) -> Any:
    """Trainers save their arguments and NumPy scalars beside the weights; nothing else is let in."""
    scalar = np.float64(0).__reduce__()[0]
    allowed: list[Any] = [argparse.Namespace, np.dtype]
    allowed += [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    allowed += [type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64", "bool")]
    with torch.serialization.safe_globals(allowed):
        return torch.load(path, map_location="cpu", weights_only=True)
