"""Networks converted once for a back end, so that later runs start without importing torch.

A memory model's is known by its encoder alone, so training and every model that it makes share one conversion.
"""

from contextlib import suppress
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

# An empty file beside the network's says that it is int8, or that it runs in float32 unless a precision is named.
_INT8_MARK, _FLOAT32_MARK = "int8", "float32"
# What rounding does to a memory model's accuracy has been measured for these encoders alone.
_MAY_BE_ROUNDED = ("dinov2", "surgformer")
# A smaller network takes less time than its frames' decoding, so there is nothing to gain from rounding.
_WEIGHTS_WORTH_ROUNDING = 2_000_000
# int8 moves DINOv2-small's features by 0.046 of their length. Where it moves them much further, it is not used.
_MOST_INT8_DISTANCE = 0.06


class Conversion:
    """One network's files for one back end. A DINOv2's are int8 where that is faster, and close enough."""

    def __init__(self, manifest: Manifest, backend: str, options: RunOptions) -> None:
        self._backend, self._options, self._cache = backend, options, Cache("converted")
        is_encoder = manifest.head_kind == "memory"
        is_image_encoder = is_encoder and manifest.settings.num_frames == 1
        self._may_be_int8 = is_image_encoder and not options.dtype and runtime(backend).prefers_int8()
        network = manifest.identify_network(), None if is_encoder else manifest.identify()
        self._key = digest(backend, runtime(backend).VERSION, code_digest(), network, self._may_be_int8)

    def find(self) -> Network | None:
        folder = self._cache.find(self._key)
        return self._open(folder) if folder else None

    def make(self, parts: "ModelParts") -> Network:
        return self._open(self._cache.add(self._key, lambda draft: self._convert(parts, draft)))

    def _convert(self, parts: "ModelParts", folder: Path) -> None:
        from .backends.converting import ConversionError

        progress.note(f"converting the model for {self._backend}; later runs start at once")
        parts.graph.float().cpu()
        if parts.manifest.head_kind == "memory" and parts.graph.network.config.model_type not in _MAY_BE_ROUNDED:
            (folder / _FLOAT32_MARK).touch()
        elif self._may_be_int8 and parts.weight_count >= _WEIGHTS_WORTH_ROUNDING:
            with suppress(ConversionError):
                if parts.convert(self._backend, folder, int8=True) <= _MOST_INT8_DISTANCE:
                    (folder / _INT8_MARK).touch()
                    return
        parts.convert(self._backend, folder)

    def _open(self, folder: Path) -> Network:
        options = self._options
        if (folder / _FLOAT32_MARK).exists():
            options = replace(options, dtype=options.dtype or "float32")
        return runtime(self._backend).open_network(folder, (folder / _INT8_MARK).exists(), options)
