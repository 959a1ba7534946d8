"""Networks converted once for a back end, so that later runs start without importing torch.

    converted/NETWORK/            an export, named for the network's weights and settings
    converted/NETWORK/CHECKPOINT  an empty file for each checkpoint that is known to hold that network

A memory model that is trained again keeps its encoder, and so its conversion.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from .. import progress
from ..errors import explain_writing
from ..storage.cache import cache_folder
from ..storage.files import digest, staged
from .backends import runtime
from .manifest import StoredNetwork, read_manifest, write_manifest
from .manifest_cache import ManifestCache, code_digest, make_room, mark_used
from .predictor import Network
from .run_options import RunOptions

if TYPE_CHECKING:
    from .torch_models import ModelParts

_NETWORKS_KEPT = 4


class ConversionCache:
    def __init__(self, backend: str, options: RunOptions, checkpoint: ManifestCache) -> None:
        self._backend, self._options, self._checkpoint = backend, options, checkpoint
        self._folder = cache_folder("converted")
        self._converter = (backend, runtime(backend).VERSION, code_digest())
        self._mark = checkpoint.key and digest(self._converter, checkpoint.key, options.backend)

    def find(self) -> Network | None:
        marks = self._folder.glob(f"*/{self._mark}") if self._mark else ()
        return next((self._open(mark.parent) for mark in marks if _is_whole(mark.parent)), None)

    def add(self, parts: "ModelParts") -> Network:
        parts.graph.float().cpu()
        folder = self._folder / digest(self._converter, parts.manifest.identify_network(), parts.graph.settings())
        with explain_writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                if not _is_whole(folder):
                    self._convert(parts, folder)
                if self._mark and self._checkpoint.is_current():
                    (folder / self._mark).touch()
        return self._open(folder)

    def _convert(self, parts: "ModelParts", folder: Path) -> None:
        progress.note(f"converting the model for {self._backend}; later runs start at once")
        make_room(folder, _NETWORKS_KEPT)
        with staged(folder) as draft:
            draft.mkdir()
            parts.convert(self._backend, draft)
            write_manifest(draft, parts.manifest, StoredNetwork.of(draft, self._backend, False))

    def _open(self, folder: Path) -> Network:
        mark_used(folder)
        return runtime(self._backend).open_network(folder, False, self._options)


def _is_whole(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        read_manifest(folder, folder)
        return True
    return False
