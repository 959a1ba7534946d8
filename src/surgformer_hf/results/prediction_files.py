"""Reading predictions back: any method's files, and what our own JSON adds to ours."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..cases.case import Cases
from ..cases.labelled import LabelSource, read_case_labels, read_labels_and_strays
from ..errors import InputError
from ..labels.annotations import Annotation, Durations, errors_together, find_annotation_files, settle
from ..labels.label_set import LabelSet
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


def find_prediction_files(source: Path) -> dict[Path, str]:
    """As `find_annotation_files`, with one file for each case where `predict` wrote several."""
    return _find(source).names


def read_predictions(
    source: Path,
    preset: Preset,
    options: ReadOptions,
    durations: Durations | None = None,
    only: Container[str] | None = None,
) -> dict[str, Annotation]:
    """The arguments are `read_annotations`'s."""
    return with_records(settle(LabelSet(find_prediction_files(source), preset, options, only), durations))


def read_both_sides(
    references: LabelSource, runs: Sequence[Path], options: ReadOptions
) -> tuple[dict[str, Annotation], list[Predictions]]:
    """The references by name, and each run's predictions. Two single files are a pair, whatever their names.

    Each side's lengths are evidence for the units and rates that the other leaves open. A reference that labels
    nothing yet is left out.
    """
    path, preset = references.path, references.preset
    assert preset is not None
    truth = LabelSet(find_annotation_files(path), preset, references.options, skip_empty=path.is_dir())
    found = list(map(_find, runs))
    predicted = [LabelSet(files.whole(), preset, options) for files in found]
    for source, run in zip(runs, predicted, strict=True):
        if path.is_file() and source.is_file() and len(truth.tracks) == len(run.tracks) == 1:
            run.tracks = dict(zip(truth.tracks, run.tracks.values(), strict=True))
            run.names = dict(zip(truth.tracks, run.names.values(), strict=True))

    labels = settle(truth, lambda key: next(filter(None, (run.length_for(key, truth) for run in predicted)), None))
    lengths = {key: annotation.timeline.duration for key, annotation in labels.items()}

    def name_of(key: str, own_name: str) -> str:
        return labels[key].name if key in labels else own_name

    def named(files: _Files, run: LabelSet) -> Predictions:
        annotations = {name_of(key, own.name): own for key, own in settle(run, lengths).items()}
        names = {path: name_of(video_key(name), name) for path, name in files.names.items()}
        return _with_stored(annotations, files.stored, names)

    return {own.name: own for own in labels.values()}, list(map(named, found, predicted))


def read_for_cases(
    cases: Cases, references: LabelSource, runs: Sequence[Path], options: ReadOptions
) -> tuple[dict[str, Annotation], list[Predictions]]:
    """As `read_both_sides`, under the cases' names. Our own results count only for the very recording they are of."""
    labels, predicted = read_case_labels(cases, references), []
    labelled = [case for case in cases if case.name in labels.annotations or case.name in labels.problems]
    for source in runs:
        files, results = _find(source), ResultFolder(source)
        case_of = {result.path: case.name for case in labelled if (result := results.of(case, wait=True))}
        ours = {path: case_of[_json_beside(path)] for path in files.stored if _json_beside(path) in case_of}
        names = {path: name for path, name in files.names.items() if path not in files.stored} | ours
        files = _Files(names, {path: files.stored[path] for path in ours})
        listing, reading = Listing(files.whole(), []), LabelSource(source, references.preset, options)
        read, _ = read_labels_and_strays(cases, reading, listing, only=labels.annotations)
        _raise_all(read.problems.values())
        predicted.append(_with_stored(read.annotations, files.stored, ours))
    cut_off = {name for run in predicted for name, stored in run.stored.items() if stored.incomplete}
    _raise_all(error for name, error in labels.problems.items() if name not in cut_off)
    if not labels.annotations:
        raise InputError("holds no labels yet; label a case with `surgformer review`", references.path)
    return labels.annotations, predicted


def with_records(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    """Mark what `predict` wrote as predictions, and as using later frames where its JSON says so."""
    return {key: _marked(own, StoredPrediction.read(_json_beside(own.path))) for key, own in annotations.items()}


def _find(source: Path) -> _Files:
    names = find_annotation_files(source)
    stored = {path: own for path in names if (own := StoredPrediction.read(_json_beside(path)))}
    if stored and source.is_dir():
        # The summary is no timeline, and a challenge table repeats its CSV.
        repeats = {path.with_name(path.stem + _CHALLENGE_SUFFIX) for path in stored if path.suffix == ".csv"}
        summaries = {path for path in names if path.name == SUMMARY_NAME and path not in stored}
        names = {path: name for path, name in names.items() if path not in repeats and path not in summaries}
        stored = {path: own for path, own in stored.items() if path in names}
    taken = set(names.values())
    for path, own in stored.items():
        # A result's name gains a suffix where the case's own is taken, as `summary` always is.
        if own.source and (name := names[path].removesuffix(name_suffix(own.source.content))) not in taken:
            names[path] = name
            taken.add(name)
    return _Files(names, stored)


def _with_stored(
    annotations: Mapping[str, Annotation], stored: Mapping[Path, StoredPrediction], names: Mapping[Path, str]
) -> Predictions:
    names = {**names, **{own.path: name for name, own in annotations.items()}}
    return Predictions(
        {name: _marked(own, stored.get(own.path)) for name, own in annotations.items()},
        {names[path]: own for path, own in stored.items()},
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
