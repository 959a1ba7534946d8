"""Reading predictions back: any method's files, and what our own JSON adds to ours."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..labels.annotations import Annotation, Durations, find_annotation_files, settle
from ..labels.label_set import LabelSet
from ..labels.options import ReadOptions
from ..labels.presets import Preset
from .exports import SUMMARY_NAME, read_record

_CHALLENGE_SUFFIX = "-phase.txt"


def find_prediction_files(source: Path) -> dict[Path, str]:
    """As `find_annotation_files`, with one file for each case where `predict` wrote several."""
    files = find_annotation_files(source)
    records = {path: record for path in files if (record := _record_beside(path))}
    for path, record in records.items():
        if record["settings"] is None:
            raise InputError("is from a run of `surgformer predict` that did not finish; run it again", path)
    if not (records and source.is_dir()):
        return files
    # The summary is no timeline, and a challenge table repeats its CSV.
    repeats = {path.with_name(path.stem + _CHALLENGE_SUFFIX) for path in records if path.suffix == ".csv"}
    return {path: name for path, name in files.items() if path not in repeats and path.name != SUMMARY_NAME}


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
    references: Path,
    runs: Sequence[Path],
    preset: Preset,
    reference_options: ReadOptions,
    prediction_options: ReadOptions,
) -> tuple[dict[str, Annotation], list[dict[str, Annotation]]]:
    """The references and each run's predictions, by video key. Two single files are a pair, whatever their names.

    Each side's lengths are evidence for the units and rates that the other leaves open. A reference that labels
    nothing yet is left out.
    """
    truth = LabelSet(find_annotation_files(references), preset, reference_options, skip_empty=references.is_dir())
    predicted = [LabelSet(find_prediction_files(source), preset, prediction_options) for source in runs]
    for source, run in zip(runs, predicted, strict=True):
        if references.is_file() and source.is_file() and len(truth.tracks) == len(run.tracks) == 1:
            run.tracks = dict(zip(truth.tracks, run.tracks.values(), strict=True))
            run.names = dict(zip(truth.tracks, run.names.values(), strict=True))

    annotations = settle(truth, lambda key: next(filter(None, (run.length_for(key, truth) for run in predicted)), None))
    lengths = {key: annotation.timeline.duration for key, annotation in annotations.items()}
    return annotations, [with_records(settle(run, lengths)) for run in predicted]


def with_records(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    """Mark what `predict` wrote as predictions, and as using later frames where its JSON says so."""

    def marked(annotation: Annotation) -> Annotation:
        if not (record := _record_beside(annotation.path)):
            return annotation
        timeline = replace(annotation.timeline, uses_later_frames=bool(record.get("uses_later_frames")))
        return annotation._replace(timeline=timeline, is_prediction=True)

    return {key: marked(annotation) for key, annotation in annotations.items()}


def _record_beside(path: Path) -> dict[str, Any] | None:
    stem = path.name.removesuffix(_CHALLENGE_SUFFIX) if path.name.endswith(_CHALLENGE_SUFFIX) else path.stem
    return read_record(path.with_name(f"{stem}.json"))
