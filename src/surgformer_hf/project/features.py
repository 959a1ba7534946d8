"""A project's `features`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.labelled import LabelSource
from ..errors import MissingInputError, setting_name
from ..labels.settings import LabelSettings
from ..records import Records
from ..runtime.run_options import Hardware, RunOptions
from ..settings import declarations, like, setting
from ..storage.settings import CacheSettings
from ..training.memory.arguments import MemoryArguments
from .places import is_same_place
from .recordings import ModelOnRecordings

if TYPE_CHECKING:
    from ..runtime.stored_encoder import NamedEncoder
    from .project import Project

_ENCODER_CHOICES = ("crop_margin", "image_size", "architecture", "image_mean", "image_std")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(LabelSettings, CacheSettings, Hardware, ModelOnRecordings):
    """The encoder's settings are the model's own unless a call changes them, whatever a project's file says today."""

    every: int | None = setting(None, "Seconds between features; the model's by default.", "S", within=(1, math.inf))
    crop_margin: bool | None = like(MemoryArguments, "crop_margin", one_call=True)
    image_size: int | None = like(MemoryArguments, "image_size", one_call=True)
    architecture: str | None = like(MemoryArguments, "architecture", one_call=True)
    image_mean: list[float] | None = like(MemoryArguments, "image_mean", one_call=True, rare=True)
    image_std: list[float] | None = like(MemoryArguments, "image_std", one_call=True, rare=True)
    labels: Path | None = setting(None, "Labels to write beside them; a project's by default.", "PATH", one_call=True)

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        if not self.labels and self.places:
            yield declarations(LabelSettings), f"without {setting_name('labels')}"


def write(project: "Project", settings: FeatureSettings) -> int:
    from ..prediction.batch.feature_files import write_features

    settings.check_places(project)
    path = settings.labels or (project.labels if project.has_file else None)
    if path and not path.exists():
        raise MissingInputError("no such file or folder", path)
    labels = LabelSource(path, settings.preset, settings.read_options()) if path else None
    cases, output = settings.cases_in(project, labels), settings.output or project.folder / "features"
    encoder = _open_encoder(settings, settings.model_in(project), output)
    if labels is None:
        return write_features(list(cases), encoder, output, {})

    source = replace(settings.source_in(project, labels), labels=labels)
    records = Records(
        source if project.has_file and is_same_place(labels.path, project.labels) else replace(source, project=None)
    )
    records.verify(record.name for record in records)
    by_name = {name: record for record in records for name in (record.name, *record.twins)}
    return write_features(list(cases), encoder, output, by_name, list(records.stray_errors.values()))


def _open_encoder(settings: FeatureSettings, model: str, output: Path) -> "NamedEncoder":
    """A backbone's margin is cut as in training, unless the folder's earlier files were made without that."""
    from ..prediction.batch.feature_files import holds_features_of
    from ..runtime.stored_encoder import NamedEncoder

    choices = {name: value for name in _ENCODER_CHOICES if (value := getattr(settings, name)) is not None}
    open_with = partial(NamedEncoder, model, settings.part(RunOptions), settings.cache_dir, settings.every, **choices)
    encoder = open_with(usual_crop_margin=settings.preset.crop_margin if settings.dataset else True)
    if any(output.rglob("*.safetensors")) and not holds_features_of(output, encoder):
        uncropped = open_with(usual_crop_margin=False)
        return uncropped if holds_features_of(output, uncropped) else encoder
    return encoder
