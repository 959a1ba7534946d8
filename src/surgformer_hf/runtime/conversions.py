"""Networks converted once for a back end, so that later runs start without importing torch.

A memory model's is known by its encoder alone, so training and every model that it makes share one conversion.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import progress
from ..storage.cache import Cache
from ..storage.files import digest
from .backends import runtime
from .manifest import Manifest
from .manifest_cache import code_digest
from .predictor import Network
from .run_options import RunOptions

if TYPE_CHECKING:
    from .torch_models import ModelParts

# What rounding does to a memory model's accuracy has been measured for these encoders alone.
_MAY_BE_ROUNDED = ("dinov2", "surgformer")
_FLOAT32_MARK = "float32"
"""An empty file beside the network of any other, which runs in float32 unless a precision is named."""


class Conversion:
    """One network's files for one back end."""

    def __init__(self, manifest: Manifest, backend: str, options: RunOptions) -> None:
        self._backend, self._options, self._cache = backend, options, Cache("converted")
        self._is_encoder = manifest.head_kind == "memory"
        network = manifest.identify_network(), None if self._is_encoder else manifest.identify()
        self._key = digest(backend, runtime(backend).VERSION, code_digest(), network)

    def find(self) -> Network | None:
        folder = self._cache.find(self._key)
        return self._open(folder) if folder else None

    def make(self, parts: "ModelParts") -> Network:
        return self._open(self._cache.add(self._key, lambda draft: self._convert(parts, draft)))

    def _convert(self, parts: "ModelParts", folder: Path) -> None:
        progress.note(f"converting the model for {self._backend}; later runs start at once")
        parts.graph.float().cpu()
        parts.convert(self._backend, folder)
        if self._is_encoder and parts.graph.network.config.model_type not in _MAY_BE_ROUNDED:
            (folder / _FLOAT32_MARK).touch()

    def _open(self, folder: Path) -> Network:
        options = self._options
        if (folder / _FLOAT32_MARK).exists():
            options = replace(options, dtype=options.dtype or "float32")
        return runtime(self._backend).open_network(folder, False, options)
