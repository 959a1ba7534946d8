"""All of a model but its network, in plain values that can be stored and read without torch."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from ..errors import InputError
from ..model.frame_preparation import FramePreparation
from ..model.phase_memory import PhaseMemory
from ..storage.files import digest, read_versioned_json, write_json
from ..storage.ledger import checksum
from .predictor import Head, Network, Predictor, PredictorSettings
from .smoothing import ClipHead

FORMAT_VERSION = 1
MANIFEST_FILE = "surgformer-export.json"
HEAD_FILE = "head.safetensors"

_HEADS: dict[str, Callable[..., Head]] = {"clip": lambda arrays, learnt: ClipHead(learnt), "memory": PhaseMemory}


class StoredNetwork(NamedTuple):
    backend: str
    int8: bool
    checksums: dict[str, str | None]
    """By the name of each of its files."""

    @classmethod
    def of(cls, folder: Path, backend: str, int8: bool) -> "StoredNetwork":
        return cls(backend, int8, {path.name: checksum(path) for path in sorted(folder.glob("model.*"))})


@dataclass(frozen=True)
class Manifest:
    settings: PredictorSettings
    preparation: FramePreparation
    identify: Callable[[], str]
    identify_network: Callable[[], str]
    head_kind: str
    head_settings: Mapping[str, Any]
    head_arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def clip_shape(self) -> tuple[int, int, int, int]:
        return self.settings.num_frames, 3, self.preparation.height, self.preparation.width

    def predictor(self, network: Network, asked_dtype: str | None = None) -> Predictor:
        head = _HEADS[self.head_kind](self.head_arrays, **self.head_settings)
        return Predictor(
            self.settings, self.preparation, network, head, self.identify, self.identify_network, asked_dtype
        )


def is_export(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file()


def write_manifest(folder: Path, manifest: Manifest, network: StoredNetwork) -> None:
    (folder / HEAD_FILE).write_bytes(save({name: array.copy() for name, array in manifest.head_arrays.items()}))
    content = {
        "format_version": FORMAT_VERSION,
        "fingerprint": manifest.identify(),
        "network_fingerprint": manifest.identify_network(),
        "settings": asdict(manifest.settings),
        "preparation": asdict(manifest.preparation),
        "head": {
            "kind": manifest.head_kind,
            "settings": manifest.head_settings,
            "checksum": checksum(folder / HEAD_FILE),
        },
        "network": network._asdict(),
    }
    write_json(folder / MANIFEST_FILE, content | {"checksum": digest(json.loads(json.dumps(content)))})


def read_manifest(folder: Path) -> tuple[Manifest, StoredNetwork]:
    """Every file is checked: a half-copied or edited one would give other answers under the same fingerprint."""
    content = read_versioned_json(folder / MANIFEST_FILE, FORMAT_VERSION)
    if content.pop("checksum", None) != digest(content):
        raise InputError("was edited; change the checkpoint instead, and export it again", folder / MANIFEST_FILE)
    head, network = content["head"], StoredNetwork(**content["network"])
    expected = {folder / name: value for name, value in network.checksums.items()}
    for path, value in (expected | {folder / HEAD_FILE: head["checksum"]}).items():
        if checksum(path) != value:
            raise InputError("is missing or damaged; copy the whole folder again, or export the model again", path)

    manifest = Manifest(
        PredictorSettings(**content["settings"] | {"phase_names": tuple(content["settings"]["phase_names"])}),
        FramePreparation(**content["preparation"]),
        lambda: content["fingerprint"],
        lambda: content["network_fingerprint"],
        head["kind"],
        head["settings"],
        load_file(folder / HEAD_FILE),
    )
    return manifest, network
