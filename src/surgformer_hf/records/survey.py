"""One look at the recordings, labels and results, from which each case's record is put together."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .. import progress
from ..cases.case import Case, Cases, Length, label_key
from ..cases.finding import CaseSource, search_cases
from ..cases.labelled import LabelSource
from ..cases.listing import UNREACHABLE
from ..cases.table import FILE_NAME as TABLE_NAME
from ..cases.table import CaseTable, read_rows
from ..errors import InputError, MissingInputError, counted, listed
from ..labels.annotations import Annotation
from ..labels.formats import SUFFIXES as LABEL_SUFFIXES
from ..labels.names import name_key
from ..labels.options import ReadOptions
from ..labels.presets import FOUND, Preset
from ..labels.saved.folder_settings import Settings
from ..labels.saved.spans import Labelling
from ..labels.saved.store import Labels, SavedLabels
from ..labels.vocabulary import Vocabulary
from ..spot_checks import SpotChecks
from ..storage.identity import Identity
from ..storage.output_folder import OutputFolder
from .claims import Claim, PhaseList
from .label_files import LabelFiles, PlacedLabels, SavedTable
from .problem import Problem
from .record import Record
from .ties import Ties
from .twins import group_twins, leading_twin
from .vouching import VouchedLabels

if TYPE_CHECKING:
    from ..results.folder import Result, ResultFolder

_COPYING_SECONDS = 2  # Files that were copied together have dates this close, whatever their age.
_DAMAGE_REMEDY = "copy the recording again, or move it away"


class Inputs(NamedTuple):
    """
    Attributes:
        output: The labels' folder, which whoever saves labels has entered.
        measure: Whether labelled recordings of unknown length are scanned.
        only: The cases whose labels are wanted, if not all.
    """

    source: CaseSource
    results: "ResultFolder | None"
    label_files: LabelFiles | None
    output: OutputFolder | None
    measure: bool
    only: Collection[str] | None


class Survey:
    """
    Attributes:
        cases: One for each operation. They answer to their twins' names, and to those that their labels give them.
        claims: By the name of a case, the labels that decide its record.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, source, results = inputs, inputs.source, inputs.results
        # A project's files say how they are joined today. Elsewhere, results remember how they were.
        recorded = results.joins() if results is not None and source.project is None else source.recorded
        self.search = search_cases(replace(source, recorded=recorded))
        self.ties = Ties(source.project)
        self._spot_checks = SpotChecks.read(source.project) if source.project else SpotChecks()
        self._faults: dict[str, Problem] = {}
        self._recordings = self._all_recordings()
        self.identities = dict(self._identified())
        groups = group_twins(self._recordings, self.identities)

        self._results = {case.name: self._find_result(case) for case in self._recordings}
        self._lengths = {case.name: self._known_length(case) for case in self._recordings}
        self.placed = self._place_labels(groups)
        self.phases = self._phase_list()
        self._twins = {self._leader(twins).name: twins for twins in groups}
        self._fold_in_parts()
        self.cases = self._one_case_for_each_operation()
        self.table, self.table_problem = self._read_table()
        if inputs.measure:
            self._measure_labelled()
        self.claims: dict[str, Claim] = {}

    def record(self, case: Case) -> Record:
        """Put the case's record together, and note the tie of its labels."""
        twins, identity = self._twins[case.name], self.identities.get(case.name)
        result, length = self._results[case.name], self._lengths[case.name]
        record = Record(
            case,
            self.phases.names,
            seconds=length.seconds if length else None,
            is_cut_off=bool(length and length.is_cut_off),
            twins=tuple(twin.name for twin in twins if twin is not case),
            columns=self.table.rows.get(case.name, {}),
        )
        if identity is None:
            return replace(record, problem=self._in_plain_names(self._faults[case.name], case))

        claims = [claim for twin in twins if (claim := self._claim(twin, identity, length))]
        counting = [claim for claim in claims if isinstance(claim.outcome, VouchedLabels)]
        for claim in counting if length else ():
            self.ties.put(claim.todays_tie())
        faulty = [claim for claim in claims if isinstance(claim.outcome, Problem)]
        deciding = next(iter([*faulty, *counting, *claims]), None)
        self.claims.pop(case.name, None)
        if deciding:
            self.claims[case.name] = deciding
        problem = next(self._problems_of(case, claims), None)
        vouched = deciding.outcome if deciding and not problem else None
        labels = deciding.labels if deciding else self._labels_without_claim(case)
        marks = Labelling() if labels.is_for_another else labels.labelling
        unconfirmed = deciding.unconfirmed if deciding and not problem else None
        return replace(
            record,
            problem=problem and self._in_plain_names(problem, case),
            vouched=vouched if isinstance(vouched, VouchedLabels) else None,
            labels=labels,
            outside_marks=marks.outside,
            doubted_seconds=marks.skipped,
            result=result,
            phase_of=self._phase_ids(result.prediction.phases) if result else {},
            unconfirmed=unconfirmed,
            is_spot_check=identity in self._spot_checks,
        )

    def saved_labels(self, case: Case, made_for: str | None = None) -> SavedLabels:
        """The app's labels of a recording. With `made_for`, they are read as if that were the recording."""
        name = table.name if (table := self._table_of(case)) else self._free_name(case)
        file = self._file_of(case) or self._label_error(case)
        return SavedLabels(
            self._output, name, self.phases.vocabulary, file, lambda: made_for or case.identity(wait=False)
        )

    def saved_as(self, name: str, case: Case, output: OutputFolder | None = None) -> SavedLabels:
        """The labels that the app keeps under that name, held against that recording."""
        identity = partial(case.identity, wait=False)
        return SavedLabels(output or self._output, name, self.phases.vocabulary, None, identity)

    def claim_for(self, labels_name: str, case: Case) -> Claim:
        """The labels that go by that name, wherever they were placed, as if they had been found for this case."""
        case.check()
        reading, tables = self.placed.reading, [*self.placed.stray_tables, *chain(*self.placed.tables.values())]
        files = [*reading.strays.values(), *reading.annotations.values()] if reading else []
        path = Path(labels_name)

        def is_meant(labels: SavedTable | Annotation) -> bool:
            return label_key(labels.name) == label_key(labels_name) or labels.path.match(path.as_posix())

        table = next((table for table in tables if table.has_file and not table.is_edited and is_meant(table)), None)
        meant = [] if table else list(filter(is_meant, files))
        if not table and len(meant) != 1:
            raise MissingInputError(
                f"has no labels of one video that are called {labels_name}; those without a case are "
                f"{listed(self.strays) or 'none'}",
                self._label_source.path,
            )
        labels = self.saved_as(table.name, case).load() if table else Labels()
        file = meant[0] if meant else None
        return self._claim_of(case, self.identities[case.name], case.length(), labels, table, file)

    def reread_table(self, case: Case) -> None:
        """Take in what the app has just saved for that recording."""
        assert self._inputs.label_files is not None
        name = table.name if (table := self._table_of(case)) else self._free_name(case)
        others = [each for each in self.placed.tables[case.name] if each.name != name]
        self.placed.tables[case.name] = [*filter(None, [self._inputs.label_files.table(name)]), *others]

    def table_path(self, case: Case) -> Path:
        table = self._table_of(case)
        return table.path if table else self._label_source.path / f"{self._free_name(case)}.csv"

    @property
    def strays(self) -> list[str]:
        """The names of the labels that fit no case."""
        reading = self.placed.reading
        named = [*reading.strays, *reading.problems] if reading else []
        files = [name for name in named if name not in self._recordings and name not in self.stray_errors]
        displaced = [
            table.name
            for name, tables in self.placed.tables.items()
            for table in tables
            if table.has_file and not table.is_edited and not self._is_made_for(table, name)
            if table is not self._table_of(self._recordings[name])
        ]
        return sorted({*files, *displaced, *(table.name for table in self.placed.stray_tables)})

    @property
    def stray_errors(self) -> dict[str, InputError]:
        """Why files that may be for any case cannot be read, by their names."""
        problems = self.placed.reading.problems if self.placed.reading else {}
        return {
            name: error
            for name, error in problems.items()
            if name not in self._recordings and Path(name).suffix.lower() in LABEL_SUFFIXES
        }

    def general_problems(self) -> Iterator[Problem]:
        """What is wrong, and is no single case's problem."""
        for path in self.search.recordings.unplugged:
            yield Problem.of(f"{path}: {UNREACHABLE}", "")
        for folder, paths in self.search.recordings.skipped.items():
            names = listed([path.relative_to(folder).as_posix() for path in paths])
            yield Problem(f"{folder}: these are no video of a known kind: {names}", "convert them, or move them away")
        if strays := self.strays:
            remedy = "put their recordings back, or attach them with `surgformer confirm CASE --attach LABELS`"
            yield Problem(f"{self._label_source.path}: these labels fit no case: {listed(strays)}", remedy)
        for error in self.stray_errors.values():
            yield Problem.of(error, "correct it, or move it away")
        if self.table_problem:
            yield self.table_problem
        if self.table.strays:
            yield Problem(f"{TABLE_NAME}: these rows match no case: {listed(self.table.strays)}", "correct their names")
        for damage in self._inputs.results.damaged.values() if self._inputs.results is not None else ():
            yield Problem.of(damage, "run `surgformer predict` again")

    @property
    def _label_source(self) -> LabelSource:
        assert self._inputs.source.labels is not None
        return self._inputs.source.labels

    @cached_property
    def _output(self) -> OutputFolder:
        return self._inputs.output or OutputFolder(self._label_source.path)

    @cached_property
    def _remembered_phases(self) -> Sequence[str]:
        """Those that the app was last started with. Older releases noted no others."""
        return Settings.read(self._label_source.path).phases

    def _all_recordings(self) -> Cases:
        """Every name under which a recording was found, and those that results know in folders that are unplugged."""
        found, links = self.search.cases, self.search.links
        unplugged = {
            name: Case(name, (path,), UNREACHABLE)
            for path, folder in self.search.recordings.unplugged.items()
            for name in sorted({result.case_name for result in self._inputs.results or ()})
            if name.startswith(f"{folder}/") and name not in found
        }
        link_names = {link.name for link in links}
        other_names = {name: meant for name, meant in found.other_names.items() if name not in link_names}
        return Cases([*found, *links, *unplugged.values()], other_names)

    def _identified(self) -> Iterator[tuple[str, Identity]]:
        for case in self._recordings:
            try:
                case.check()
                yield case.name, Identity(case.identity(wait=False))
            except (InputError, OSError) as error:
                self._faults[case.name] = Problem.of(error, _DAMAGE_REMEDY)

    def _find_result(self, case: Case) -> "Result | None":
        results, identity = self._inputs.results, self.identities.get(case.name)
        if not (results and identity):
            return None
        if found := results.of_recording(identity):
            return max(found, key=lambda result: (result.case_name == case.name, result.written))
        named = results.named(case.name)
        return results.of(case) if named and not named.recording else None

    def _known_length(self, case: Case) -> Length | None:
        """The recording's true length, by whatever has measured it before."""
        result, identity = self._results[case.name], self.identities.get(case.name)
        if identity is None:
            return None
        if result and result.recording and not case.is_pictures:
            return Length(result.seconds, result.prediction.incomplete)
        try:
            if damage := case.known_damage():
                raise InputError(damage, case.files[0])
            tied = (Length(tie.seconds, tie.is_cut_off) for tie in self.ties.to_recording(identity))
            return case.known_length() or next(tied, None) or (Length(result.seconds, False) if result else None)
        except (InputError, OSError) as error:
            self._faults[case.name] = Problem.of(error, _DAMAGE_REMEDY)
            return None

    def _measure_labelled(self) -> None:
        only = self._inputs.only
        unmeasured = [
            case
            for case in self.cases
            if self._lengths[case.name] is None and case.name not in self._faults and self.is_labelled(case)
            if only is None or any(twin.name in only for twin in self._twins[case.name])
        ]
        if not unmeasured:
            return
        with progress.task(f"Measuring {counted(len(unmeasured), 'recording', 'recordings')}", len(unmeasured)) as done:
            for case in unmeasured:
                try:
                    self._lengths[case.name] = case.length()
                except (InputError, OSError) as error:
                    self._faults[case.name] = Problem.of(error, _DAMAGE_REMEDY)
                done(1)

    def _place_labels(self, groups: Sequence[Sequence[Case]]) -> PlacedLabels:
        files, only = self._inputs.label_files, self._inputs.only
        if files is None:
            return PlacedLabels()
        if only is not None:
            only = {twin.name for twins in groups if any(each.name in only for each in twins) for twin in twins}
        return files.place(self._recordings, self.identities, self.ties, dict(self._lengths), only)

    def _phase_list(self) -> PhaseList:
        """The phases that were named or, failing that, all that the labels and the results have."""
        labels = self._inputs.source.labels
        preset, options = (labels.preset, labels.options) if labels else (None, ReadOptions())
        if preset is None:
            renames = {name_key(old): new for old, new in options.renames.items()}
            tables = (table for tables in self.placed.tables.values() for table in tables)
            named = [
                *(self._remembered_phases if labels else ()),
                *(self.placed.reading.preset.phases if self.placed.reading else ()),
                *(span.phase for table in tables for span in table.version.labelling.spans if span.phase),
                *dict.fromkeys(phase for result in self._inputs.results or () for phase in result.prediction.phases),
                *renames.values(),
            ]
            spellings: dict[str, str] = {}
            for name in filter(None, (renames.get(name_key(phase), phase) for phase in named)):
                spellings.setdefault(name_key(name), name)
            preset = Preset(FOUND, tuple(spellings.values()))
        return PhaseList(preset.phases, Vocabulary(preset, options), replace(options, sample_fps=1.0))

    def _phase_ids(self, names: Sequence[str]) -> dict[str, int]:
        """The id among today's phases of each of a model's, if it has one."""
        today = self.phases.names
        if tuple(names) == today:
            return {name: phase_id for phase_id, name in enumerate(today)}
        ids = {name: self.phases.vocabulary.id_of(name) for name in names}
        return {name: phase_id for name, phase_id in ids.items() if phase_id is not None}

    def _leader(self, twins: Sequence[Case]) -> Case:
        if len(twins) == 1:
            return twins[0]
        known = {result.case_name for twin in twins if (result := self._results[twin.name])}
        return leading_twin(twins, {twin.name for twin in twins if self.is_labelled(twin)}, known)

    def _fold_in_parts(self) -> None:
        """A copy of one file of a joined case is no operation of its own."""
        joined = [self._recordings[name] for name in self._twins if name in self.identities]
        whole_of = {sample: case for case in joined if case.files[1:] for sample in case.file_samples()}
        for name in list(self._twins) if whole_of else ():
            part = self._recordings[name]
            if name in self.identities and not part.files[1:] and (whole := whole_of.get(self.identities[name].sample)):
                if self.is_labelled(part):
                    self._faults[name] = Problem(f"{name} is a copy of a part of {whole.name}", "move it away")
                else:
                    del self._twins[name]

    def _one_case_for_each_operation(self) -> Cases:
        leader_of = {twin.name: name for name, twins in self._twins.items() for twin in twins}
        other_names = {**self._recordings.other_names, **{twin: twin for twin in leader_of if twin not in self._twins}}
        return Cases(
            (self._recordings[name] for name in self._twins),
            {name: leader_of[meant] for name, meant in other_names.items() if meant in leader_of},
            {key: leader_of[meant] for key, meant in self.placed.followed.items() if meant in leader_of},
        )

    def _read_table(self) -> tuple[CaseTable, Problem | None]:
        project = self._inputs.source.project
        try:
            return (read_rows(project / TABLE_NAME, self.cases) if project else CaseTable()), None
        except (InputError, OSError) as error:
            return CaseTable(), Problem.of(error, "correct it")

    def is_labelled(self, case: Case) -> bool:
        table = self._table_of(case)
        return bool((table and table.has_file) or self._file_of(case) or self._label_error(case))

    def _table_of(self, case: Case) -> SavedTable | None:
        """Of the app's tables for a recording, the one that counts."""

        def precedence(table: SavedTable) -> tuple[bool | int, ...]:
            return table.has_file, self._is_made_for(table, case.name), table.version.saved

        return max(self.placed.tables.get(case.name, ()), key=precedence, default=None)

    def _is_made_for(self, table: SavedTable, name: str) -> bool:
        return name in self.identities and self.identities[name].matches(table.version.recording)

    def _file_of(self, case: Case) -> Annotation | None:
        return self.placed.reading.annotations.get(case.name) if self.placed.reading else None

    def _label_error(self, case: Case) -> InputError | None:
        return self.placed.reading.problems.get(case.name) if self.placed.reading else None

    def _free_name(self, case: Case) -> str:
        """The name under which to save a case's first labels: its own, unless another case's labels have that."""
        user = self._users_of_paths.get(str(self._label_source.path / f"{case.name}.csv").casefold(), case.name)
        return case.name if user == case.name else f"{case.name}-{case.identity(wait=False)[:8]}"

    @cached_property
    def _users_of_paths(self) -> dict[str, str]:
        """By the path of a label file, in lower case, a recording that it has labels for."""
        files = self.placed.reading.annotations if self.placed.reading else {}
        users = {str(file.path).casefold(): name for name, file in files.items()}
        for name, tables in self.placed.tables.items():
            users |= {str(table.path).casefold(): name for table in tables}
        return users

    def _claim(self, case: Case, identity: Identity, length: Length | None) -> Claim | None:
        """The labels that were found for a recording under this one of its names. What the app saved comes first."""
        table, file = self._table_of(case), self._file_of(case)
        if table and table.has_file and not table.is_edited:
            file = None
        elif file is None:
            return None
        claim = self._claim_of(case, identity, length, self.saved_labels(case).load(), table, file)
        if claim.labels.is_for_another and not claim.is_for_another:
            return replace(claim, labels=self.saved_labels(case, made_for=claim.made_for).load())
        return claim

    def _claim_of(
        self,
        case: Case,
        identity: Identity,
        length: Length | None,
        labels: Labels,
        table: SavedTable | None,
        file: Annotation | None,
    ) -> Claim:
        files, found = self._inputs.label_files, file or table
        assert files is not None and found is not None
        labels_id = files.id_of(found.name, found.path, is_saved_in_app=file is None)
        # Labels that were renamed and edited at once are new to the ties, and their recording is not.
        first_phases: Sequence[str] = next((tie.phases for tie in self.ties.to_recording(identity)), ())
        if not first_phases and file is None and self._label_source.preset:
            first_phases = self._remembered_phases
        tie = self.ties.of(labels_id, identity)
        return Claim(
            case, identity, length, self.phases, labels_id, labels, table, file, tie, first_phases or self.phases.names
        )

    def _labels_without_claim(self, case: Case) -> Labels:
        return self.saved_labels(case).load() if self._table_of(case) or self._label_error(case) else Labels()

    def _problems_of(self, case: Case, claims: Sequence[Claim]) -> Iterator[Problem]:
        """From the recording, through the labels, to its row in `cases.csv`."""
        if case.name in self._faults:
            yield self._faults[case.name]
        saved_in_app = {claim.case.name for claim in claims if claim.file is None}
        for twin in self._twins[case.name]:
            if twin.name not in saved_in_app and (error := self._label_error(twin)):
                yield Problem.of(error, "correct that file")
        yield from (claim.outcome for claim in claims if isinstance(claim.outcome, Problem))
        counting = [claim for claim in claims if claim.outcome is not None]
        for claim in counting:
            for rival in self._rivals(claim, counting):
                if not claim.agrees_with(rival.timeline):
                    cause = f"{claim.path} and {rival.path} are for the same recording, and they differ"
                    yield Problem(cause, "move one of them away")
        if error := self.table.problems.get(case.name):
            yield Problem.of(error, "correct that row")

    def _rivals(self, claim: Claim, claims: Sequence[Claim]) -> Iterator[Annotation]:
        """Other labels for the same recording, which must say the same."""
        yield from (other.annotation for other in claims if other is not claim)
        if claim.file is not None:
            return
        for table in self.placed.tables[claim.case.name]:
            if table is not claim.table and table.has_file and self._is_made_for(table, claim.case.name):
                saved = self.saved_as(table.name, claim.case)
                yield Annotation(table.name, table.path, saved.load().timeline(self.phases.names))
        # A file that was taken over in the app gives way, unless someone has gone on working in it since.
        if (file := self._file_of(claim.case)) and not self._is_shared(file):
            with suppress(OSError):
                if file.path.stat().st_mtime > claim.path.stat().st_mtime + _COPYING_SECONDS:
                    yield file

    def _is_shared(self, file: Annotation) -> bool:
        assert self.placed.reading is not None
        everyones = (*self.placed.reading.annotations.values(), *self.placed.reading.strays.values())
        return any(other.path == file.path and other is not file for other in everyones)

    def _in_plain_names(self, problem: Problem, case: Case) -> Problem:
        """Without the project's place on this machine, and without the names that a pseudonym stands for."""
        cause, remedy, project = problem.cause, problem.remedy, self._inputs.source.project
        swaps = [(f"{project / '_'}"[:-1], "")] if project and project != Path() else []
        if case.is_pseudonymous:
            earlier = [name for name, meant in self._recordings.other_names.items() if meant == case.name]
            swaps = [(str(path), name) for path, name in zip(case.files, case.file_names, strict=True)] + swaps
            swaps += [(name, case.name) for name in (*(path.stem for path in case.files), *earlier)]
        for old, new in swaps:
            cause, remedy = cause.replace(old, new), remedy.replace(old, new)
        return replace(problem, cause=cause, remedy=remedy)
