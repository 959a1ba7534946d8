"""Where a checkpoint's weights came from and what was measured on them. It holds no path and no video's name."""

import hashlib
import warnings
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..labels.presets import PRESETS
from ..storage.files import read_versioned_json, write_json
from .model_files import card_license, find_file

if TYPE_CHECKING:
    from .sources import Source

FILE_NAME = "provenance.json"
FORMAT_VERSION = 1

_DESCRIPTIONS = {
    "surgformer": "a Surgformer checkpoint",
    "authors": "a checkpoint in the Surgformer authors' format",
    "timesformer": "a TimeSformer",
    "image": "an image ViT",
}


@dataclass(frozen=True)
class Provenance:
    starting_weights: str = "unrecorded weights"
    base_model: str | None = None
    """The starting weights' name on the Hub."""
    inherited_licenses: list[str] = field(default_factory=list)
    license: str | None = None
    """The owner's choice."""
    dataset: str | None = None
    """A preset's name, or "custom"."""
    training_videos: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    """For each split scored: `split`, `videos`, `is_standard_split`, `num_frames`, `scores` by protocol and,
    if earlier training had seen some of the videos, their number as `seen_videos`."""
    weights_sha256: str | None = None
    seen_recordings: list[str] = field(default_factory=list)
    """The identities of the files that these weights, or any that they started from, were trained or chosen on."""

    def with_data_license(self) -> "Provenance":
        """The data's licence binds these weights, and all that later start from them."""
        preset = PRESETS.get(self.dataset or "")
        own = {preset.license} if preset and preset.license else set()
        return replace(self, inherited_licenses=sorted({*self.inherited_licenses, *own}))

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def save(self, folder: Path, weights_folder: Path | None = None) -> None:
        """Tie it to the weights, which lie in `folder` unless another is named."""
        tied = replace(self, weights_sha256=_weights_sha256(weights_folder or folder))
        write_json(folder / FILE_NAME, tied.to_json())


def load_provenance(folder: Path) -> Provenance:
    """Results are dropped if the weights beside them are no longer the ones that they were measured on."""
    if not (folder / FILE_NAME).exists():
        return Provenance()
    provenance = _read(folder / FILE_NAME)
    return provenance if provenance.weights_sha256 == _weights_sha256(folder) else replace(provenance, results=[])


def provenance_from(model: str, description: str, license: str | None = None) -> Provenance:
    """That of weights which start from a model in a file, a folder or on the Hub, and have no training yet.

    Args:
        description: What the card calls those starting weights.
        license: Theirs, if it is not the one on their card.
    """
    path = find_file(model, FILE_NAME)
    earlier = _read(path).with_data_license() if path else Provenance()
    licenses = {license or card_license(model) or "other", *earlier.inherited_licenses} - {"other"}
    base_model = None if Path(model).exists() else model
    return Provenance(description, base_model, sorted(licenses), seen_recordings=earlier.seen_recordings)


def inherited_provenance(source: "Source") -> Provenance:
    return provenance_from(source.name, _DESCRIPTIONS[source.kind], source.license)


def seen_by(model: str) -> list[str]:
    """The `seen_recordings` of a model in a folder or on the Hub; none for a model that does not record them."""
    path = find_file(model, FILE_NAME)
    return _read(path).seen_recordings if path else []


def _read(path: Path) -> Provenance:
    content = read_versioned_json(path, FORMAT_VERSION)
    known = {field.name for field in fields(Provenance)}
    if unknown := sorted(content.keys() - known - {"format_version"}):
        warnings.warn(f"{path}: {', '.join(unknown)} is unknown to this release, and is left out", stacklevel=1)
    provenance, blank = Provenance(**{key: content[key] for key in known & content.keys()}), Provenance()
    for name in known:
        if (default := getattr(blank, name)) is not None and type(getattr(provenance, name)) is not type(default):
            raise InputError(f"its {name} must be a {type(default).__name__}", path)
    return provenance


def _weights_sha256(folder: Path) -> str:
    with (folder / "model.safetensors").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
