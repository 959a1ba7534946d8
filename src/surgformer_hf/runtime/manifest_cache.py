"""The manifests of the checkpoints that this machine has loaded, so that a head can run without torch.

A fingerprint is taken from the weights as transformers loads them, so the first meeting does need it.
"""

import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from ..checkpoints.model_files import find_file
from ..storage.cache import cache_folder
from ..storage.files import digest, staged
from ..storage.ledger import checksum
from .manifest import Manifest, StoredNetwork, read_manifest, write_manifest

_MANIFESTS_KEPT = 64
_MODEL_FILES = ("*config.json", "*.index.json", "*.safetensors", "*model*.bin")


class ManifestCache:
    """One checkpoint's place in the cache. `choices` are whatever else its manifest depends on.

    Attributes:
        key: None for a model that its own files do not make, such as an adapter. Nothing is kept of that.
    """

    def __init__(self, name: str | None, *choices: object) -> None:
        self._name, self._choices = name, choices
        self._folder = cache_folder("manifests")
        self.key = self._read_key()

    def recall(self) -> Manifest | None:
        if self.key:
            with suppress(OSError, ValueError):  # What is damaged is made again.
                manifest, _ = read_manifest(self._folder / self.key, self._folder)
                mark_used(self._folder / self.key)
                return manifest
        return None

    def remember(self, manifest: Manifest) -> Manifest:
        if self.key and self.is_current():
            with suppress(OSError), FileLock(self._folder / "lock"):  # A cache that cannot be written costs only time.
                make_room(self._folder / self.key, _MANIFESTS_KEPT)
                with staged(self._folder / self.key) as draft:
                    draft.mkdir()
                    write_manifest(draft, manifest, StoredNetwork("torch", False, {}))
        return manifest

    def is_current(self) -> bool:
        """False if training has replaced the files since this was made."""
        return self.key == self._read_key()

    def _read_key(self) -> str | None:
        version = self._name and _checkpoint_version(self._name)
        return digest(code_digest(), version, self._choices) if version else None


def make_room(entry: Path, kept: int) -> None:
    """Remove what lies at `entry`, and all beside it but those that were used last."""
    others = (path for path in entry.parent.iterdir() if path.is_dir() and path != entry)
    for old in (entry, *sorted(others, key=lambda path: -path.stat().st_mtime)[kept - 1 :]):
        shutil.rmtree(old, ignore_errors=True)


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # A cache that cannot be written to can still be read.
        os.utime(entry)


@cache
def code_digest() -> str:
    """Of the code that loads models, as the version number stays the same from one commit to the next."""
    folders = (Path(__file__).parents[1] / name for name in ("runtime", "checkpoints", "model"))
    return digest([checksum(path) for folder in folders for path in sorted(folder.rglob("*.py"))])


def _checkpoint_version(name: str) -> object:
    """The content of a model's settings and weights, or the commit of a repo on the Hub."""
    if (path := Path(name)).is_file():
        return checksum(path)
    if not path.exists():
        config = find_file(name, "config.json")
        return config and (name, config.parent.name)
    if (path / "adapter_config.json").exists():
        return None
    return {file.name: checksum(file) for pattern in _MODEL_FILES for file in path.glob(pattern)}
