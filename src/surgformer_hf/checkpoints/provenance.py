"""Where a checkpoint's weights came from and what was measured on them. It holds no path and no video's name."""

import hashlib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from .. import __version__, progress
from ..errors import InputError
from ..labels.presets import PRESETS
from ..storage.files import read_versioned_json, write_json
from .model_files import card_licenses, find_file, read_settings

if TYPE_CHECKING:
    from .sources import Source

FILE_NAME = "provenance.json"
FORMAT_VERSION = 1

FROZEN_BACKBONE = "a frozen image backbone"
_UNRECORDED = "unrecorded weights"
_DESCRIPTIONS = {
    "surgformer": "a Surgformer checkpoint",
    "authors": "a checkpoint in the Surgformer authors' format",
    "timesformer": "a TimeSformer",
    "image": "an image ViT",
}


@dataclass(frozen=True)
class Provenance:
    starting_weights: str = _UNRECORDED
    base_model: str | None = None
    """The starting weights' name on the Hub."""
    inherited_licenses: list[str] = field(default_factory=list)
    license: str | None = None
    """The owner's choice."""
    dataset: str | None = None
    """A preset's name, or "custom"."""
    training_videos: int | None = None
    feature_files: int = 0
    """How many of the training videos came from elsewhere, as files of features."""
    settings: dict[str, Any] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    """For each split scored: `split`, `videos`, `is_standard_split`, `num_frames`, `scores` by protocol and,
    if earlier training had seen some of the videos, their number as `seen_videos`. `card_entries` has the rest."""
    weights_sha256: str | None = None
    seen_recordings: list[str] = field(default_factory=list)
    """The identities of the files that these weights, or any that they started from, were trained or chosen on."""
    has_unrecorded_training: bool = False
    """Whether they may have been trained on further recordings, whose record was withheld or never kept."""
    model_id: str | None = None
    """The fingerprint that this model's results and scores carry."""
    labels_digest: str | None = None
    """Of all the labels that it was trained on."""
    label_digests: list[str] = field(default_factory=list)
    """Release 0.3's record of each training case's labels."""
    basis: dict[str, Any] | None = None
    """Hashes of the labels and settings that it was made from; see `records.basis`."""
    version: str | None = None
    """That of the package that saved it."""

    @property
    def lacks_training_record(self) -> bool:
        """Whether a recording may have trained these weights although it is not among the `seen_recordings`."""
        was_trained = bool(self.training_videos) or self.starting_weights in (_UNRECORDED, _DESCRIPTIONS["authors"])
        return self.has_unrecorded_training or (was_trained and not self.seen_recordings)

    def without_cases(self) -> "Provenance":
        """Withhold the hashes from which whoever has a recording, or its labels, could tell that it was used."""
        is_withheld = self.has_unrecorded_training or bool(self.seen_recordings)
        return replace(self, seen_recordings=[], label_digests=[], basis=None, has_unrecorded_training=is_withheld)

    def with_data_license(self) -> "Provenance":
        """The data's licence binds these weights, and all that later start from them."""
        preset = PRESETS.get(self.dataset or "")
        of_data = {preset.license} if preset and preset.license else set()
        return replace(self, inherited_licenses=sorted({*self.inherited_licenses, *of_data}))

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def save(self, folder: Path, weights_folder: Path | None = None) -> "Provenance":
        """Tie it to the weights, which lie in `folder` unless another is named, and return it as it was written."""
        tied = replace(
            self, weights_sha256=_weights_sha256(weights_folder or folder), version=self.version or __version__
        )
        write_json(folder / FILE_NAME, tied.to_json())
        return tied


def load_provenance(folder: Path) -> Provenance:
    """Results are dropped if the weights beside them are no longer the ones that they were measured on."""
    if not (folder / FILE_NAME).exists():
        return Provenance()
    provenance = _read(folder / FILE_NAME)
    if provenance.weights_sha256 == _weights_sha256(folder):
        return provenance
    return replace(provenance, results=[], model_id=None)


def provenance_from(model: str, description: str, license: str | None = None) -> Provenance:
    """The provenance of weights that start from a model in a file, a folder or on the Hub, before any training.

    Args:
        description: What the card calls those starting weights.
        license: Theirs, if they have no card that names one.
    """
    path = find_file(model, FILE_NAME)
    earlier = _read(path).with_data_license() if path else Provenance()
    named = set(card_licenses(model) or filter(None, [license]))
    if path:
        named.discard("other")  # On our own cards, it says no more than the provenance does.
    licenses = {*named, *earlier.inherited_licenses}
    base_model = None if Path(model).exists() else model
    inherited = Provenance(description, base_model, sorted(licenses))
    if earlier.starting_weights == FROZEN_BACKBONE:
        return inherited  # Only the head of a memory model has seen its videos, and no training starts from a head.
    may_know_phases = path is not None or description == _DESCRIPTIONS["authors"] or _is_our_architecture(model)
    return replace(
        inherited,
        seen_recordings=earlier.seen_recordings,
        has_unrecorded_training=may_know_phases and earlier.lacks_training_record,
    )


def inherited_provenance(source: "Source") -> Provenance:
    return provenance_from(source.name, _DESCRIPTIONS[source.kind], source.license)


def provenance_of(model: str) -> Provenance:
    """What a model in a folder or on the Hub records of itself. A Hub that does not answer is an error."""
    path = find_file(model, FILE_NAME)
    return _read(path) if path else Provenance()


def seen_by(model: str) -> list[str]:
    """The `seen_recordings` of a model in a folder or on the Hub; none for a model that does not record them."""
    return provenance_of(model).seen_recordings


def _is_our_architecture(model: str) -> bool:
    return str((read_settings(model, "config.json") or {}).get("model_type")).startswith("surgformer")


def _read(path: Path) -> Provenance:
    content = read_versioned_json(path, FORMAT_VERSION)
    known = {field.name for field in fields(Provenance)}
    if unknown := sorted(content.keys() - known - {"format_version"}):
        progress.note(f"{path}: {', '.join(unknown)} is unknown to this release, and is left out")
    try:
        return msgspec.convert(content, Provenance)
    except msgspec.ValidationError as error:
        raise InputError(f"is damaged: {error}", path) from error


def _weights_sha256(folder: Path) -> str:
    with (folder / "model.safetensors").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
