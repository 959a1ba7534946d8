"""From a checkpoint's name, an exported folder or a loaded model, to a predictor on the right back end."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from .. import progress
from ..checkpoints.model_files import require_model
from ..checkpoints.remote_code import require_trust
from ..errors import InputError
from .backends import fastest_backend, require_conversion, runtime
from .conversions import Conversion
from .manifest import Manifest, is_export, read_manifest
from .manifest_cache import ManifestCache
from .predictor import Floats, Ints, Network, NetworkError, Pixels, Predictor
from .run_options import RunOptions

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..model import SurgformerVideoProcessor
    from .torch_models import ModelParts

__all__ = [
    "Checkpoint",
    "ModelOrName",
    "RunOptions",
    "load_parts",
    "load_predictor",
    "open_predictor",
    "remember_checkpoint",
]

ModelOrName: TypeAlias = "PreTrainedModel | str | os.PathLike[str]"

# A smaller network runs through hours of video in less time than its conversion would take.
_WEIGHTS_WORTH_CONVERTING = 2_000_000


def load_predictor(
    model: ModelOrName, options: RunOptions | None = None, processor: "SurgformerVideoProcessor | None" = None
) -> Predictor:
    """Load a model, ready to answer. By default a named one takes the fastest back end, and a loaded one torch."""
    options = options or RunOptions()
    source = _source_of(model, options, processor)
    return source.manifest.predictor(source.network(), options.dtype)


def open_predictor(name: str | os.PathLike[str], options: RunOptions | None = None) -> Predictor:
    """As `load_predictor`, but the network is loaded only once it is needed.

    For a checkpoint that this machine has loaded or trained before, nothing else imports torch.
    """
    options = options or RunOptions()
    source = _source_of(name, options)
    return source.manifest.predictor(LazyNetwork(source.network), options.dtype)


def remember_checkpoint(folder: Path, manifest: Manifest | None = None, trust_remote_code: bool = False) -> None:
    """Spare the next `open_predictor` the import of torch. Without its manifest, the checkpoint is loaded for that."""
    manifest = manifest or load_parts(folder, trust_remote_code=trust_remote_code).manifest
    ManifestCache(os.fspath(folder), None).remember(manifest)


def load_parts(
    model: ModelOrName,
    num_frames: int | None = None,
    processor: "SurgformerVideoProcessor | None" = None,
    trust_remote_code: bool = False,
) -> "ModelParts":
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "is not an exported folder, and a checkpoint needs torch and transformers; "
            "run `surgformer export` on a machine that has them",
            str(model),
        )
    from .torch_models import split_model  # torch takes seconds to import.

    return split_model(model, num_frames, processor, trust_remote_code)


class Checkpoint:
    """A model for torch, of which only what is asked for is loaded.

    Args:
        name: Of its folder or repo. A model that was loaded by the caller has none, and stays on its device.
        known: Where its manifest is kept.
    """

    def __init__(
        self, name: str | None, load: Callable[[], "ModelParts"], known: ManifestCache, options: RunOptions
    ) -> None:
        self._name, self._load, self._known, self._options = name, load, known, options

    @cached_property
    def manifest(self) -> Manifest:
        return self._known.recall() or self._known.remember(self._parts.manifest)

    def network(self) -> Network:
        options = self._options
        backend = options.backend or (fastest_backend(options) if self._name else "torch")
        if backend == "torch":
            return self._on_torch()

        options.refuse_torch_options(backend)
        require_conversion(backend)
        conversion = Conversion(self.manifest, backend, options)
        if network := conversion.find():
            return network
        parts = self._parts
        if options.backend:
            return conversion.make(parts)
        if parts.weight_count >= _WEIGHTS_WORTH_CONVERTING:
            try:
                return conversion.make(parts)
            except InputError as error:
                progress.note(f"using torch, as {backend} cannot be used: {error}")
        return self._on_torch()

    @cached_property
    def _parts(self) -> "ModelParts":
        parts = self._load()
        if not self._known.is_current():  # The weights would not be those that `manifest` is of.
            raise InputError("was replaced while it was in use; run the command again", self._name)
        if self._name:
            from .backends.optimize import read_into_memory

            read_into_memory(parts.graph)
        return parts

    def _on_torch(self) -> Network:
        parts, options = self._parts, self._options
        if options.local_rank is not None and options.device in (None, "cuda"):
            import torch

            if torch.cuda.is_available():
                options = replace(options, device=f"cuda:{options.local_rank % torch.cuda.device_count()}")
        return parts.on_torch(options, choose_device=self._name is not None).network


class LazyNetwork:
    """A network that is loaded when a thread first needs it. Only then is its precision known."""

    def __init__(self, load: Callable[[], Network]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._outcome: Network | NetworkError | None = None

    @property
    def backend(self) -> str:
        return self._network().backend

    @property
    def dtype(self) -> str:
        return self._network().dtype

    @property
    def batch_size(self) -> int:
        return self._network().batch_size

    @property
    def is_accelerated(self) -> bool:
        return self._network().is_accelerated

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        return self._network().run(frames, clips)

    def _network(self) -> Network:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = self._load()
                except (ValueError, OSError) as error:
                    self._outcome = NetworkError(str(error))
                    self._outcome.__cause__ = error
        if isinstance(self._outcome, NetworkError):
            raise self._outcome
        return self._outcome


class _Export:
    """A folder that `surgformer export` made."""

    def __init__(self, folder: Path, options: RunOptions) -> None:
        self.manifest, stored = read_manifest(folder)
        if options.backend not in (None, stored.backend):
            raise InputError(f"was exported for the {stored.backend} back end, not {options.backend}", folder)
        if options.num_frames not in (None, self.manifest.settings.num_frames):
            raise InputError(f"was exported with num_frames fixed at {self.manifest.settings.num_frames}", folder)
        if stored.int8 and options.dtype:
            raise InputError(f"was exported in int8, so its dtype cannot be {options.dtype}", folder)
        options.refuse_torch_options(stored.backend)
        self._folder, self._stored, self._options = folder, stored, options

    def network(self) -> Network:
        return runtime(self._stored.backend).open_network(self._folder, self._stored.int8, self._options)


def _source_of(
    model: ModelOrName, options: RunOptions, processor: "SurgformerVideoProcessor | None" = None
) -> Checkpoint | _Export:
    if name := os.fspath(model) if isinstance(model, str | os.PathLike) else None:
        require_model(name)
        if is_export(Path(name)):
            if processor is not None:
                raise InputError("is an exported model, which takes no other processor", name)
            return _Export(Path(name), options)
        require_trust(name, options.trust_remote_code)  # Before the caches, which would answer for its code.
    load = partial(load_parts, model, options.num_frames, processor, options.trust_remote_code)
    return Checkpoint(name, load, ManifestCache(name if processor is None else None, options.num_frames), options)
