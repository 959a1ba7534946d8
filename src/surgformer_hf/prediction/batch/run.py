"""One run of `predict`: see what is finished and what is in the way, label the rest, and sum up."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...cases.jobs import Job
from ...cases.joined_video import JoinedVideo
from ...errors import FullDiskError, InputError, KeptFileError
from ...labels.annotations import Annotation
from ...results.case_files import write_case
from ...results.exports import SUMMARY_NAME
from ...runtime.loading import load_predictor
from ...runtime.predictor import Predictor
from ...storage.identity import sampled_identity
from ...storage.output_folder import OutputFolder
from ..labelling import label_case
from .ranks import Ranks
from .settings import ArchiveSettings
from .stored_results import StoredResults
from .summary import check_summary, write_summary
from .workers import Workers


class Progress(Protocol):
    """Is told how a run goes. `measured` and `advanced` are called from the workers' threads."""

    def skipped(self, name: str) -> None: ...
    def starting(self, predictor: Predictor, jobs: Sequence[Job]) -> None: ...
    def measured(self, name: str, seconds: int) -> None: ...
    def advanced(self, name: str, seconds: int) -> None: ...
    def written(self, name: str, table: Path) -> None: ...
    def failed(self, name: str, error: Exception) -> None: ...


class _Task(NamedTuple):
    job: Job
    about: dict[str, Any]
    reference: Annotation | None


def label_archive(
    jobs: Sequence[Job], output: Path, settings: ArchiveSettings, progress: Progress, always_summarise: bool = False
) -> int:
    """Label the cases that are not finished, and return how many things failed. One that does stops no other."""
    ranks = Ranks()
    settings = replace(settings, running=replace(settings.running, device=ranks.device(settings.running.device)))
    with OutputFolder(output, joined=ranks.rank > 0) as folder:
        ranks.wait()
        run = _Run(StoredResults(folder, settings.running.dtype is not None), settings, progress)
        tasks = run.plan(jobs[ranks.rank :: ranks.count])
        may_summarise = ranks.rank == 0 and run.may_summarise(is_needed=always_summarise or len(jobs) > 1)
        ranks.wait()
        run.label(tasks)
        failures = sum(ranks.gather(run.failures))
        sources = {name: source for part in ranks.gather(run.sources) for name, source in part.items()}
        if may_summarise:
            write_summary(StoredResults(folder) if ranks.count > 1 else run.results, sources, always_summarise)
    ranks.close()
    return failures


class _Run:
    predictor: Predictor

    def __init__(self, results: StoredResults, settings: ArchiveSettings, progress: Progress) -> None:
        self.results, self.settings, self.progress = results, settings, progress
        self.workers, self.failures = Workers(settings.workers), 0
        self.sources: dict[str, dict[str, Any]] = {}

    def plan(self, jobs: Sequence[Job]) -> list[_Task]:
        """The cases to write. Every file that is in the way is reported now, before any long work."""
        found = []
        for job in jobs:
            with self._reporting(job.name):
                found.append((job, job.source()))
        if not found:
            return []
        self.predictor = self.workers.share(load_predictor(self.settings.model, self.settings.running))
        phases, references = self.predictor.settings.phase_names, self.settings.references
        labels = references.read([job for job, _ in found], phases) if references else {}

        tasks = []
        for job, source in found:
            name, recording = self.results.name_for(job.name, source["content"]), source["content"]
            reference = labels.get(job.name)
            task = _Task(job._replace(name=name), self.settings.about(self.predictor, source, reference), reference)
            self.sources[name] = source
            with self._reporting(name):
                if not self.results.is_finished(name, task.about):
                    self.results.check_before_overwriting(name, self.settings.outputs.suffixes, recording)
                    tasks.append(task)
                    continue
                self.progress.skipped(name)
                if self.results.is_corrected(name, recording):
                    warnings.warn(
                        f"{name}.csv: was changed, and is kept; the other outputs do not follow it", stacklevel=1
                    )
        for name in self.results.damaged.keys() - self.sources.keys():
            warnings.warn(f"{self.results.damaged[name]}; it is passed over", stacklevel=1)
        return tasks

    def may_summarise(self, is_needed: bool) -> bool:
        try:
            check_summary(self.results)
        except KeptFileError as error:
            if is_needed or self.results.records.keys() - self.sources.keys():
                self._fail(SUMMARY_NAME, error)
            return False
        return True

    def label(self, tasks: Sequence[_Task]) -> None:
        """Further copies of a recording come last, when they can take the first one's answers."""
        if not tasks:
            return
        self.progress.starting(self.predictor, [task.job for task in tasks])
        first_of = {task.about["source"]["content"]: task.job.name for task in reversed(tasks)}
        firsts = set(first_of.values())
        for is_first in (True, False):
            wave = [task for task in tasks if (task.job.name in firsts) == is_first]
            with closing(self.workers.each(self._write, wave)) as ended:
                for (job, _, _), outcome in ended:
                    with self._reporting(job.name):
                        self.results.add(job.name, outcome.result())
                        self.progress.written(job.name, self.results.folder.path / f"{job.name}.csv")

    def _write(self, task: _Task) -> dict[str, Any]:
        (name, parts), about, settings = task.job, task.about, self.settings
        case = JoinedVideo(parts)
        truth = settings.references.fit(task.reference, case) if settings.references and task.reference else None
        if stored := self.results.with_same_answers(about):
            timeline = self.results.timeline(stored)
            about["settings"]["dtype"] = self.results.records[stored]["settings"]["dtype"]
        else:
            self.progress.measured(name, case.seconds)
            search, weight = settings.search_for(self.predictor), settings.weight_for(self.predictor)
            timeline = label_case(case, self.predictor, search, weight, partial(self.progress.advanced, name))
        if sampled_identity(parts) != about["source"]["content"]:
            raise InputError("changed while it was read; run the command again once it is complete", parts[-1])
        self.workers.stop_if_abandoned()
        return write_case(self.results.folder, name, case, timeline, truth, settings.outputs, about)

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FullDiskError, BrokenPipeError):
            raise
        except (ValueError, OSError) as error:
            self._fail(name, error)

    def _fail(self, name: str, error: Exception) -> None:
        self.failures += 1
        self.progress.failed(name, error)
