"""Reading predictions back: any method's files, and what our own JSON adds to ours."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..cases.case import Cases
from ..cases.label_names import CaseVideos
from ..cases.labelled import LabelSource, fitted
from ..errors import InputError
from ..labels.annotations import (
    Annotation,
    errors_together,
    find_annotation_files,
    read_annotations,
    read_compared,
    read_labels,
)
from ..labels.listing import Listing
from ..labels.names import video_key
from ..labels.options import ReadOptions
from ..labels.presets import Preset
from ..stored_prediction import StoredPrediction
from .exports import SUMMARY_NAME
from .folder import ResultFolder, name_suffix

_CHALLENGE_SUFFIX = "-phase.txt"


class Predictions(NamedTuple):
    """One run of one method. Both are by the video's name, as its labels spell it."""

    annotations: dict[str, Annotation]
    stored: dict[str, StoredPrediction]
    """For those that we wrote. The result of a recording that is cut off is here, and is not among the annotations."""


class _Files(NamedTuple):
    names: dict[Path, str]
    stored: dict[Path, StoredPrediction]

    def whole(self) -> dict[Path, str]:
        incomplete = {path for path, stored in self.stored.items() if stored.incomplete}
        return {path: name for path, name in self.names.items() if path not in incomplete}


def read_predictions(source: Path, preset: Preset, options: ReadOptions) -> dict[str, Annotation]:
    return read_annotations(_find(source).names, preset, options)


def read_both_sides(
    references: LabelSource, runs: Sequence[Path], options: ReadOptions
) -> tuple[dict[str, Annotation], list[Predictions]]:
    """The references by name, and each run's predictions. Two single files are a pair, whatever their names.

    Each side's lengths are evidence for the units and rates that the other leaves open. A reference that labels
    nothing yet is left out.
    """
    path, preset = references.path, references.preset
    assert preset is not None
    files, found = find_annotation_files(path), list(map(_find, runs))
    whole = [run.whole() for run in found]
    labels, predicted = read_compared(files, whole, preset, references.options, options, single_files={path, *runs})

    def name_of(key: str, predicted_as: str) -> str:
        return labels[key].name if key in labels else predicted_as

    def named(files: _Files, run: Mapping[str, Annotation]) -> Predictions:
        annotations = {name_of(key, annotation.name): annotation for key, annotation in run.items()}
        names = {path: name_of(video_key(name), name) for path, name in files.names.items()}
        return _with_stored(annotations, files.stored, names)

    return {annotation.name: annotation for annotation in labels.values()}, list(map(named, found, predicted))


def read_runs_of_cases(
    cases: Cases, labelled: Collection[str], runs: Sequence[Path], preset: Preset, options: ReadOptions
) -> list[Predictions]:
    """Each run's predictions for the cases named in `labelled`. Ours count only for the very recording they are of."""
    predicted = []
    for source in runs:
        files, results = _find(source), ResultFolder(source)
        case_of = {result.path: name for name in labelled if (result := results.of(cases[name], wait=True))}
        ours = {path: case_of[_json_beside(path)] for path in files.stored if _json_beside(path) in case_of}
        names = {path: name for path, name in files.names.items() if path not in files.stored} | ours
        files = _Files(names, {path: files.stored[path] for path in ours})
        read = read_labels(Listing(files.whole(), []), preset, options, CaseVideos(cases, labelled), only=labelled)
        read.notes.report()
        annotations, errors = {}, list(read.problems.values())
        for name, annotation in read.annotations.items():
            try:
                annotations[name] = fitted(annotation, cases[name], options)
            except InputError as error:
                errors.append(error)
        _raise_all(errors)
        predicted.append(_with_stored(annotations, files.stored, ours))
    return predicted


def _find(source: Path) -> _Files:
    names = find_annotation_files(source)
    stored = {path: result for path in names if (result := StoredPrediction.read(_json_beside(path)))}
    if stored and source.is_dir():
        # The summary is no timeline, and a challenge table repeats its CSV.
        repeats = {path.with_name(path.stem + _CHALLENGE_SUFFIX) for path in stored if path.suffix == ".csv"}
        summaries = {path for path in names if path.name == SUMMARY_NAME and path not in stored}
        names = {path: name for path, name in names.items() if path not in repeats and path not in summaries}
        stored = {path: stored[path] for path in names if path in stored}
    taken = set(names.values())
    for path, result in stored.items():
        # A result's name gains a suffix where the case's own is taken, as `summary` always is.
        if result.source and (name := names[path].removesuffix(name_suffix(result.source.content))) not in taken:
            names[path] = name
            taken.add(name)
    return _Files(names, stored)


def _with_stored(
    annotations: Mapping[str, Annotation], stored: Mapping[Path, StoredPrediction], names: Mapping[Path, str]
) -> Predictions:
    names = {**names, **{annotation.path: name for name, annotation in annotations.items()}}
    return Predictions(
        {name: _marked(annotation, stored.get(annotation.path)) for name, annotation in annotations.items()},
        {names[path]: result for path, result in stored.items()},
    )


def _marked(annotation: Annotation, stored: StoredPrediction | None) -> Annotation:
    if stored is None:
        return annotation
    timeline = replace(annotation.timeline, uses_later_frames=stored.uses_later_frames, delay=stored.delay)
    return annotation._replace(timeline=timeline, is_prediction=True)


def _json_beside(path: Path) -> Path:
    stem = path.name.removesuffix(_CHALLENGE_SUFFIX) if path.name.endswith(_CHALLENGE_SUFFIX) else path.stem
    return path.with_name(f"{stem}.json")


def _raise_all(errors: Iterable[InputError]) -> None:
    if found := list(errors):
        raise errors_together(found)
