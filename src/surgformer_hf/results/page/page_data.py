"""Phases, predictions and the model's doubts as the pages' script takes them. Times are whole seconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...timeline import Timeline, runs_of
from ..colours import colour_of
from ..exports import OFFLINE_NOTE

_DOUBTFUL_BELOW = 0.7
# A model that is never very unsure still has weakest stretches, and they are the ones to look at.
_WEAKEST_SHARE, _SURE_ABOVE = 0.05, 0.95
_SMOOTHING_SECONDS, _MOST_DOUBTS = 5, 200


def describe_phases(names: Sequence[str]) -> list[dict[str, str]]:
    return [{"name": name, "colour": colour_of(index)} for index, name in enumerate(names)]


def describe_prediction(timeline: Timeline, model_name: str) -> dict[str, Any]:
    notes = [OFFLINE_NOTE] * timeline.uses_later_frames
    if timeline.computed is not None:
        computed = timeline.computed.sum()
        notes.append(f"The model ran on {computed} of the seconds; confidence between them is interpolated.")
    described = {"model": model_name, "note": " ".join(notes), "runs": runs_of(timeline.phase_ids)}
    if timeline.probabilities is None:
        return described | {"confidence": None, "doubts": []}
    percent = np.round(100 * confidence_of(timeline.phase_ids, timeline.probabilities)).astype(int)
    return described | {"confidence": percent.tolist(), "doubts": doubts(timeline.phase_ids, timeline.probabilities)}


def confidence_of(phase_ids: NDArray[np.int64], probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each second, the probability of the phase that it was given."""
    return probabilities[np.arange(len(phase_ids)), phase_ids]


def doubts(phase_ids: NDArray[np.int64], probabilities: NDArray[np.float32]) -> list[dict[str, Any]]:
    """The stretches of low confidence in time order, each with the two phases that the model is torn between."""
    confidence = confidence_of(phase_ids, probabilities)
    padded = np.pad(confidence.astype(float), _SMOOTHING_SECONDS // 2, mode="edge")
    level = np.convolve(padded, np.ones(_SMOOTHING_SECONDS) / _SMOOTHING_SECONDS, mode="valid")
    limit = np.clip(np.quantile(level, _WEAKEST_SHARE), _DOUBTFUL_BELOW, _SURE_ABOVE)

    stretches: list[tuple[int, int]] = []
    for start, end, is_low in runs_of(level < limit):
        if is_low:
            joins = stretches and start - stretches[-1][1] < _SMOOTHING_SECONDS
            stretches.append((stretches.pop()[0] if joins else start, end))
    worst = sorted(stretches, key=lambda stretch: (confidence[slice(*stretch)] - 1).sum())[:_MOST_DOUBTS]

    def describe(start: int, end: int) -> dict[str, Any]:
        phase = int(np.bincount(phase_ids[start:end]).argmax())
        rival = next(int(other) for other in np.argsort(-probabilities[start:end].mean(axis=0)) if other != phase)
        percent = round(100 * float(confidence[start:end].mean()))
        return {"start": start, "end": end, "confidence": percent, "phase": phase, "rival": rival}

    return [describe(*stretch) for stretch in sorted(worst)]
