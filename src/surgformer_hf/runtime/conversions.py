"""Networks converted once for a back end, so that later runs start without importing torch.

A memory model's is known by its encoder alone, so training and every model that it makes share one conversion.
"""

from contextlib import suppress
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

_INT8_MARK = "int8"
# A smaller network takes less time than its frames' decoding, so there is nothing to gain from rounding.
_WEIGHTS_WORTH_ROUNDING = 2_000_000
# int8's accuracy was measured with DINOv2-small. An encoder whose features it moves much further is not rounded.
_MOST_INT8_DISTANCE = 0.06


class Conversion:
    """One network's files for one back end. An image encoder's are int8 where that is faster, and close enough."""

    def __init__(self, manifest: Manifest, backend: str, options: RunOptions) -> None:
        self._backend, self._options, self._cache = backend, options, Cache("converted")
        is_encoder = manifest.head_kind == "memory"
        is_image_encoder = is_encoder and manifest.settings.num_frames == 1
        self._may_round = is_image_encoder and not options.dtype and runtime(backend).prefers_int8()
        network = manifest.identify_network(), None if is_encoder else manifest.identify()
        self._key = digest(backend, runtime(backend).VERSION, code_digest(), network, self._may_round)

    def find(self) -> Network | None:
        folder = self._cache.find(self._key)
        return self._open(folder) if folder else None

    def make(self, parts: "ModelParts") -> Network:
        return self._open(self._cache.add(self._key, lambda draft: self._convert(parts, draft)))

    def _convert(self, parts: "ModelParts", folder: Path) -> None:
        from .backends.converting import ConversionError

        progress.note(f"converting the model for {self._backend}; later runs start at once")
        parts.graph.float().cpu()
        if self._may_round and parts.weight_count >= _WEIGHTS_WORTH_ROUNDING:
            with suppress(ConversionError):
                if parts.convert(self._backend, folder, int8=True) <= _MOST_INT8_DISTANCE:
                    (folder / _INT8_MARK).touch()
                    return
        parts.convert(self._backend, folder)

    def _open(self, folder: Path) -> Network:
        return runtime(self._backend).open_network(folder, (folder / _INT8_MARK).exists(), self._options)
