"""From a checkpoint's name, an exported folder or a loaded model, to a predictor on the right back end."""

import os
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from .. import progress
from ..checkpoints.model_files import require_model
from ..errors import InputError
from ..storage.cache import cache_folder
from ..storage.files import digest
from .backends import fastest_backend, require_conversion, runtime
from .conversion_cache import ConversionCache
from .manifest import Manifest, is_export, read_manifest
from .manifest_cache import ManifestCache
from .predictor import Floats, Ints, Network, Pixels, Predictor
from .run_options import DTYPES, RunOptions

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..model import SurgformerVideoProcessor
    from .torch_models import ModelParts

__all__ = [
    "LazyNetwork",
    "ModelOrName",
    "NetworkError",
    "RunOptions",
    "load_parts",
    "load_predictor",
    "open_predictor",
    "remember_checkpoint",
    "rounded_fingerprint",
]

ModelOrName: TypeAlias = "PreTrainedModel | str | os.PathLike[str]"

# A smaller network runs through hours of video in less time than its conversion would take.
_WEIGHTS_WORTH_CONVERTING = 2_000_000


class NetworkError(InputError):
    """The network cannot be loaded, so no further case can be encoded either."""


def load_predictor(
    model: ModelOrName, options: RunOptions | None = None, processor: "SurgformerVideoProcessor | None" = None
) -> Predictor:
    """Unless the options say otherwise, a named model takes the fastest back end, and a loaded one stays on torch."""
    options = options or RunOptions()
    if isinstance(model, str | os.PathLike):
        require_model(os.fspath(model))
        if is_export(Path(model)):
            if processor is not None:
                raise InputError("is an exported model, which takes no other processor", model)
            manifest, load = _read_export(Path(model), options)
            return manifest.predictor(load())
    return _Checkpoint(model, options, processor).predictor()


def open_predictor(name: str | os.PathLike[str], options: RunOptions | None = None) -> Predictor:
    """As `load_predictor`, but the network is loaded only once it is needed.

    For a checkpoint that this machine has loaded or trained before, nothing else imports torch.
    """
    options = options or RunOptions()
    require_model(os.fspath(name))
    if is_export(Path(name)):
        manifest, load = _read_export(Path(name), options)
    else:
        checkpoint = _Checkpoint(name, options)
        manifest, load = checkpoint.manifest, checkpoint.network
    machine = digest(platform.node(), manifest.identify_network(), options.backend, options.device)
    return manifest.predictor(LazyNetwork(load, options.dtype, cache_folder("manifests") / f"{machine}.dtype"))


def remember_checkpoint(folder: Path, manifest: Manifest | None = None) -> None:
    """Spare the next `open_predictor` the import of torch. Without its manifest, the checkpoint is loaded for that."""
    ManifestCache(os.fspath(folder), None).remember(manifest or load_parts(folder).manifest)


def rounded_fingerprint(name: str, num_frames: int | None, dtype: str) -> str:
    """The one that release 0.2 gave to results in half precision on torch, as it took it from the rounded weights."""
    import torch

    parts = load_parts(name, num_frames)
    parts.graph.to(getattr(torch, dtype))
    return parts.manifest.identify()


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


class LazyNetwork:
    """A network that is loaded when a thread first needs it.

    Args:
        dtype: Its precision, if that was chosen.
        dtype_file: Otherwise, where to keep the one that it takes on this machine, which only loading can tell.
    """

    def __init__(self, load: Callable[[], Network], dtype: str | None, dtype_file: Path | None = None) -> None:
        self._load, self._dtype, self._dtype_file = load, dtype, dtype_file
        self._lock = threading.Lock()
        self._outcome: Network | NetworkError | None = None

    @property
    def backend(self) -> str:
        return self._network().backend

    @property
    def batch_size(self) -> int:
        return self._network().batch_size

    @property
    def dtype(self) -> str:
        if self._outcome is None:
            if self._dtype:
                return self._dtype
            with suppress(OSError, ValueError):
                if self._dtype_file and (usual := self._dtype_file.read_text()) in DTYPES:
                    return usual
        return self._network().dtype

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        return self._network().run(frames, clips)

    def _network(self) -> Network:
        with self._lock:
            if self._outcome is None:
                self._outcome = self._try_loading()
        if isinstance(self._outcome, NetworkError):
            raise self._outcome
        return self._outcome

    def _try_loading(self) -> Network | NetworkError:
        try:
            network = self._load()
        except (ValueError, OSError) as error:
            failure = NetworkError(str(error))
            failure.__cause__ = error
            return failure
        if self._dtype_file and not self._dtype:
            with suppress(OSError):
                self._dtype_file.write_text(network.dtype)
        return network


class _Checkpoint:
    """A model for torch, of which only what is asked for is loaded."""

    def __init__(
        self, model: ModelOrName, options: RunOptions, processor: "SurgformerVideoProcessor | None" = None
    ) -> None:
        self._model, self._options, self._processor = model, options, processor
        self._name = os.fspath(model) if isinstance(model, str | os.PathLike) else None

    @cached_property
    def manifest(self) -> Manifest:
        return self._known.recall() or self._known.remember(self._parts.manifest)

    def network(self) -> Network:
        """The one that `manifest` is of."""
        network = self.predictor().network
        if not self._known.is_current():
            raise InputError("was replaced while it was in use; run the command again", self._name)
        return network

    def predictor(self) -> Predictor:
        options = self._options
        backend = options.backend or (fastest_backend(options) if self._name else "torch")
        if backend == "torch":
            return self._on_torch()

        options.refuse_torch_options(backend)
        require_conversion(backend)
        cache = ConversionCache(backend, options, self._known)
        if network := cache.find():
            return self.manifest.predictor(network)
        if options.backend:
            return self.manifest.predictor(cache.add(self._parts))
        if self._parts.weight_count >= _WEIGHTS_WORTH_CONVERTING:
            try:
                return self.manifest.predictor(cache.add(self._parts))
            except InputError as error:
                progress.note(f"using torch, as {backend} cannot be used: {error}")
        return self._on_torch()

    @cached_property
    def _known(self) -> ManifestCache:
        return ManifestCache(self._name if self._processor is None else None, self._options.num_frames)

    @cached_property
    def _parts(self) -> "ModelParts":
        return load_parts(self._model, self._options.num_frames, self._processor)

    def _on_torch(self) -> Predictor:
        parts, options = self._parts, self._options
        if options.local_rank is not None and options.device in (None, "cuda"):
            import torch

            if torch.cuda.is_available():
                options = replace(options, device=f"cuda:{options.local_rank % torch.cuda.device_count()}")
        return parts.on_torch(options, choose_device=self._name is not None)


def _read_export(folder: Path, options: RunOptions) -> tuple[Manifest, Callable[[], Network]]:
    manifest, stored = read_manifest(folder, folder)
    if options.backend not in (None, stored.backend):
        raise InputError(f"was exported for the {stored.backend} back end, not {options.backend}", folder)
    if options.num_frames not in (None, manifest.settings.num_frames):
        raise InputError(f"was exported with num_frames fixed at {manifest.settings.num_frames}", folder)
    if stored.int8 and options.dtype:
        raise InputError(f"was exported in int8, so its dtype cannot be {options.dtype}", folder)
    options.refuse_torch_options(stored.backend)
    return manifest, partial(_open_network, folder, stored.backend, stored.int8, options)


def _open_network(folder: Path, backend: str, int8: bool, options: RunOptions) -> Network:
    return runtime(backend).open_network(folder, int8, options)
