"""One run of `predict`: see what is finished and what is in the way, label the rest, and sum up."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ... import progress
from ...cases.case import Case, Cases
from ...cases.labelled import read_case_labels
from ...errors import KeptFileError
from ...labels.presets import preset_with_phases
from ...results.case_files import write_case
from ...results.exports import as_stored
from ...results.folder import Result
from ...results.summary import SummaryInputs, check_summary, has_summary, write_summary
from ...runtime.feature_store import RecordingFacts
from ...runtime.loading import open_predictor
from ...runtime.stored_encoder import StoredEncoder, require_unchanged
from ...runtime.workers import CaseProgress, Workers, size_of
from ...storage.identity import file_stamp, sample_of
from ...storage.output_folder import OutputFolder
from ...stored_prediction import StoredPrediction, StoredRecording
from ...timeline import Timeline
from ..labelling import label_case, short_phases, timeline_from
from .failures import Failures
from .ranks import Ranks
from .settings import BatchSettings, Request
from .stored_results import Answers, Place, StoredResults


@dataclass(frozen=True)
class Outcome:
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
    summary: SummaryInputs | None = None,
    *,
    always_summarise: bool = False,
    on_written: Callable[[Result], object] = lambda _: None,
) -> Outcome:
    """Label the cases that are not finished. One that fails stops no other.

    There is a summary if the folder holds several results or has had one, or if `summary` is given.
    """
    ranks = Ranks.for_run(output, [case.name for case in cases], settings)
    settings = replace(settings, running=replace(settings.running, local_rank=ranks.local_rank))
    always_summarise = always_summarise or summary is not None
    with ranks.entering() as folder:
        run = _Run(cases, folder, settings, ranks, on_written)
        results = run.stored.results
        # What a process finds of a case while another writes it would mislead.
        pending = list(cases) if ranks.job else run.plan()
        with ranks.in_turn():
            may_summarise = run.may_summarise(is_needed=always_summarise or len(cases) > 1)
        run.label(pending)
        with ranks.in_turn():
            if ranks.job:
                results.refresh()
            is_wanted = len(results) > 1 or (always_summarise and len(results) > 0) or has_summary(folder)
            if may_summarise and is_wanted:
                write_summary(folder, results, cases, summary)
    found = {case.name: run.finished.get(case.name) or (results.of(case) if ranks.job else None) for case in cases}
    return Outcome({name: result for name, result in found.items() if result}, run.failures.errors)


class _Run:
    def __init__(
        self,
        cases: Cases,
        folder: OutputFolder,
        settings: BatchSettings,
        ranks: Ranks,
        on_written: Callable[[Result], object],
    ) -> None:
        self.cases, self.ranks, self.on_written = cases, ranks, on_written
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
                place = self.stored.place_for(case, case.identity(wait=False))
                names.add(place.name)
                if (result := self.stored.finished(case, place, self._truth(case))) is None:
                    self.stored.check_before_overwriting(place)
                elif result.recording == place.identity != sample_of(place.identity):
                    self._skip(case, place, result)
                    continue
                pending.append(case)
        for name, error in list(self.stored.results.damaged.items()):
            if name not in names:
                progress.note(f"{error}; it is passed over")
        return pending

    def may_summarise(self, is_needed: bool) -> bool:
        try:
            check_summary(self.stored.folder, self.stored.results)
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
        stamp, truth = file_stamp(case.files), self._truth(case)
        place = self.stored.place_for(case, case.identity())
        result = self.stored.finished(case, place, truth)
        if result and (result := self.stored.identify_fully(result, case)):
            self._skip(case, place, result)
            return None
        self.stored.check_before_overwriting(place)
        timeline, dtype, facts = self.stored.answers(case) or self._compute(case, share)
        timeline = as_stored(timeline)
        stored = StoredPrediction.of(
            timeline,
            self.request.stored_model(case),
            self.request.stored_settings(case, dtype, truth),
            source=StoredRecording.of(case.files),
            outputs=self.request.suffixes,
            incomplete=facts.is_incomplete,
            joints=facts.joints,
            missing_phases=short_phases(timeline, self.predictor.head, self.predictor.settings),
        )
        require_unchanged(case, stamp)
        self.workers.stop_if_abandoned()
        if place.outdated:
            self.stored.remove_outdated(place)
        if place.is_taken:
            taken = f"{self.stored.folder.path / case.name}: the files of that name are about something else"
            progress.note(f"{taken}, and are kept; this recording's are called {place.name}")
        write_case(self.stored.folder, place.name, case, timeline, truth, stored)
        if result := self.stored.results.reread(place.name):
            self.finished[case.name] = result
        return result

    def _compute(self, case: Case, share: CaseProgress) -> Answers:
        predictor, request = self.predictor, self.request
        search = None if case.is_pictures else request.search  # Pictures have no key frames to spare the decoding of.
        # A search leaves steps out, so it adds nothing to the store, and is not needed where all of them are there.
        if self.encoder and (
            features := self.encoder.stored(case)
            if search
            else self.encoder.features(case, share, self.workers.cores_each)
        ):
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
            return Answers(timeline, features.dtype, features.facts)
        recording = case.open()
        timeline = label_case(
            recording,
            predictor,
            search,
            request.weight,
            lambda seconds: share(seconds / recording.seconds),
            delay=request.delay,
        )
        return Answers(timeline, predictor.network.dtype, RecordingFacts.of(recording))

    def _truth(self, case: Case) -> Timeline | None:
        if self.references is None:
            return None
        if problem := self.references.problems.get(case.name):
            raise problem
        annotation = self.references.annotations.get(case.name)
        return annotation.timeline if annotation else None

    def _skip(self, case: Case, place: Place, result: Result) -> None:
        self.finished[case.name] = result
        progress.say(f"{place.name}: finished earlier")
        if self.stored.is_corrected(place):
            progress.note(f"{place.name}.csv: was changed, and is kept; the other outputs do not follow it")


def _firsts_and_copies(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    firsts: dict[str, Case] = {}
    for case in cases:
        key = case.name
        with suppress(ValueError, OSError):
            key = sample_of(case.identity(wait=False))
        firsts.setdefault(key, case)
    names = {case.name for case in firsts.values()}
    return list(firsts.values()), [case for case in cases if case.name not in names]
