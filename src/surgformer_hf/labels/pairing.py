"""Setting each video's predictions beside its annotations."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import progress
from ..errors import InputError, listed, setting_name
from ..timeline import UNLABELLED, Timeline
from .annotations import Annotation, errors_together


def pair_videos(
    references: Mapping[str, Annotation],
    predictions: Mapping[str, Annotation],
    skip_unpaired: bool,
    max_length_difference: float,
) -> dict[str, tuple[Timeline, Timeline]]:
    """Truth and prediction, of equal length, by the reference's name."""
    pairs, errors = {}, []
    for own, others, lacking in ((references, predictions, "prediction"), (predictions, references, "reference")):
        if unpaired := [annotation for key, annotation in own.items() if key not in others]:
            path, cause = unpaired[0].path, f"no {lacking} for {listed([each.name for each in unpaired])}"
            if skip_unpaired:
                progress.note(f"{path}: {cause}; left out")
            else:
                remedy = "to score only the videos that have both, give --skip-unpaired"
                errors.append(InputError(f"{cause}; {remedy}", path))
    for key in (key for key in references if key in predictions):
        try:
            pairs[references[key].name] = _pair(references[key], predictions[key], max_length_difference)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors_together(errors)
    if not pairs:
        raise InputError("no video has both a reference and a prediction; they are paired by file name")
    return pairs


def trim_reference(reference: Annotation, length: int, other: Path, max_difference: float, rate_flags: str) -> Timeline:
    """The annotation, cut to the `length` samples of the `other` file if it is longer. They must nearly agree.

    One that may end early is filled up with unlabelled samples.
    """
    truth = reference.timeline
    if abs(len(truth) - length) / truth.fps <= max_difference + 1e-6:
        return replace(truth, phase_ids=truth.phase_ids[:length])
    if reference.may_end_early and len(truth) < length:
        return filled_up(truth, length)
    raise InputError(
        f"lasts {length / truth.fps:g} s, and {reference.path} {truth.duration:g} s; check that both are whole and "
        f"belong together, and {rate_flags}, or allow it with {setting_name('max_length_difference')}",
        other,
    )


def filled_up(timeline: Timeline, length: int) -> Timeline:
    missing = (0, length - len(timeline))
    return replace(timeline, phase_ids=np.pad(timeline.phase_ids, missing, constant_values=UNLABELLED))


def _pair(reference: Annotation, prediction: Annotation, max_difference: float) -> tuple[Timeline, Timeline]:
    rate_flags = "--reference-fps and --prediction-fps (or --reference-unit and --prediction-unit)"
    truth = trim_reference(reference, len(prediction.timeline), prediction.path, max_difference, rate_flags)
    predicted = replace(prediction.timeline, phase_ids=prediction.timeline.phase_ids[: len(truth)])
    if (gaps := (predicted.phase_ids == UNLABELLED) & (truth.phase_ids != UNLABELLED)).any():
        raise InputError(
            f"has no prediction at {np.argmax(gaps) / truth.fps:g} s, which is labelled; "
            "fill the gap, or check --prediction-fps",
            prediction.path,
        )
    return truth, predicted
