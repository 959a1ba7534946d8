"""Phases, predictions and the model's doubts as the pages' script takes them. Times are whole seconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...stored_prediction import StoredPrediction
from ...timeline import UNLABELLED, Timeline, runs_of
from ..colours import colour_of
from ..exports import OFFLINE_NOTE

# Confidence is calibrated, so below this more than one second in five is wrong.
_DOUBTFUL_BELOW = 0.8
# A model that is never very unsure still has weakest stretches, and they are the ones to look at.
_WEAKEST_SHARE, _SURE_ABOVE = 0.05, 0.95
_SMOOTHING_SECONDS, _MOST_DOUBTS = 5, 200
_AROUND_A_MISSING_PHASE = 15


def describe_phases(names: Sequence[str]) -> list[dict[str, str]]:
    return [{"name": name, "colour": colour_of(index)} for index, name in enumerate(names)]


def describe_prediction(timeline: Timeline, stored: StoredPrediction) -> dict[str, Any]:
    """Its `doubts` are None where the probabilities are lost."""
    described = {"model": stored.model.name, "marks": _marks(timeline, stored), "runs": runs_of(timeline.phase_ids)}
    if timeline.probabilities is None:
        return described | {"doubts": None}
    missing = [index for index, name in enumerate(timeline.phase_names) if name in stored.missing_phases]
    return described | {"doubts": doubts(timeline.phase_ids, timeline.probabilities, missing)}


def confidence_of(phase_ids: NDArray[np.int64], probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each second, the probability of the phase that it was given."""
    return probabilities[np.arange(len(phase_ids)), phase_ids]


def doubts(
    phase_ids: NDArray[np.int64], probabilities: NDArray[np.float32], missing: Sequence[int] = ()
) -> list[dict[str, Any]]:
    """The stretches to look at in time order, each with its phase and the one that it may be instead.

    They are those of low confidence, and for each usual phase that is `missing` or far too short, its likeliest place.
    """
    has_phase = phase_ids != UNLABELLED  # Where a recording has no picture, there is nothing to look at.
    confidence = np.where(has_phase, confidence_of(phase_ids, probabilities), 1)

    def describe(start: int, end: int, rival: int | None = None) -> dict[str, Any]:
        counts = np.bincount(phase_ids[start:end][has_phase[start:end]], minlength=probabilities.shape[1])
        described: dict[str, Any] = {"start": start, "end": end}
        if rival is not None:
            described["lack"] = "too short" if (phase_ids == rival).any() else "missing"
            counts[rival] = -1
        phase = int(counts.argmax())
        if rival is None:
            rival = next(int(other) for other in np.argsort(-probabilities[start:end].mean(axis=0)) if other != phase)
        return described | {"phase": phase, "rival": rival}

    found = [describe(*stretch) for stretch in _unsure_stretches(confidence)]
    for phase_id in missing:
        second = _likeliest_second(phase_id, phase_ids, probabilities)
        start, end = max(second - _AROUND_A_MISSING_PHASE, 0), min(second + _AROUND_A_MISSING_PHASE, len(phase_ids))
        found.append(describe(start, end, phase_id))
    return sorted(found, key=lambda doubt: doubt["start"])


def _unsure_stretches(confidence: NDArray[np.float32]) -> list[tuple[int, int]]:
    padded = np.pad(confidence.astype(float), _SMOOTHING_SECONDS // 2, mode="edge")
    level = np.convolve(padded, np.ones(_SMOOTHING_SECONDS) / _SMOOTHING_SECONDS, mode="valid")
    limit = np.clip(np.quantile(level, _WEAKEST_SHARE), _DOUBTFUL_BELOW, _SURE_ABOVE)
    stretches: list[tuple[int, int]] = []
    for start, end, is_low in runs_of(level < limit):
        if is_low and len(low := start + np.flatnonzero(confidence[start:end] < limit)):
            start, end = int(low[0]), int(low[-1]) + 1  # Smoothing has widened it.
            joins = stretches and start - stretches[-1][1] < _SMOOTHING_SECONDS
            stretches.append((stretches.pop()[0] if joins else start, end))
    return sorted(stretches, key=lambda stretch: (confidence[slice(*stretch)] - 1).sum())[:_MOST_DOUBTS]


def _likeliest_second(phase_id: int, phase_ids: NDArray[np.int64], probabilities: NDArray[np.float32]) -> int:
    """Where the model gives a phase no chance at all, it is the phase's place in the usual order."""
    chances = np.where(phase_ids == UNLABELLED, 0, probabilities[:, phase_id])
    return int(chances.argmax() if np.ptp(chances) else np.count_nonzero(phase_ids < phase_id))


def _marks(timeline: Timeline, stored: StoredPrediction) -> list[dict[str, Any]]:
    """What a reader must know of a result: each with a short name, a sentence, and whether it is a warning."""
    marks = []
    if stored.unfamiliar:
        text = "This video is unlike those that the model was trained on. Rely on no phase that nobody has looked at."
        marks.append(("Unfamiliar video", text, True))
    if stored.incomplete:
        marks.append(("Incomplete", "The recording is cut off, so its durations are not the operation's.", True))
    if stored.joints:
        marks.append(("Clock jumps", "The recording's clock jumps, so time may be missing from its durations.", True))
    if stored.delay:
        text = f"Each phase was chosen {stored.delay} s late, with the frames up to then, so it is not online."
        marks.append((f"{stored.delay} s delay", text, False))
    elif stored.uses_later_frames:
        marks.append(("Uses later frames", OFFLINE_NOTE, False))
    if timeline.computed is not None:
        text = f"The model ran on {timeline.computed.sum()} of the seconds, and the others are interpolated."
        marks.append(("Fast", text, False))
    return [{"name": name, "text": text, "isWarning": is_warning} for name, text, is_warning in marks]
