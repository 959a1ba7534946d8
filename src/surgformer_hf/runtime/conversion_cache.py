"""Checkpoints converted once for a back end, so that later runs start without importing torch.

    converted/NETWORK/             an export, named for the network's weights and settings
    converted/NETWORK/CHECKPOINT/  the manifest of one checkpoint, named for its files

A memory model that is trained again keeps its encoder, and so needs only a new manifest.
"""

import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ..checkpoints.model_files import find_file
from ..errors import InputError, explain_writing
from ..storage.cache import cache_folder
from ..storage.files import digest, staged
from ..storage.ledger import checksum
from .backends import runtime
from .manifest import StoredNetwork, read_manifest, write_manifest
from .predictor import Predictor
from .run_options import RunOptions

if TYPE_CHECKING:
    from .torch_models import ModelParts

_NETWORKS_KEPT = 4
_REFUSAL_FILE = "refusal.txt"


class ConversionCache:
    """`name` is the checkpoint's, if its files alone make the model."""

    def __init__(self, backend: str, options: RunOptions, name: str | None) -> None:
        self._backend, self._options, self._name = backend, options, name
        self._folder = cache_folder("converted")
        self._converter = (backend, runtime(backend).VERSION, _code_digest())
        self._checkpoint_key = self._read_checkpoint_key()

    def find(self) -> Predictor | None:
        for entry in self._folder.glob(f"*/{self._checkpoint_key}") if self._checkpoint_key else ():
            _mark_used(entry.parent)
            with suppress(OSError, ValueError):  # What is damaged is made again.
                manifest, _ = read_manifest(entry, entry.parent)
                break
        else:
            return None
        return manifest.predictor(runtime(self._backend).open_network(entry.parent, False, self._options))

    def add(self, parts: "ModelParts") -> Predictor:
        parts.graph.float().cpu()
        folder = self._folder / digest(self._converter, parts.manifest.identify_network(), parts.graph.settings())
        with explain_writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                stored = self._network_in(folder) or self._convert(parts, folder)
                _mark_used(folder)
                # If training replaced the files while they were being loaded, the key is not these weights'.
                if self._checkpoint_key and self._checkpoint_key == self._read_checkpoint_key():
                    shutil.rmtree(entry := folder / self._checkpoint_key, ignore_errors=True)
                    with staged(entry) as draft:
                        draft.mkdir()
                        write_manifest(draft, parts.manifest, stored)
        return parts.manifest.predictor(runtime(self._backend).open_network(folder, False, self._options))

    def _network_in(self, folder: Path) -> StoredNetwork | None:
        if (folder / _REFUSAL_FILE).is_file() and not self._options.backend:  # Asked for by name, it is tried again.
            raise InputError((folder / _REFUSAL_FILE).read_text(encoding="utf-8"))
        with suppress(OSError, ValueError):
            return read_manifest(folder, folder)[1]
        return None

    def _convert(self, parts: "ModelParts", folder: Path) -> StoredNetwork:
        from .backends.converting import ConversionError

        warnings.warn(f"converting the model for {self._backend}; later runs start at once", stacklevel=1)
        others = (path for path in self._folder.iterdir() if path.is_dir() and path != folder)
        for old in (folder, *sorted(others, key=lambda path: -path.stat().st_mtime)[_NETWORKS_KEPT - 1 :]):
            shutil.rmtree(old, ignore_errors=True)
        try:
            with staged(folder) as draft:
                draft.mkdir()
                parts.convert(self._backend, draft)
                write_manifest(draft, parts.manifest, stored := StoredNetwork.of(draft, self._backend, False))
        except ConversionError as error:
            folder.mkdir()
            (folder / _REFUSAL_FILE).write_text(str(error), encoding="utf-8")
            raise
        return stored

    def _read_checkpoint_key(self) -> str | None:
        if self._name is None or not (version := _checkpoint_version(self._name)):
            return None
        return digest(self._converter, version, self._options.num_frames, self._options.backend)


def _checkpoint_version(name: str) -> object:
    """The content of a folder's settings and weights, or the commit of a repo on the Hub."""
    if Path(name).exists():
        files = (path for pattern in ("*.json", "*.safetensors", "*model*.bin") for path in Path(name).glob(pattern))
        return {path.name: checksum(path) for path in files}
    config = find_file(name, "config.json")
    return config and (name, config.parent.name)


def _code_digest() -> str:
    """Of our own code, as the version number stays the same from one commit to the next."""
    here = Path(__file__).parent
    return digest([checksum(path) for folder in (here, here.parent / "model") for path in sorted(folder.rglob("*.py"))])


def _mark_used(folder: Path) -> None:
    with suppress(OSError):  # A cache that cannot be written to can still be read.
        os.utime(folder)
