"""The recordings, results and labels that one run of the app works on."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from ..cases.case import Case, Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.label_folder import LabelFolder
from ..cases.labelled import LabelSource
from ..errors import InputError, MissingInputError, setting_name
from ..labels.presets import Preset, preset_with_phases
from ..labels.saved.folder_settings import Settings
from ..prediction.guide.adviser import Adviser
from ..project import Project
from ..results.folder import Result, ResultFolder
from ..storage.files import digest
from ..storage.output_folder import OutputFolder
from .advisers import Advisers


@dataclass(frozen=True)
class Sources:
    """
    Attributes:
        project: The project, if the cases, labels and results are its own, so that the app may train on them.
    """

    cases: CaseSource
    labels: LabelSource
    results: Path | None = None
    references: LabelSource | None = None
    project: Project | None = None


class Workspace:
    """Recordings, results and labels come and go while the app runs, and `refresh` looks for them again.

    Args:
        folder: That of the labels, entered.
    """

    def __init__(self, sources: Sources, folder: OutputFolder) -> None:
        self.folder, self.project = folder, sources.project
        self.results = ResultFolder(sources.results, missing_ok=True) if sources.results else None
        preset = sources.labels.preset or self._remembered_preset()
        self.phases = preset.phases
        self._source = replace(sources.cases, labels=(labels := replace(sources.labels, preset=preset)))
        self._refreshing = threading.Lock()
        self._take(self._find_cases(self._source))
        self.labels = LabelFolder(labels, self.cases, folder)
        references = sources.references
        self.references = LabelFolder(replace(references, preset=preset), self.cases) if references else None
        self._advisers = Advisers(self.phases, self.labels, self.project)

    def refresh(self) -> None:
        with self._refreshing:
            if self.results is not None:
                self.results.refresh()
            self._take(self._find_cases(replace(self._source, may_be_empty=True)))
            self.labels.refresh(self.cases)
            if self.references:
                self.references.refresh(self.cases)

    @staticmethod
    def case_id(case: Case) -> str:
        """It stands for the case in addresses, so that no address holds a path."""
        return digest(case.name)

    def case(self, case_id: str) -> Case:
        if (case := self._by_id.get(case_id)) is None:
            raise MissingInputError("There is no such case among the app's recordings.")
        return case

    def draft_key(self, case: Case) -> str:
        """Tells this case of this labels' folder from all others in the browser's storage."""
        return digest(self.folder.path.resolve(), case.name)

    def result(self, case: Case) -> Result | None:
        """The prediction for this very recording, whatever either is called."""
        return self.results.of(case) if self.results else None

    def result_problem(self, case: Case) -> str | None:
        """For a case without a result, why the one under its name is not shown."""
        if self.results is None:
            return None
        if error := self.results.damaged.get(case.name):
            return f"Its result cannot be read. {error}"
        if other := self.results.named(case.name):
            return f"{other.path.name} is the result of another recording of this name, and is not shown."
        return None

    def adviser(self, case: Case) -> Adviser:
        return self._advisers.of(case, self.result(case), self.cases)

    def _find_cases(self, source: CaseSource) -> Cases:
        return find_cases(replace(source, recorded=self.results.joins() if self.results else {}))

    def _take(self, cases: Cases) -> None:
        self.cases, self._by_id = cases, {self.case_id(case): case for case in cases}

    def _remembered_preset(self) -> Preset:
        of_results = next((result.prediction.phases for result in self.results or ()), None)
        if not (phases := Settings.read(self.folder.path).phases or of_results):
            flags = f"{setting_name('phases')} or {setting_name('dataset')}"
            raise InputError(f"name the phases, with {flags}; the labels' folder then remembers them")
        return preset_with_phases(phases)
