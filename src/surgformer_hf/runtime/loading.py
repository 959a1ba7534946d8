"""From a checkpoint's name, an exported folder or a loaded model, to a predictor on the right back end."""

import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..checkpoints.model_files import require_model
from ..errors import InputError
from .backends import fastest_backend, require_conversion, runtime
from .conversion_cache import ConversionCache
from .manifest import is_export, read_manifest
from .predictor import Predictor
from .run_options import RunOptions

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..model import SurgformerVideoProcessor
    from .torch_models import ModelParts

__all__ = ["ModelOrName", "RunOptions", "load_parts", "load_predictor"]

ModelOrName: TypeAlias = "PreTrainedModel | str | os.PathLike[str]"

# A smaller network runs through hours of video in less time than its conversion would take.
_WEIGHTS_WORTH_CONVERTING = 2_000_000


def load_predictor(
    model: ModelOrName, options: RunOptions | None = None, processor: "SurgformerVideoProcessor | None" = None
) -> Predictor:
    """Unless the options say otherwise, a named model takes the fastest back end, and a loaded one stays on torch."""
    options = options or RunOptions()
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name is not None:
        require_model(name)
        if is_export(Path(name)):
            if processor is not None:
                raise InputError("is an exported model, which takes no other processor", name)
            return _open_export(Path(name), options)

    backend = options.backend or (fastest_backend(options) if name else "torch")
    if backend == "torch":
        return load_parts(model, options.num_frames, processor).on_torch(options, choose_device=name is not None)

    options.refuse_torch_options(backend)
    require_conversion(backend)
    cache = ConversionCache(backend, options, name if processor is None else None)
    if predictor := cache.find():
        return predictor
    parts = load_parts(model, options.num_frames, processor)
    if options.backend:
        return cache.add(parts)
    if parts.weight_count >= _WEIGHTS_WORTH_CONVERTING:
        try:
            return cache.add(parts)
        except InputError as error:
            warnings.warn(f"using torch, as {backend} cannot be used: {error}", stacklevel=2)
    return parts.on_torch(options, choose_device=True)


def load_parts(
    model: ModelOrName, num_frames: int | None = None, processor: "SurgformerVideoProcessor | None" = None
) -> "ModelParts":
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "is not an exported folder, and a checkpoint needs torch and transformers; "
            "run `surgformer export` on a machine that has them",
            str(model),
        )
    from .torch_models import split_model  # torch takes seconds to import.

    return split_model(model, num_frames, processor)


def _open_export(folder: Path, options: RunOptions) -> Predictor:
    manifest, stored = read_manifest(folder, folder)
    if options.backend not in (None, stored.backend):
        raise InputError(f"was exported for the {stored.backend} back end, not {options.backend}", folder)
    if options.num_frames not in (None, manifest.settings.num_frames):
        raise InputError(f"was exported with num_frames fixed at {manifest.settings.num_frames}", folder)
    if stored.int8 and options.dtype:
        raise InputError(f"was exported in int8, so its dtype cannot be {options.dtype}", folder)
    options.refuse_torch_options(stored.backend)
    return manifest.predictor(runtime(stored.backend).open_network(folder, stored.int8, options))
