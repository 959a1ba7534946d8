"""The cases to cut, each with the labels or the prediction that says where its phases are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import progress
from ...cases.case import Case, Cases
from ...cases.finding import CaseSource, find_cases
from ...cases.labelled import LabelSource, read_case_labels
from ...errors import InputError, MissingInputError, listed, setting_name
from ...labels.names import name_key
from ...storage.files import VIDEO_SUFFIXES
from ...timeline import UNLABELLED, Timeline
from ..folder import Result, ResultFolder


class TimedCase(NamedTuple):
    case: Case
    timeline: Timeline
    is_predicted: bool


def cases_at(labels: LabelSource, videos: Sequence[Path] | None) -> Iterator[TimedCase | InputError]:
    """From a file or a folder that holds labels, results or both."""
    results = ResultFolder(labels.path)
    folder = labels.path if labels.path.is_dir() else labels.path.parent
    videos = videos or _videos_near(folder, can_be_verified=bool(results))
    if missing := [path for path in videos if not path.exists()]:
        raise MissingInputError("no such file or folder", missing[0])
    # A result's tables and subtitles repeat it, and a summary is no timeline.
    repeats = {result.path.with_name(result.path.stem + end) for result in results for end in _files_of(result)}
    labels = replace(labels, without=frozenset({*repeats, *([folder / "summary.csv"] if results else [])}))
    if not (results or labels.files()):
        raise InputError("holds neither labels nor results", labels.path)
    cases = find_cases(CaseSource(videos, labels, recorded=results.joins()))
    yield from timed_cases(cases, labels, results)

    used = {result for case in cases for result in results.of_recording(case.identity(wait=False))}
    for result in (result for result in results if result not in used and result.recording):
        if result.case_name in cases:
            yield InputError(f"is not the recording that {result.path} was made from", cases[result.case_name].files[0])
        else:
            yield _not_found(result.name, result.path)


def timed_cases(cases: Cases, labels: LabelSource, results: ResultFolder) -> Iterator[TimedCase | InputError]:
    """A person's labels count before a prediction."""
    found = read_case_labels(cases, labels)
    yield from found.problems.values()
    yield from (_not_found(name, labels.path) for name in found.strays)
    yield from (InputError(str(error)) for error in results.damaged.values())
    unfamiliar = []
    for case in (case for case in cases if case.name not in found.problems):
        if annotation := found.annotations.get(case.name):
            yield TimedCase(case, annotation.timeline, annotation.is_prediction)
        elif (result := results.of(case)) and not results.of(case, wait=True):
            yield InputError(f"has changed since {result.path} was made; predict it again", case.files[0])
        elif result and result.prediction.unfamiliar:
            unfamiliar.append(case.name)
        elif result:
            yield TimedCase(case, _renamed(result.prediction.timeline(), labels), True)
    if unfamiliar:
        progress.note(f"left out until someone has checked them, being unfamiliar to the model: {listed(unfamiliar)}")


def _renamed(timeline: Timeline, labels: LabelSource) -> Timeline:
    """Two phases may get one name, and a phase whose name is empty is unlabelled."""
    renames = {name_key(old): new for old, new in labels.options.renames.items()}
    new_names = [renames.get(name_key(name), name) for name in timeline.phase_names]
    names = tuple(dict.fromkeys(filter(None, new_names)))
    ids = np.array([*(names.index(name) if name else UNLABELLED for name in new_names), UNLABELLED])
    return replace(timeline, phase_ids=ids[timeline.phase_ids], phase_names=names)


def _files_of(result: Result) -> tuple[str, ...]:
    return ".json", *result.prediction.outputs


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
