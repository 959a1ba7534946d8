"""Accuracy, precision, recall, Jaccard and F1, for a video and over a data set. All are percentages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .protocols import FORGIVENESS, Ids, right_frames, run_bounds

PHASE_MEASURES = ("precision", "recall", "jaccard", "f1")
MEASURES = ("accuracy", *PHASE_MEASURES)
"""Those of the published script."""
ALL_PHASE_MEASURES = (*PHASE_MEASURES, "f1_with_misses")
ALL_MEASURES = ("accuracy", *ALL_PHASE_MEASURES)

AVERAGING = {
    "accuracy": "mean over videos; ± is over videos",
    "pooled_accuracy": "over all frames together",
    "precision, recall, jaccard": "each phase over the videos that have it, then over phases; ± is over phases",
    "f1": "averaged likewise; ± is over the videos' own means; as published, a phase that is never hit is left out",
    "f1_with_misses": "as f1, but a phase that a video has and that is never hit there counts as 0",
}

Floats = NDArray[np.float64]
Videos = Mapping[str, tuple[Ids, Ids]]
"""Truth and prediction by video, of equal length. A true id below 0 marks an unlabelled frame."""


@dataclass(frozen=True)
class Rules:
    num_phases: int
    fps: float = 1.0
    tolerance_seconds: float = 10.0
    forgiveness: str = "adjacent"

    def __post_init__(self) -> None:
        if self.forgiveness not in FORGIVENESS:
            raise ValueError(f"forgiveness must be one of {FORGIVENESS}, not {self.forgiveness!r}")
        if not (self.fps > 0 and 0 <= self.tolerance_seconds < np.inf):
            raise ValueError("the rate must be above 0, and the tolerance 0 or more seconds")


@dataclass(frozen=True)
class FrameScores:
    """One protocol's figures for each video."""

    videos: list[str]
    frames: Floats
    """(videos,), the labelled frames."""
    by_video: dict[str, Floats]
    """(videos,) for accuracy and (videos, phases) for the other measures; NaN where undefined."""

    def overall(self, measure: str, weights: Floats | None = None) -> Floats:
        """The data set's figure. With (draws, videos) `weights`, there is one for each resampling."""
        values = self.by_video[measure]
        means = defined_mean(values, axis=0) if weights is None else weighted_mean(values, weights)
        return means if measure == "accuracy" else defined_mean(means)

    def summary(self) -> dict[str, Any]:
        accuracy = self.by_video["accuracy"]
        result = {
            "accuracy": accuracy.mean(),
            "accuracy_std": defined_std(accuracy),
            "pooled_accuracy": np.average(accuracy, weights=self.frames),
        }
        for measure in ALL_PHASE_MEASURES:
            per_phase = defined_mean(self.by_video[measure], axis=0)
            result[measure] = self.overall(measure)
            spread = defined_mean(self.by_video[measure]) if measure.startswith("f1") else per_phase
            result[f"{measure}_std"] = defined_std(spread)
            result[f"{measure}_per_phase"] = per_phase
        result["missed_phases"] = np.sum(self.by_video["recall"] == 0)
        result["per_video"] = {
            video: {"accuracy": accuracy[row]}
            | {measure: defined_mean(self.by_video[measure][row]) for measure in ALL_PHASE_MEASURES}
            | {f"{measure}_per_phase": self.by_video[measure][row] for measure in ALL_PHASE_MEASURES}
            for row, video in enumerate(self.videos)
        }
        return to_plain(result)


def score_frames(videos: Videos, protocol: str, rules: Rules) -> FrameScores:
    if not videos:
        raise ValueError("there are no videos to score")
    # Sorted, so that no figure, not even a resampled one, depends on the order of the videos.
    names = sorted(videos)
    rows = [_score_video(name, *videos[name], protocol, rules) for name in names]
    frames = np.array([(videos[name][0] >= 0).sum() for name in names], dtype=float)
    return FrameScores(names, frames, {measure: np.array([row[measure] for row in rows]) for measure in ALL_MEASURES})


def relaxed_caveat(videos: Videos, rules: Rules) -> str | None:
    """Why the relaxed figures mean little, if the windows at the ends of a phase's runs cover most of it."""
    covered, total = np.zeros((2, rules.num_phases))
    for truth, _ in videos.values():
        starts, ends = run_bounds(truth)
        labelled = truth[starts] >= 0
        phases, lengths = truth[starts][labelled], (ends - starts)[labelled]
        np.add.at(covered, phases, np.minimum(lengths, 2 * rules.tolerance_seconds * rules.fps))
        np.add.at(total, phases, lengths)
    if not (short := int(np.sum(covered > total / 2))):
        return None
    return (
        f"the windows of {rules.tolerance_seconds:g} s at each end of a phase cover most of {short} of the "
        f"{np.count_nonzero(total)} phases, so the relaxed protocols would forgive whole segments"
    )


def _score_video(name: str, truth: Ids, prediction: Ids, protocol: str, rules: Rules) -> dict[str, Floats]:
    labelled = truth >= 0
    if not labelled.any():
        raise ValueError(f"video {name} has no labelled frame")
    if max(truth.max(), prediction[labelled].max()) >= rules.num_phases or prediction[labelled].min() < 0:
        raise ValueError(f"video {name} has phase ids outside 0–{rules.num_phases - 1}")
    right = right_frames(truth, prediction, protocol, rules.tolerance_seconds * rules.fps, rules.forgiveness)
    truth, prediction, right = truth[labelled], prediction[labelled], right[labelled]

    def count(ids: Ids) -> Floats:
        return np.bincount(ids, minlength=rules.num_phases).astype(float)

    # A forgiven frame counts for both its true and its predicted phase, so `hits` can exceed either total.
    differs = truth != prediction
    hits = count(truth[right]) + count(prediction[right & differs])
    true = count(truth)
    hits[true == 0] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = hits / count(prediction), hits / true
        ratios = {
            "precision": precision,
            "recall": recall,
            "jaccard": hits / (true + count(prediction[differs])),
            "f1": 2 * precision * recall / (precision + recall),
            "f1_with_misses": 2 * hits / (true + count(prediction)),
        }
    return {"accuracy": 100 * right.mean()} | {
        measure: np.minimum(100 * ratio, 100) for measure, ratio in ratios.items()
    }


def defined_mean(values: ArrayLike, axis: int = -1) -> Floats:
    """The mean of what is not NaN; NaN, without NumPy's warning, if nothing is."""
    values = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.sum(~np.isnan(values), axis)


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """`defined_mean` over the first axis of `values`, once for each row of `weights`."""
    with np.errstate(invalid="ignore"):
        return (weights @ np.nan_to_num(values)) / (weights @ (~np.isnan(values)).astype(float))


def defined_std(values: ArrayLike) -> float:
    """The deviation, with n − 1, of what is not NaN; NaN for fewer than two values."""
    values = np.asarray(values, dtype=float)
    return float(np.nanstd(values, ddof=1)) if np.sum(~np.isnan(values)) > 1 else np.nan


def to_plain(value: Any) -> Any:
    """NumPy values as JSON's, with None for what is undefined."""
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and np.isnan(value) else value
