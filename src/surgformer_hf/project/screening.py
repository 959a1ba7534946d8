"""What a project knows of where the scope is outside the body, for whatever shows its pictures."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.case import Case
from ..checkpoints.remote_code import has_custom_code
from ..outside import OutsideMarks
from ..prediction.outside import OutsideFinder
from ..prediction.screening import Screen
from ..records import Record
from ..runtime.loading import open_predictor
from ..runtime.run_options import RunOptions
from ..storage.identity import same_recording

if TYPE_CHECKING:
    from .project import Project


class Screens:
    """Gives each recording its `Screen`. One that nothing has looked through is left to the project's model, if any."""

    def __init__(self, project: "Project", cache_dir: Path | None) -> None:
        self._project, self._cache_dir = project, cache_dir

    def of(self, record: Record) -> Screen:
        found = record.result.prediction.outside if record.result else None
        return Screen(record.case, lambda: self._finder, found, record.outside_marks, record.doubted_seconds)

    def wherever_from(self, record: Record) -> Screen:
        """For a record that is not the project's. What people have marked there of the same recording still holds."""
        known = self._projects_record(record.case)
        if known and record.outside_marks == OutsideMarks() and (known.outside is not None or not record.result):
            return self.of(replace(known, case=record.case))
        return self.of(record)

    def _projects_record(self, case: Case) -> Record | None:
        identity = case.identity(wait=False)
        return next((record for record in self._records if same_recording(record.case.identity(False), identity)), None)

    @cached_property
    def _records(self) -> list[Record]:
        return [record for record in self._project.records() if not record.problem] if self._project.has_file else []

    @cached_property
    def _finder(self) -> OutsideFinder:
        if not (self._project.has_file and self._project.has_model):
            return OutsideFinder(cache_dir=self._cache_dir)
        if has_custom_code(model := str(self._project.trained_model())):  # No memory model has any.
            return OutsideFinder(cache_dir=self._cache_dir)
        return OutsideFinder(model, open_predictor(model, RunOptions()), self._cache_dir)
