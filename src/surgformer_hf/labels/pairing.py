"""Holding labels against the length of their recording, or of a prediction for it."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, setting_name
from ..timeline import UNLABELLED, Timeline
from .annotations import Annotation
from .options import ReadOptions
from .videos import allowed_overrun


def trim_reference(reference: Annotation, length: int, other: Path, max_difference: float, rate_flags: str) -> Timeline:
    """The annotation, cut to the `length` samples of the `other` file if it is longer. They must nearly agree.

    One that may end early is filled up with unlabelled samples.
    """
    truth = reference.timeline
    if reference.may_end_early:
        max_difference = _with_overrun(max_difference, truth, length)
    if abs(len(truth) - length) / truth.fps <= max_difference + 1e-6:
        return replace(truth, phase_ids=truth.phase_ids[:length])
    if reference.may_end_early and len(truth) < length:
        return filled_up(truth, length)
    raise InputError(
        f"lasts {length / truth.fps:g} s, and {reference.path} {truth.duration:g} s; check that both are whole and "
        f"belong together, and {rate_flags}, or allow it with {setting_name('max_length_difference')}",
        other,
    )


def fit_to_recording(
    annotation: Annotation, seconds: int, recording: Path, max_difference: float, rate_flags: str
) -> Annotation:
    """The annotation with a timeline as long as the recording. It is an error if the two cannot belong together."""
    timeline = annotation.timeline
    samples = math.ceil(seconds * timeline.fps - 1e-6)
    trimmed = trim_reference(
        annotation, samples, recording, _with_overrun(max_difference, timeline, samples), rate_flags
    )
    return annotation._replace(timeline=filled_up(trimmed, samples), as_written=timeline)


def _with_overrun(max_difference: float, labels: Timeline, length: int) -> float:
    """The difference that is allowed. Labels may outlast a long recording by more, unless the user is stricter."""
    is_stricter = max_difference < ReadOptions.max_length_difference
    if is_stricter or len(labels) <= length:
        return max_difference
    return max(max_difference, allowed_overrun(length / labels.fps))


def filled_up(timeline: Timeline, length: int) -> Timeline:
    missing = (0, length - len(timeline))
    return replace(timeline, phase_ids=np.pad(timeline.phase_ids, missing, constant_values=UNLABELLED))
