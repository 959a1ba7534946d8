"""One run of `predict`: see what is finished and what is in the way, label the rest, and sum up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ... import progress
from ...cases.case import Case, Cases
from ...cases.labelled import read_case_labels
from ...errors import InputError, KeptFileError
from ...labels.presets import preset_with_phases
from ...outside import Stretches
from ...records import Records
from ...results.case_files import write_case
from ...results.exports import as_stored
from ...results.folder import Result
from ...results.summary import check_summary, has_summary, write_summary
from ...runtime.feature_store import RecordingFacts
from ...runtime.loading import open_predictor
from ...runtime.predictor import NetworkError
from ...runtime.stored_encoder import StoredEncoder, require_unchanged
from ...runtime.workers import CaseProgress, Workers, size_of
from ...storage.identity import Identity, file_stamp, sample_of
from ...storage.output_folder import OutputFolder
from ...stored_prediction import StoredPrediction, StoredRecording
from ...timeline import Timeline
from ..labelling import label_case, short_phases, timeline_from
from .failures import Failures
from .ranks import Ranks
from .settings import BatchSettings, PageExtras, Request
from .stored_results import Answers, Destination, StoredResults


@dataclass(frozen=True)
class Predicted:
    """
    Attributes:
        results: By the names of the cases, whether they were written now or finished earlier.
        failures: Each has been reported already.
    """

    results: dict[str, Result]
    failures: list[Exception]

    def timelines(self) -> dict[str, Timeline]:
        return {name: result.timeline() for name, result in self.results.items()}


def predict_cases(
    cases: Cases,
    output: Path,
    settings: BatchSettings,
    records: Records | None = None,
    *,
    hidden: Mapping[tuple[Path, ...], Stretches] | None = None,
    always_summarise: bool = False,
    on_written: Callable[[Result], object] = lambda _: None,
) -> Predicted:
    """Label the cases that are not finished. One that fails stops no other.

    There is a summary if the folder holds several results or has had one, or if a project's `records` are given.

    Args:
        hidden: By a case's resolved files, the stretches that a person keeps out of its thumbnails.
    """
    ranks = Ranks.for_run(output, [case.name for case in cases], settings)
    settings = replace(settings, running=replace(settings.running, local_rank=ranks.local_rank))
    always_summarise = always_summarise or records is not None
    with ranks.entering() as folder:
        run = _Run(cases, folder, settings, ranks, hidden or {}, on_written)
        results = run.stored.results
        # What a process finds of a case while another writes it would mislead.
        pending = list(cases) if ranks.job else run.plan()
        with ranks.in_turn():
            may_summarise = run.may_summarise(records, is_needed=always_summarise or len(cases) > 1)
        run.label(pending)
        with ranks.in_turn():
            if ranks.job:
                results.refresh()
            is_wanted = len(results) > 1 or (always_summarise and len(results) > 0) or has_summary(folder)
            if may_summarise and is_wanted:
                with run.failures.caught():
                    write_summary(folder, results, cases, records)
    found = {case.name: run.finished.get(case.name) or (results.of(case) if ranks.job else None) for case in cases}
    return Predicted({name: result for name, result in found.items() if result}, run.failures.errors)


class _Run:
    def __init__(
        self,
        cases: Cases,
        folder: OutputFolder,
        settings: BatchSettings,
        ranks: Ranks,
        hidden: Mapping[tuple[Path, ...], Stretches],
        on_written: Callable[[Result], object],
    ) -> None:
        self.cases, self.ranks, self.hidden, self.on_written = cases, ranks, hidden, on_written
        self.workers, self.failures = Workers(settings.workers), Failures()
        self.predictor = self.workers.share(open_predictor(settings.model, settings.running))
        self.request = Request(settings, self.predictor)
        self.stored = StoredResults(folder, self.request)
        self.encoder = StoredEncoder(self.predictor, settings.cache_dir) if self.predictor.head.is_stateful else None
        self.finished: dict[str, Result] = {}
        self.references = None
        if source := settings.references:
            preset = preset_with_phases(self.predictor.settings.phase_names)
            self.references = read_case_labels(cases, replace(source, preset=preset))
            for name, problem in self.references.problems.items():
                if name not in cases:
                    progress.note(str(problem))
            for case in cases:
                if case.name not in self.references.annotations and case.name not in self.references.problems:
                    progress.note(f"{case.name}: has no annotation of that name in {source.path}")

    def plan(self) -> list[Case]:
        """The cases to look at closely. Every file that is in the way is reported now, before any long work."""
        pending, names = [], set()
        for case in self.cases:
            with self.failures.caught():
                case.check()
                destination = self.stored.destination_for(case, case.identity(wait=False))
                names.add(destination.name)
                if (result := self.stored.finished(case, destination, self._page_extras(case))) is None:
                    self.stored.check_before_overwriting(destination)
                elif Identity(destination.identity).is_whole:
                    self._skip(case, destination, result)
                    continue
                pending.append(case)
        for name, error in list(self.stored.results.damaged.items()):
            if name not in names:
                progress.note(f"{error}; it is passed over")
        return pending

    def may_summarise(self, records: Records | None, is_needed: bool) -> bool:
        try:
            check_summary(self.stored.folder, self.stored.results, records)
        except KeptFileError as error:
            if is_needed or any(result.case_name not in self.cases for result in self.stored.results):
                self.failures.add(error)
            return False
        return True

    def label(self, cases: Sequence[Case]) -> None:
        if not cases:
            return
        sizes = {case.name: size_of(case) for case in cases}
        with progress.task(f"Labelling {len(cases)} case{'s' if cases[1:] else ''}", sum(sizes.values())) as advance:
            shares = {case.name: CaseProgress(sizes[case.name], advance) for case in cases}
            positions = {case.name: position for position, case in enumerate(self.cases)}

            def work(wait: bool, case: Case) -> Result | None:
                with self.ranks.claiming(positions[case.name], wait) as is_ours:
                    return self._finish(case, shares[case.name]) if is_ours else None

            # The second round is for what other processes took, or for copies, which take the first one's answers.
            rounds = (cases, cases) if self.ranks.job else _firsts_and_copies(cases)
            for is_last, each_round in zip((False, True), rounds, strict=True):
                with closing(self.workers.each(partial(work, is_last), each_round)) as ended:
                    for case, future in ended:
                        with self.failures.caught():
                            if written := future.result():
                                self.on_written(written)
                        if is_last or not self.ranks.job:
                            shares[case.name].complete()

    def _finish(self, case: Case, share: CaseProgress) -> Result | None:
        """The case's result, if it had to be written."""
        case.check()
        stamp, page = file_stamp(case.files), self._page_extras(case)
        destination = self.stored.destination_for(case, case.identity())
        if result := self.stored.finished(case, destination, page):
            self._skip(case, destination, result)
            return None
        self.stored.check_before_overwriting(destination)
        if (answers := self.stored.answers(case)) is None:
            self.stored.require_closed(destination)
            with _noting_damage(case, stamp):
                answers = self._compute(case, share)
        timeline, (outside, finder_version) = as_stored(answers.timeline), self._outside(case, answers)
        stored = StoredPrediction.of(
            timeline,
            self.request.stored_model(case),
            self.request.stored_settings(case, page, answers.dtype, finder_version),
            source=StoredRecording.of(case.files, case.file_names),
            outputs=self.request.suffixes,
            incomplete=answers.facts.is_incomplete,
            joints=answers.facts.joints,
            missing_phases=short_phases(timeline, self.predictor.head, self.predictor.settings),
            outside=outside,
        )
        require_unchanged(case, stamp)
        self.workers.stop_if_abandoned()
        if destination.outdated:
            self.stored.remove_outdated(destination)
        if destination.is_taken:
            taken = f"{self.stored.folder.path / case.name}: the files of that name are about something else"
            progress.note(f"{taken}, and are kept; this recording's are called {destination.name}")
        write_case(self.stored.folder, destination.name, case, timeline, page.truth, stored, page.hidden)
        if result := self.stored.results.reread(destination.name):
            self.finished[case.name] = result
        return result

    def _compute(self, case: Case, share: CaseProgress) -> Answers:
        predictor, request = self.predictor, self.request
        search = None if case.is_pictures else request.search  # Pictures have no key frames to spare the decoding of.
        # A search leaves steps out, so it adds nothing to the store, and is not needed where all of them are there.
        features = None
        if self.encoder and search:
            features = self.encoder.stored(case)
        elif self.encoder:
            features = self.encoder.features(case, share, self.workers.cores_each)
        if features:
            values = features.values
            timeline = timeline_from(
                values,
                predictor.head,
                predictor.settings,
                features.seconds,
                request.weight,
                delay=request.delay,
                computed=np.ones(len(values), dtype=bool) if search else None,
                gaps=features.facts.gaps,
            )
            return Answers(timeline, features.facts, features.dtype, features)
        recording = case.open()
        timeline = label_case(
            recording,
            predictor,
            search,
            request.weight,
            lambda seconds: share(seconds / recording.seconds),
            delay=request.delay,
        )
        return Answers(timeline, RecordingFacts.of(recording), predictor.network.dtype)

    def _outside(self, case: Case, answers: Answers) -> tuple[Stretches | None, str | None]:
        """Where the scope is outside the body, and the version of what looked for that, if anything did."""
        request, earlier = self.request, answers.taken_from
        if earlier and request.has_its_outside(earlier):
            return earlier.outside, earlier.settings.outside_finder
        # Looking would encode the very steps that the search has spared.
        would_undo_search = request.search and self.encoder and not self.encoder.stored(case)
        if (would_undo_search and not request.shows_pictures) or not request.can_look_outside():
            return None, None
        try:
            return request.outside_finder.find(case, answers.features), request.finder_version
        except NetworkError as error:  # It is not the model's network, whose answers are worth keeping.
            progress.note(f"{case.name}: nothing could look for where the scope is outside the body ({error})")
            return None, None

    def _page_extras(self, case: Case) -> PageExtras:
        hidden = (
            self.hidden.get(tuple(path.resolve() for path in case.files), ()) if self.request.shows_pictures else ()
        )
        if self.references is None:
            return PageExtras(None, hidden)
        if problem := self.references.problems.get(case.name):
            raise problem
        annotation = self.references.annotations.get(case.name)
        return PageExtras(annotation.timeline if annotation else None, hidden)

    def _skip(self, case: Case, destination: Destination, result: Result) -> None:
        self.finished[case.name] = result
        progress.say(f"{destination.name}: finished earlier")
        if self.stored.is_corrected(destination):
            progress.note(f"{destination.name}.csv: was changed, and is kept; the other outputs do not follow it")


@contextmanager
def _noting_damage(case: Case, stamp: str) -> Iterator[None]:
    """Remember that a recording cannot be decoded, so that `status` does not go on advising to predict it."""
    try:
        yield
    except InputError as error:
        is_about_its_content = not isinstance(error, OSError) and not isinstance(error.__cause__, OSError)
        if is_about_its_content and error.file and Path(error.file) in case.files and file_stamp(case.files) == stamp:
            case.note_damage(error)
        raise


def _firsts_and_copies(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    firsts: dict[str, Case] = {}
    for case in cases:
        key = case.name
        with suppress(ValueError, OSError):
            key = sample_of(case.identity(wait=False))
        firsts.setdefault(key, case)
    names = {case.name for case in firsts.values()}
    return list(firsts.values()), [case for case in cases if case.name not in names]
