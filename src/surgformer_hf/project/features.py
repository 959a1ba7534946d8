"""A project's `features`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.labelled import LabelSource
from ..errors import MissingInputError, setting_name
from ..labels.settings import LabelSettings
from ..runtime.run_options import Hardware, RunOptions
from ..settings import declarations, like, setting
from ..storage.settings import CacheSettings
from ..training.memory.arguments import MemoryArguments
from .recordings import ModelOnRecordings

if TYPE_CHECKING:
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
    from ..runtime.stored_encoder import NamedEncoder

    settings.check_places(project)
    path = settings.labels or (project.labels if project.has_file else None)
    if path and not path.exists():
        raise MissingInputError("no such file or folder", path)
    labels = path and LabelSource(path, settings.preset, settings.read_options())
    cases = settings.cases_in(project, labels)
    choices = {name: value for name in _ENCODER_CHOICES if (value := getattr(settings, name)) is not None}
    model, options = settings.model_in(project), settings.part(RunOptions)
    encoder = NamedEncoder(model, options, settings.cache_dir, settings.every, **choices)
    return write_features(cases, encoder, settings.output or project.folder / "features", labels)
