"""The recordings that `predict` and `features` are to run a model on, and where they write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases, joined_cases
from ..cases.labelled import LabelSource
from ..cases.settings import Recordings
from ..errors import InputError
from ..records import Records
from ..settings import Settings, setting
from .places import is_same_place, is_within

if TYPE_CHECKING:
    from .project import Project


@dataclass(frozen=True, kw_only=True)
class ModelChoice(Settings):
    model: str | None = setting(
        None, "A checkpoint, an export or OWNER/NAME; a project's by default.", "M", one_call=True
    )

    def model_in(self, project: "Project") -> str:
        is_projects = self.model is None or (project.has_file and is_same_place(self.model, project.model_dir))
        return str(project.trained_model() if is_projects else self.model)


@dataclass(frozen=True, kw_only=True)
class ModelOnRecordings(ModelChoice, Recordings):
    output: Path | None = setting(None, "The folder to write into; a project's by default.", "DIR", one_call=True)

    @property
    def places(self) -> Sequence[Path] | None:
        recordings = [*self.videos, *(Path(file) for _, *files in self.case or () for file in files)]
        return [*recordings, Path(self.model), self.output] if recordings and self.model and self.output else None

    def check_places(self, project: "Project") -> None:
        named = {"videos": self.videos or self.case, "model": self.model, "output": self.output}
        if lacking := [name for name, value in named.items() if not value]:
            project.require_file(*lacking)

    def takes_all_of(self, project: "Project") -> bool:
        """Whether the recordings are the project's, all of them."""
        if not self.videos:
            return not self.case
        return project.has_file and all(is_same_place(path, project.videos) for path in self.videos)

    def source_in(self, project: "Project", labels: LabelSource | None = None) -> CaseSource:
        """Recordings that lie among a project's keep the names and the joins that they have there."""
        joined = joined_cases(self.case or ())
        if not (project.has_file and all(is_within(path, project.videos) and path.exists() for path in self.videos)):
            return CaseSource(self.videos, labels, joined, self.join_parts, frame_fps=self.frame_fps)
        return replace(project.source, joined={**project.source.joined, **joined}, frame_fps=self.frame_fps)

    def cases_in(self, project: "Project", labels: LabelSource | None = None, records: Records | None = None) -> Cases:
        """The cases that were asked for. Of all the project's `records`, twins count once."""
        source, joined = self.source_in(project, labels), joined_cases(self.case or ())
        if source.project is None:
            return find_cases(source)
        if records is not None and source == records.source and self.takes_all_of(project):
            records.report_notes()
            found = records.cases
        else:
            found = find_cases(source)
        cases = Cases(
            case
            for case in found
            if self.takes_all_of(project)
            or case.name in joined
            or any(is_within(file, path) for file in case.files for path in self.videos)
        )
        if not cases:
            raise InputError("holds no recordings", (self.videos or [project.videos])[0])
        return cases
