"""Setting each video's predictions beside its annotations."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..timeline import UNLABELLED, Timeline
from .annotations import Annotation


def pair_videos(
    references: Mapping[str, Annotation],
    predictions: Mapping[str, Annotation],
    skip_unpaired: bool,
    max_length_difference: float,
) -> dict[str, tuple[Timeline, Timeline]]:
    """Truth and prediction, of equal length, by the reference's name."""
    for own, others, lacking in ((references, predictions, "prediction"), (predictions, references, "reference")):
        if unpaired := [annotation for key, annotation in own.items() if key not in others]:
            more = f" and {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
            path, cause = unpaired[0].path, f"no {lacking} for {unpaired[0].name}{more}"
            if not skip_unpaired:
                raise InputError(f"{cause}; to score only the videos that have both, give --skip-unpaired", path)
            warnings.warn(f"{path}: {cause}; left out", stacklevel=2)

    pairs = {}
    for key in (key for key in references if key in predictions):
        reference, prediction = references[key], predictions[key]
        rate_flags = "--reference-fps and --prediction-fps (or --reference-unit and --prediction-unit)"
        truth = trim_reference(reference, len(prediction.timeline), prediction.path, max_length_difference, rate_flags)
        predicted = replace(prediction.timeline, phase_ids=prediction.timeline.phase_ids[: len(truth)])
        if (gaps := (predicted.phase_ids == UNLABELLED) & (truth.phase_ids != UNLABELLED)).any():
            raise InputError(
                f"has no prediction at {np.argmax(gaps) / truth.fps:g} s, which is labelled; "
                "fill the gap, or check --prediction-fps",
                prediction.path,
            )
        pairs[reference.name] = truth, predicted
    if not pairs:
        raise InputError("no video has both a reference and a prediction; they are paired by file name")
    return pairs


def trim_reference(reference: Annotation, length: int, other: Path, max_difference: float, rate_flags: str) -> Timeline:
    """The annotation, cut to the `length` samples of the `other` file if it is longer. They must nearly agree.

    One that may end early is filled up with unlabelled samples.
    """
    truth = reference.timeline
    lengths = f"lasts {length / truth.fps:g} s, and {reference.path} {truth.duration:g} s"
    if not abs(len(truth) - length) / truth.fps <= max_difference + 1e-6:
        if not (reference.may_end_early and len(truth) < length):
            raise InputError(f"{lengths}; check {rate_flags}, or allow it with --max-length-difference", other)
        warnings.warn(f"{other}: {lengths}; the rest counts as unlabelled", stacklevel=2)
        return replace(truth, phase_ids=np.pad(truth.phase_ids, (0, length - len(truth)), constant_values=UNLABELLED))
    if len(truth) != length:
        warnings.warn(f"{other}: {lengths}; the longer is trimmed", stacklevel=2)
    return replace(truth, phase_ids=truth.phase_ids[:length])
