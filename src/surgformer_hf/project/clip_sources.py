"""The cases that a call of `clips` means: a project's, or those of the labels and results that it names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import progress
from ..cases.finding import CaseSource
from ..cases.labelled import LabelSource
from ..errors import InputError, MissingInputError, setting_name
from ..records import Record, Records
from ..results.case_files import files_of
from ..results.folder import ResultFolder
from ..storage.files import VIDEO_SUFFIXES
from .places import is_within

if TYPE_CHECKING:
    from .clips import ClipSettings
    from .project import Project


class ChosenCases:
    """
    Attributes:
        records: Of those to cut, each with whether it is the project's.
        errors: Why others cannot be.
    """

    def __init__(self, project: "Project", settings: "ClipSettings") -> None:
        self._settings = settings
        self.records: list[tuple[Record, bool]] = []
        self.errors: list[Exception] = []
        self.unfamiliar: list[str] = []
        folders = (project.videos, project.labels, project.predicted_dir) if project.has_file else ()
        in_project = [path for path in settings.sources if any(is_within(path, folder) for folder in folders)]
        if in_project or (project.has_file and not settings.sources):
            self._take_from_project(project, in_project)
        for path in (path for path in settings.sources if path not in in_project):
            self._take_from(path)
        if not (project.has_file or settings.sources):
            self._take_recordings(settings.videos)

    def _take_from_project(self, project: "Project", paths: Sequence[Path]) -> None:
        """Take the cases that have a file in one of those paths, or all."""
        settings = self._settings
        labels = LabelSource(project.labels, settings.preset, settings.read_options())
        source = replace(project.source, labels=labels, project=project.folder)
        if not all(is_within(path, project.videos) for path in settings.videos):
            source = replace(source, videos=settings.videos, names={}, project=None)
        records = _verified(Records(source, ResultFolder(project.predicted_dir, missing_ok=True)))
        for record in records:
            is_named = not paths or any(is_within(file, path) for file in _files_of(record) for path in paths)
            is_among_videos = any(is_within(record.files[0], path) for path in settings.videos)
            if is_named and (is_among_videos or not settings.videos):
                self._take(record, records, is_projects=True)
        if not paths and not settings.videos:
            self.errors += _errors_of_no_case(records, labels.path)

    def _take_from(self, path: Path) -> None:
        """Take the cases of a file or a folder that holds labels, results or both."""
        if path.suffix.lower() in VIDEO_SUFFIXES and self._settings.whole:
            self._take_recordings([path])
            return
        results, folder = ResultFolder(path), path if path.is_dir() else path.parent
        # A result's tables and subtitles repeat it, and a summary is no timeline.
        repeats = [file for result in results for file in files_of(result)] + [folder / "summary.csv"] * bool(results)
        options = replace(self._settings.read_options(), allow_predictions=True)  # Their clips say what they are.
        labels = LabelSource(path, self._settings.named_preset, options, without=frozenset(repeats))
        if not (results or labels.files()):
            raise InputError("holds neither labels nor results", path)
        videos = self._settings.videos or _videos_near(folder, can_be_verified=bool(results))
        records = _verified(Records(CaseSource(videos, labels), results))
        for record in records:
            if record.result or records.has_labels(record.name) or record.outside_marks.reviewed:
                self._take(record, records)
        self.errors += [*_errors_of_no_case(records, path), *_results_of_no_case(records, results)]

    def _take_recordings(self, videos: Sequence[Path]) -> None:
        for record in (records := Records(CaseSource(videos))):
            self._take(record, records)

    def _take(self, record: Record, records: Records, is_projects: bool = False) -> None:
        is_unfamiliar = bool(record.result and record.result.prediction.unfamiliar) and record.state != "checked"
        if not (self._settings.whole or record.result or records.has_labels(record.name)):
            return
        if record.problem:
            self.errors.append(InputError(f"{record.name}: {record.problem}"))
        elif record.result and record.result.recording and not record.case.is_recording(record.result.recording):
            cause = f"has changed since {record.result.path} was made; predict it again"
            self.errors.append(InputError(cause, record.files[0]))
        elif is_unfamiliar and not record.outside_marks.reviewed and (self._settings.whole or not record.for_clips):
            self.unfamiliar.append(record.name)
        elif self._settings.whole or record.for_clips:
            self.records.append((record, is_projects))
        else:
            progress.note(f"{record.name}: has no clips, as {record.remark or record.why_not('clips')}")


def _verified(records: Records) -> Records:
    records.verify(record.name for record in records)
    records.report_notes()
    return records


def _files_of(record: Record) -> list[Path]:
    labels = [record.vouched.annotation.path] if record.vouched else []
    return [*record.files, *labels, *(files_of(record.result) if record.result else ())]


def _errors_of_no_case(records: Records, labels: Path) -> Iterator[Exception]:
    yield from records.stray_errors.values()
    yield from (_not_found(name, labels) for name in records.strays)
    yield from (InputError(str(error)) for error in (records.results.damaged.values() if records.results else ()))


def _results_of_no_case(records: Records, results: ResultFolder) -> Iterator[InputError]:
    used = {record.result.recording for record in records if record.result}
    for result in (result for result in results if result.recording and result.recording not in used):
        if result.case_name in records:
            yield InputError(
                f"is not the recording that {result.path} was made from", records[result.case_name].files[0]
            )
        else:
            yield _not_found(result.name, result.path)


def _not_found(name: str, path: Path) -> InputError:
    return MissingInputError(f"the recording of {name} was not found; name it with {setting_name('videos')}", path)


def _videos_near(folder: Path, can_be_verified: bool) -> list[Path]:
    """Labels know their recording only by name, so for them a folder that merely lies beside is too wild a guess."""
    parent = folder.resolve().parent
    for videos in (folder / "videos", parent / "videos"):
        if videos.is_dir():
            return [videos]
    near = [*parent.glob("*"), *(parent.glob("*/*") if can_be_verified else folder.glob("*"))]
    if found := sorted(path for path in near if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()):
        return found
    raise MissingInputError(f"has no recordings near it; say where they are with {setting_name('videos')}", folder)
