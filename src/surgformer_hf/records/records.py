"""The records of all cases. `status`, the app, the summary, clips, training and scoring ask here, and nowhere else."""

import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from ..cases.case import Case, Cases
from ..cases.finding import CaseSource, report_passed_over
from ..errors import InputError, MissingInputError, listed
from ..labels.saved.folder_settings import Settings
from ..labels.saved.store import SavedLabels
from ..storage.output_folder import OutputFolder
from .claims import Claim
from .label_files import LabelFiles
from .problem import Doubt, Problem
from .record import Record
from .survey import Inputs, Survey
from .vouching import VouchedLabels

if TYPE_CHECKING:
    from ..results.folder import ResultFolder


class Records:
    """A record for each operation, as things were at the last `refresh`. Any thread may use it.

    It hashes and decodes no recording. In a project it notes which recording each set of labels was found with; outside
    one it writes nothing.

    Args:
        measure: Whether to scan, once, a labelled recording whose length nothing knows. Otherwise its `seconds` are
            None, and it is not checked, until something else has measured it.
        output: The labels' folder, entered, for whoever saves labels.
        only: The names of the cases whose labels are wanted. The others may seem to have none.

    >>> import tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as videos:
    ...     _ = pathlib.Path(videos, "op1.mp4").write_bytes(b"a recording")
    ...     [(record.name, record.state) for record in Records(CaseSource([pathlib.Path(videos)]))]
    [('op1', 'new')]
    """

    def __init__(
        self,
        source: CaseSource,
        results: "ResultFolder | None" = None,
        *,
        measure: bool = True,
        output: OutputFolder | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        label_files = LabelFiles(source.labels, may_scan=measure) if source.labels else None
        self.source, self.results = source, results
        self._inputs = Inputs(source, results, label_files, output, measure, only)
        self._lock = threading.RLock()
        self._look()

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self._records.values()))

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, name: object) -> bool:
        return name in self._records

    def __getitem__(self, name: str) -> Record:
        return self._records[name]

    @property
    def cases(self) -> Cases:
        """One for each operation. They also answer to their twins' names, and to those that their labels give them."""
        return self._survey.cases

    @property
    def phases(self) -> tuple[str, ...]:
        return self._survey.phases.names

    @property
    def columns(self) -> tuple[str, ...]:
        """The team's headings in `cases.csv`."""
        return self._survey.table.columns

    def column(self, heading: str) -> dict[str, str]:
        """By case, its value in a column of `cases.csv`, if it has one."""
        return self._survey.table.column(heading)

    @property
    def table_problem(self) -> Problem | None:
        """Why `cases.csv` cannot be read at all, so that no case has its columns."""
        return self._survey.table_problem

    @property
    def problems(self) -> list[Problem]:
        """What is wrong and belongs to no single case."""
        with self._lock:
            return list(self._survey.general_problems())

    @property
    def strays(self) -> list[str]:
        """The names of the labels that fit no case."""
        with self._lock:
            return self._survey.strays

    @property
    def stray_errors(self) -> dict[str, InputError]:
        """Why files that may be for any case cannot be read, by their names."""
        return self._survey.stray_errors

    def named(self, spelling: str) -> Record:
        """The record of the case that a user means."""
        if spelling in self:
            return self[spelling]
        if (case := self.cases.match_today(spelling.replace("\\", "/"))) is None:
            raise MissingInputError(f"there is no case {spelling}; the cases are {listed(list(self._records))}")
        return self[case.name]

    def has_labels(self, name: str) -> bool:
        """Tell whether any labels were found for the case, be they of use or not."""
        return bool(self[name].vouched) or (bool(self[name].problem) and self._survey.is_labelled(self.cases[name]))

    def refresh(self, results: "ResultFolder | None" = None) -> None:
        """Look again at the recordings, the labels and the results, which are those given from now on."""
        with self._lock:
            if results is not None:
                self.results, self._inputs = results, self._inputs._replace(results=results)
            elif self.results is not None:
                self.results.refresh()
            self._look()

    def report_notes(self) -> None:
        """Tell the user which files were passed over, and how the labels were read."""
        report_passed_over(self._survey.search.recordings)
        if reading := self._survey.placed.reading:
            reading.notes.report()

    def verify(self, names: Iterable[str]) -> None:
        """Hash those recordings wherever that could show an edit which their samples miss, since they were labelled."""
        with self._lock:
            claims = filter(None, map(self._survey.claims.get, names))
            doubtful = [c for c in claims if c.made_for and c.made_for.is_whole and not c.identity.is_whole]
            for claim in doubtful:
                claim.case.identity()
            if doubtful:
                self._look()

    def with_todays_labels(self, name: str) -> Record:
        """The case's record, after a `refresh` if any label file has changed."""
        with self._lock:
            if self._inputs.label_files and self._inputs.label_files.have_changed():
                self._look()
            return self.named(name)

    @contextmanager
    def editing(self, name: str) -> Iterator[SavedLabels]:
        """The case's labels as they are on disk now, which no other thread reads or changes within the block."""
        files = self._inputs.label_files
        assert files is not None
        with self._lock:
            if files.have_changed():
                self._look()
            survey, case = self._survey, self._labelled_twin(name)
            saved, claim = survey.saved_labels(case), survey.claims.get(name)
            if claim and claim.length and not claim.is_for_another and saved.load().is_for_another:
                saved.confirm(claim.length.seconds, claim.known_phases)  # Its copy has been finished since.
            saved.known_phases = claim.known_phases if claim and not claim.labels.unknown_phase else ()
            path, was_edited = survey.table_path(case), bool(claim and claim.file)
            try:
                yield saved
            finally:
                if was_edited or self._records[name].problem:
                    self._look()
                else:
                    files.note_saved(path)
                    survey.reread_table(case)
                    self._records[name] = survey.record(self.cases[name])
                    self._keep_ties()

    def confirm(self, names: Iterable[str] | None = None, doubt: Doubt | None = None) -> list[str]:
        """Take a person's word for what each of these cases `waits_for`, and return the names of those that did.

        Args:
            names: None for all that wait for `doubt`, which is then "recording" by default. A recording that is not as
                long as the one that was labelled is confirmed only by name.
            doubt: Leave out the cases that wait for something else.
        """
        with self._lock, ExitStack() as stack:
            doubt = doubt or ("recording" if names is None else None)
            records = list(self) if names is None else [self.named(name) for name in names]
            confirmed, output = [], self._inputs.output
            for record in dict.fromkeys(records):
                if not record.waits_for or doubt not in (None, record.waits_for.doubt):
                    continue
                claim = self._measured(self._survey.claims[record.name])
                if names is None and doubt == "recording" and not claim.has_same_length:
                    continue
                if claim.file is None:
                    output = output or stack.enter_context(self._labels_folder())
                self._confirm(claim, record.waits_for.doubt, output)
                confirmed.append(record.name)
            self._survey.ties.save()
            self._look()
            return confirmed

    def reattach(self, labels_name: str, case_name: str) -> None:
        """Take a person's word that the labels which go by that name are this case's."""
        with self._lock, ExitStack() as stack:
            record = self.named(case_name)
            claim = self._survey.claim_for(labels_name, record.case)
            present = self._survey.claims.get(record.name)
            if present and present.id != claim.id and not present.is_for_another:
                raise InputError(f"has labels for {record.name} already; move it away first", present.path)
            output = self._inputs.output
            if claim.file is None:
                output = output or stack.enter_context(self._labels_folder())
            self._confirm(self._measured(claim), "recording", output)
            self._survey.ties.save()
            self._look()

    def remember(self, cases: Iterable[Case]) -> None:
        """Note the phases in the labels' folder, and which of these cases are joined, for commands not told them."""
        assert self.source.labels is not None
        with self._lock:
            before = Settings.read(self.source.labels.path)
            joined = {
                case.name: {"files": list(case.file_names), "content": case.identity(wait=False)}
                for case in cases
                if len(case.files) > 1 and not case.problem
            }
            if (settings := Settings(list(self.phases), before.joined | joined)) != before:
                settings.write(self.source.labels.path)

    def _look(self) -> None:
        survey = Survey(self._inputs)
        self._survey, self._records = survey, {case.name: survey.record(case) for case in survey.cases}
        self._keep_ties()

    def _keep_ties(self) -> None:
        with suppress(InputError):  # A project on a drive that cannot be written to can still be read.
            self._survey.ties.save()

    def _labelled_twin(self, name: str) -> Case:
        if name not in self:
            raise MissingInputError(f"there is no case {name} any more")
        return claim.case if (claim := self._survey.claims.get(name)) else self.cases[name]

    def _labels_folder(self) -> OutputFolder:
        assert self.source.labels is not None
        return OutputFolder(self.source.labels.path)

    @staticmethod
    def _measured(claim: Claim) -> Claim:
        return claim if claim.length else replace(claim, length=claim.case.length())

    def _confirm(self, claim: Claim, doubt: Doubt | None, output: OutputFolder | None) -> None:
        assert claim.length is not None
        tie = claim.todays_tie()
        if claim.file is None:
            assert output is not None
            phases = None if doubt == "phases" else claim.known_phases
            self._survey.saved_as(claim.name, claim.case, output).confirm(claim.length.seconds, phases)
        elif self.source.project is None:
            raise InputError("only a project can note that these labels were confirmed", claim.path)
        if doubt == "phases":
            tie = msgspec.structs.replace(tie, phases=tuple(dict.fromkeys([*tie.phases, *self.phases])))
        elif doubt == "gaps" and isinstance(claim.outcome, VouchedLabels):
            tie = msgspec.structs.replace(tie, confirmed_gaps=(*tie.confirmed_gaps, *claim.outcome.gaps))
        self._survey.ties.put(tie)
