"""The recordings, results and labels that one run of the app works on."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from ..cases.case import Case
from ..cases.listing import list_recordings
from ..errors import InputError, MissingInputError, setting_name
from ..labels.presets import Preset, preset_with_phases
from ..labels.saved.folder_settings import Settings
from ..labels.saved.store import SavedLabels
from ..project.places import is_within
from ..records import Record, Records
from ..records.problem import Doubt
from ..results.folder import ResultFolder
from ..storage.files import digest
from ..storage.output_folder import HIDDEN_FOLDER, OutputFolder
from .reading_ahead import Reader
from .settings import Sources


class Workspace:
    """Recordings, results and labels come and go while the app runs, and `refresh` looks for them again.

    Attributes:
        folder: That of the labels. Nothing is put into it before the first edit.
        project: The project, if the app may train on its cases.
    """

    def __init__(self, sources: Sources) -> None:
        self.folder, self.project, self._sources = OutputFolder(sources.labels.path), sources.project, sources
        results = ResultFolder(sources.results, missing_ok=True) if sources.results else None
        labels = replace(sources.labels, preset=sources.labels.preset or self._remembered_preset(results))
        list_recordings(sources.cases.videos, sources.cases.may_be_empty)  # Only now is it an error to find none.
        source = replace(sources.cases, labels=labels, may_be_empty=True)
        self.records = Records(source, results, measure=False, output=self.folder)
        self.phases = self.records.phases
        self.records.report_notes()
        if sources.references and not sources.references.files():
            raise MissingInputError("holds no label files", sources.references.path)
        self._on_close, self._entering, self._is_entered = ExitStack(), threading.Lock(), False
        if (self.folder.path / HIDDEN_FOLDER).exists():
            self._enter_folder()  # So a second app on the same labels is refused at its start.
        self.reader = Reader()
        self._on_close.callback(self.reader.close)
        self.read_ahead([record for record in self.cases if record.state != "checked"])
        self._take_stock()

    def close(self) -> None:
        self._on_close.close()

    @property
    def cases(self) -> list[Record]:
        """The records of the cases that are shown."""
        if not (places := self._sources.within):
            return list(self.records)
        return [each for each in self.records if any(is_within(file, path) for file in each.files for path in places)]

    def refresh(self) -> None:
        """Look again at all files, and have the recordings that nothing has read yet read in the background."""
        self.records.refresh()
        self._take_stock()

    def is_pending(self, record: Record) -> bool:
        """Whether its recording was still to be read at the last `refresh`, so that its record will change."""
        return record.name in self._pending

    def wait_for_lengths(self, seconds: float) -> None:
        self.reader.wait_for_lengths(seconds)

    def read_ahead(self, records: Iterable[Record]) -> None:
        """Get the first few of these cases ready to be opened."""
        self.reader.get_ready(record.case for record in records if not record.problem)

    @staticmethod
    def case_id(case: Case | Record) -> str:
        """It stands for the case in addresses, so that no address holds a path."""
        return digest(case.name)

    def record(self, case_id: str) -> Record:
        if (name := self._names.get(case_id)) is None or name not in self.records:
            raise MissingInputError("There is no such case among the app's recordings.")
        return self.records[name]

    def draft_key(self, case: Case | Record) -> str:
        """Tells this case of this labels' folder from all others in the browser's storage."""
        return digest(self.folder.path.resolve(), case.name)

    def reference(self, record: Record) -> Record | None:
        """The case's record by the other annotations, if the app was given any."""
        if not (source := self._sources.references):
            return None
        assert self.records.source.labels is not None
        labels = replace(source, preset=self.records.source.labels.preset)
        references = Records(replace(self.records.source, labels=labels, project=None), only={record.name})
        return references.named(record.name)

    @contextmanager
    def saving(self, record: Record) -> Iterator[SavedLabels]:
        """The case's labels as they are on disk now, for writing."""
        self._enter_folder()
        with self.records.editing(record.name) as saved:
            yield saved
            self.records.remember([record.case])

    def confirm(self, names: Iterable[str] | None = None, doubt: Doubt | None = None) -> list[str]:
        """As `Records.confirm`."""
        self._enter_folder()
        return self.records.confirm(names, doubt)

    def attach(self, labels_name: str, record: Record) -> None:
        """Take a person's word that labels which fit no case are this one's."""
        self._enter_folder()
        self.records.reattach(labels_name, record.name)

    def _enter_folder(self) -> None:
        with self._entering:
            if not self._is_entered:
                self._on_close.enter_context(self.folder)
                self._is_entered = True

    def _take_stock(self) -> None:
        records, pending = self.cases, set()
        for record in records:
            with suppress(InputError, OSError):  # It has just gone, as the next look will show.
                if record.seconds is None and not record.problem and self.reader.measure(record.case):
                    pending.add(record.name)
                if record.result or record.vouched:
                    self.reader.hash(record.case)
        self._names, self._pending = {self.case_id(record): record.name for record in records}, pending

    def _remembered_preset(self, results: ResultFolder | None) -> Preset:
        of_results = next((result.prediction.phases for result in results or ()), None)
        if not (phases := Settings.read(self.folder.path).phases or of_results):
            flags = f"{setting_name('phases')} or {setting_name('dataset')}"
            raise InputError(f"name the phases, with {flags}; the labels' folder remembers them from the first edit")
        return preset_with_phases(phases)
