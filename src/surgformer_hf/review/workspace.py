"""The recordings, results and labels that one run of the app works on."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from ..cases.case import Case
from ..cases.finding import CaseSource, find_cases
from ..cases.labelled import LabelSource
from ..errors import InputError, MissingInputError
from ..labels.annotations import Annotation
from ..labels.names import video_key
from ..labels.presets import Preset, preset_with_phases
from ..labels.saved.folder_settings import Settings
from ..labels.saved.foreign import LabelFiles, Listing
from ..labels.saved.spans import Span
from ..labels.saved.store import CaseLabels
from ..results.folder import Result, ResultFolder
from ..storage.files import digest
from ..storage.identity import sample_of, sampled_identity
from ..storage.output_folder import OutputFolder
from .stills import Pictures


@dataclass(frozen=True)
class Sources:
    cases: CaseSource
    labels: LabelSource
    results: Path | None = None
    references: LabelSource | None = None


class Workspace:
    """Recordings, results and labels come and go while the app runs, and `refresh` looks for them again."""

    def __init__(self, sources: Sources, folder: OutputFolder) -> None:
        self.sources, self.folder = sources, folder
        self.lock = threading.RLock()
        """Held while labels are read or written."""
        self._settings = Settings.read(folder.path)
        self._result_folder = sources.results and ResultFolder(sources.results)
        self.pictures = lru_cache(maxsize=4)(Pictures)

        self.results = self._result_folder.read() if self._result_folder else []
        preset = sources.labels.preset or _preset_from(self._settings, self.results)
        self.phases = preset.phases
        self._labels = replace(sources.labels, preset=preset)
        self._label_files = LabelFiles(folder.path, preset, sources.labels.options)
        references = sources.references
        self._references = references and LabelFiles(references.path, preset, references.options)
        self.refresh()

    def refresh(self) -> None:
        self.results = self._result_folder.read() if self._result_folder else []
        recorded = {result.name: result.record["source"] for result in self.results if "source" in result.record}
        self.cases = find_cases(replace(self.sources.cases, labels=self._labels, recorded=recorded))
        self._by_id = {self.case_id(case): case for case in self.cases}
        self._by_key = {video_key(case.name): case for case in self.cases}
        self._results_by_sample = defaultdict(list)
        for result in self.results:
            if "source" in result.record:
                self._results_by_sample[sample_of(result.record["source"]["content"])].append(result)
        self._results_by_name = {result.name: result for result in self.results}

    @staticmethod
    def case_id(case: Case) -> str:
        """It stands for the case in addresses, so that no address holds a path."""
        return digest(case.name)

    def case(self, case_id: str) -> Case:
        if case_id not in self._by_id:
            raise MissingInputError("There is no such case among the app's recordings.")
        return self._by_id[case_id]

    def draft_key(self, case: Case) -> str:
        """Tells this case of this labels' folder from all others in the browser's storage."""
        return digest(self.folder.path.resolve(), case.name)

    def result(self, case: Case) -> Result | None:
        """The prediction for this very recording. Recorders use their file names again, so the content decides."""
        candidates = self._results_by_sample.get(sampled_identity(case.files), []) if self.results else []
        if own := [each for each in candidates if case.is_recording(each.record["source"]["content"], wait=False)]:
            return max(own, key=lambda result: (result.name == case.name, result.path.stat().st_mtime_ns))
        named = self._results_by_name.get(case.name)
        return named if named and "source" not in named.record else None

    def result_problem(self, case: Case) -> str | None:
        if (named := self._results_by_name.get(case.name)) and not self.result(case):
            return f"{named.path.name} is the result of another recording of this name, and is not shown."
        return None

    def list_labels(self) -> Listing:
        return self._label_files.list(self._by_key, {self.folder.path / name for name in self.folder.names()})

    def labels(self, case: Case, listing: Listing | None = None) -> CaseLabels:
        key, files = video_key(case.name), listing or self.list_labels()

        def find_foreign(ours: Path | None) -> Annotation | None:
            named = {path: name for path, name in files.named.get(key, {}).items() if path != ours}
            return self._label_files.find(key, Listing({key: named}, files.others), self._by_key, self._seconds_of)

        return CaseLabels(self.folder, case.name, self.phases, find_foreign, sampled_identity(case.files))

    def save(self, case: Case, spans: list[Span], checked: bool, revision: str, editor: str) -> str:
        with self.lock:
            self._remember(case)
            return self.labels(case).save(spans, checked, revision, editor)

    def take_over(self, case: Case, revision: str) -> Path | None:
        seconds = case.seconds()
        with self.lock:
            self._remember(case)
            return self.labels(case).take_over(revision, seconds)

    def reference(self, case: Case) -> Annotation | None:
        if not self._references:
            return None
        listing = self._references.list(self._by_key)
        return self._references.find(video_key(case.name), listing, self._by_key, self._seconds_of)

    def _seconds_of(self, key: str) -> float | None:
        try:
            return self._by_key[key].seconds()
        except (KeyError, ValueError, OSError):
            return None

    def _remember(self, case: Case) -> None:
        joined = dict(self._settings.joined)
        if len(case.files) > 1:
            joined[case.name] = {"files": [f.name for f in case.files], "content": sampled_identity(case.files)}
        if (settings := Settings(list(self.phases), joined)) != self._settings:
            settings.write(self.folder.path)
            self._settings = settings


def _preset_from(settings: Settings, results: Sequence[Result]) -> Preset:
    if not (phases := settings.phases or (results and results[0].record["phases"])):
        raise InputError("name the phases, with --phases or --dataset; the labels' folder then remembers them")
    return preset_with_phases(phases)
