"""What `surgformer review` is told, and the recordings, labels and results that follow from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..cases.finding import CaseSource, joined_cases
from ..cases.labelled import LabelSource
from ..cases.settings import Recordings
from ..errors import InputError, MissingInputError, setting_name
from ..labels.settings import LabelReading, LabelSettings
from ..project import Project
from ..project.places import is_same_place, is_within
from ..settings import declarations, like, setting

# A browser keeps unsaved edits for each port, so they are found again only if the port stays the same.
DEFAULT_PORT = 8650


@dataclass(frozen=True, kw_only=True)
class ReviewSettings(LabelSettings, Recordings):
    join_parts: bool = like(
        Recordings, "join_parts", help="Join NAME_part1, NAME_part2..., or a subfolder's numbered files.", one_call=True
    )
    labels: Path | None = setting(None, "Where labels are saved; a project's by default.", "DIR", one_call=True)
    results: Path | None = setting(None, "Predictions to correct; they are never changed.", "DIR", one_call=True)
    references: Path | None = setting(None, "Other annotations, to compare with.", "PATH", one_call=True)
    reference_fps: float | None = like(LabelReading, "label_fps", one_call=True)
    reference_first_id: int | None = like(LabelReading, "label_first_id", one_call=True)
    reference_column: str | None = like(LabelReading, "label_column", one_call=True)
    reference_tier: str | None = like(LabelReading, "label_tier", one_call=True)
    reference_unit: str | None = like(LabelReading, "label_unit", one_call=True)
    reference_origin: str | None = like(LabelReading, "label_origin", one_call=True)
    port: int | None = setting(
        None, f"By default {DEFAULT_PORT}, or any free one.", "P", within=(0, 65535), one_call=True
    )
    browser: bool = setting(True, "Only print the address, and open no browser.", one_call=True)

    @property
    def recordings(self) -> list[Path]:
        return [*self.videos, *(Path(file) for _, *files in self.case or () for file in files)]

    @property
    def places(self) -> Sequence[Path] | None:
        return [*self.recordings, self.labels] if self.recordings and self.labels else None

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        if not self.references:
            of_references = [name for name in declarations(ReviewSettings) if name.startswith("reference_")]
            yield of_references, f"without {setting_name('references')}"


@dataclass(frozen=True)
class Sources:
    """What the app works on.

    Attributes:
        cases: With the labels' folder.
        within: Files and folders to which the cases that are shown are limited, if any.
        project: The project, if the cases, labels and results are its own, so that the app may train on them.
    """

    cases: CaseSource
    results: Path | None = None
    references: LabelSource | None = None
    within: Sequence[Path] = ()
    project: Project | None = None

    @property
    def labels(self) -> LabelSource:
        assert self.cases.labels is not None
        return self.cases.labels


def settle_review(project: Project, given: Mapping[str, Any]) -> tuple[ReviewSettings, Sources]:
    """The settings of a call, and its sources. The project supplies whatever the call leaves open."""
    project, settings = project.settle(ReviewSettings, given)
    named = {"videos": settings.recordings, "labels": settings.labels}
    if lacking := [name for name, value in named.items() if not value]:
        project.require_file(*lacking)
    labels = LabelSource(settings.labels or project.labels, settings.named_preset, settings.read_options())
    _check_paths(settings, labels.path)
    references = None
    if settings.references:
        references = LabelSource(settings.references, None, settings.read_options("reference"))

    joined, join = joined_cases(settings.case or ()), settings.join_parts
    if not (project.has_file and all(is_within(path, project.videos) for path in settings.recordings)):
        cases = CaseSource(settings.videos, labels, joined, join, join, frame_fps=settings.frame_fps)
        return settings, Sources(cases, settings.results, references)

    # Recordings that lie among a project's keep the names and the joins that they have there.
    cases = replace(project.source, joined={**project.source.joined, **joined}, join_folders=join)
    cases = replace(cases, frame_fps=settings.frame_fps)
    as_in_the_file = project.settle(ReviewSettings, {})[1].part(LabelSettings)
    if not is_same_place(labels.path, project.labels) or settings.part(LabelSettings) != as_in_the_file:
        cases = replace(cases, labels=labels, project=None)  # What the project has noted is about its own labels.
    results = settings.results or project.predicted_dir
    within = [path for path in settings.recordings if not is_same_place(path, project.videos)]
    is_projects = cases == project.source and is_same_place(results, project.predicted_dir) and not within
    return settings, Sources(cases, results, references, within, project if is_projects else None)


def _check_paths(settings: ReviewSettings, labels: Path) -> None:
    for name, path in (("results", settings.results), ("references", settings.references)):
        if path and path.resolve().is_relative_to(labels.resolve()):
            cause = f"{setting_name(name)} must lie outside {setting_name('labels')}"
            raise InputError(f"{cause}, or `train` would take its files for labels", path)
    for path in (*settings.recordings, settings.results, settings.references):
        if path and not path.exists():
            raise MissingInputError("no such file or folder", path)
    if labels.is_file():
        raise InputError("is a file, and labels are saved in a folder", labels)
