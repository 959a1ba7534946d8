"""The manifests of the checkpoints that this machine has loaded, so that a head can run without torch.

A fingerprint is taken from the weights as transformers loads them, so the first meeting does need it.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path

from ..checkpoints.model_files import find_file
from ..errors import InputError
from ..storage.cache import Cache
from ..storage.files import digest
from ..storage.ledger import checksum
from .manifest import Manifest, StoredNetwork, read_manifest, write_manifest

_MODEL_FILES = ("*config.json", "*.index.json", "*.safetensors", "*model*.bin", "*.py")


class ManifestCache:
    """One checkpoint's place in the cache. `choices` are whatever else its manifest depends on.

    Attributes:
        key: None for a model that its own files do not make, such as an adapter. Nothing is kept of that.
    """

    def __init__(self, name: str | None, *choices: object) -> None:
        self._name, self._choices = name, choices
        self._cache = Cache("manifests")
        self.key = self._read_key()

    def recall(self) -> Manifest | None:
        with suppress(InputError, OSError):  # Another process may be making room.
            if self.key and (folder := self._cache.find(self.key)):
                return read_manifest(folder)[0]
        return None

    def remember(self, manifest: Manifest) -> Manifest:
        if self.key and self.is_current():
            with suppress(InputError):  # A cache that cannot be written to costs only time.
                network = StoredNetwork("torch", False, {})
                self._cache.add(self.key, lambda draft: write_manifest(draft, manifest, network))
        return manifest

    def is_current(self) -> bool:
        """False if training has replaced the files since this was made."""
        return self.key == self._read_key()

    def _read_key(self) -> str | None:
        version = self._name and _checkpoint_version(self._name)
        return digest(code_digest(), version, self._choices) if version else None


@cache
def code_digest() -> str:
    """Digest the code that loads models, as the version number stays the same from one commit to the next."""
    folders = (Path(__file__).parents[1] / name for name in ("runtime", "checkpoints", "model"))
    return digest([checksum(path) for folder in folders for path in sorted(folder.rglob("*.py"))])


def _checkpoint_version(name: str) -> object:
    """The content of a model's settings, weights and code, or the commit of a repo on the Hub."""
    if (path := Path(name)).is_file():
        return checksum(path)
    if not path.exists():
        config = find_file(name, "config.json")
        return config and (name, config.parent.name)
    if (path / "adapter_config.json").exists():
        return None
    return {file.name: checksum(file) for pattern in _MODEL_FILES for file in path.glob(pattern)}
