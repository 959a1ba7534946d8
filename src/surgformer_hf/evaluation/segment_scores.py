"""What frame scores miss: fragmentation, and errors in when phases start and how long they last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .frame_scores import Rules, Videos, defined_mean, defined_std, to_plain
from .protocols import Ids, run_bounds

OVERLAPS = (10, 25, 50)


def score_segments(videos: Videos, rules: Rules) -> dict[str, Any]:
    """Each measure's mean and deviation over videos, and its value for each."""
    per_video = {name: _score_video(*videos[name], rules) for name in sorted(videos)}
    summary: dict[str, Any] = {}
    for measure in next(iter(per_video.values())):
        values = [scores[measure] for scores in per_video.values()]
        summary |= {measure: defined_mean(values), f"{measure}_std": defined_std(values)}
    return to_plain(summary | {"per_video": per_video})


def confusion_matrix(videos: Videos, num_phases: int) -> NDArray[np.int64]:
    """Labelled frames of all videos, with a row for each true phase and a column for each predicted one."""
    cells = np.concatenate([(truth * num_phases + prediction)[truth >= 0] for truth, prediction in videos.values()])
    return np.bincount(cells, minlength=num_phases**2).reshape(num_phases, num_phases)


def edit_score(true_order: Ids, predicted_order: Ids) -> float:
    """100 × (1 − Levenshtein distance ÷ the longer length), between two orders of segments (Lea et al., 2016)."""
    short, long = sorted((true_order, predicted_order), key=len)
    offsets = row = np.arange(len(long) + 1)
    for count, phase in enumerate(short, start=1):
        without_insertions = np.append(count, np.minimum(row[1:] + 1, row[:-1] + (long != phase)))
        # row[j] = min over k ≤ j of without_insertions[k] + (j − k), which is a running minimum.
        row = np.minimum.accumulate(without_insertions - offsets) + offsets
    return 100 * (1 - row[-1] / len(long))


def _score_video(truth: Ids, prediction: Ids, rules: Rules) -> dict[str, float]:
    errors = _transition_errors(truth, prediction) / rules.fps
    truth, prediction = truth[truth >= 0], prediction[truth >= 0]
    true_starts, predicted_starts = run_bounds(truth)[0], run_bounds(prediction)[0]
    overlaps = _best_overlaps(truth, prediction)
    true_counts, predicted_counts = (np.bincount(ids, minlength=rules.num_phases) for ids in (truth, prediction))
    occurs = true_counts + predicted_counts > 0
    return {
        "edit": edit_score(truth[true_starts], prediction[predicted_starts]),
        **{
            f"f1_at_{percent}": 200 * np.sum(overlaps >= percent / 100) / (len(true_starts) + len(predicted_starts))
            for percent in OVERLAPS
        },
        "transition_error_seconds": float(defined_mean(errors)),
        "missed_transitions": int(np.isnan(errors).sum()),
        "duration_error_seconds": np.abs(true_counts - predicted_counts)[occurs].mean() / rules.fps,
        "predicted_segments": len(predicted_starts),
        "true_segments": len(true_starts),
    }


def _best_overlaps(truth: Ids, prediction: Ids) -> NDArray[np.float64]:
    """For each true segment, the highest IoU among the predicted segments that overlap it more than any other."""
    starts, ends = run_bounds(truth)
    best = np.zeros(len(starts))
    for start, end in zip(*run_bounds(prediction), strict=True):
        near = slice(np.searchsorted(ends, start, side="right"), np.searchsorted(starts, end))
        shared = np.minimum(ends[near], end) - np.maximum(starts[near], start)
        union = np.maximum(ends[near], end) - np.minimum(starts[near], start)
        overlaps = shared / union * (truth[starts[near]] == prediction[start])
        match = near.start + overlaps.argmax()
        best[match] = max(best[match], overlaps.max())
    return best


def _transition_errors(truth: Ids, prediction: Ids) -> NDArray[np.float64]:
    """From each true change of phase to the nearest predicted start of the new phase; NaN if there is none."""
    predicted_starts = run_bounds(prediction)[0]
    errors = []
    for change in run_bounds(truth)[0][1:]:
        if truth[change - 1] >= 0 and truth[change] >= 0:
            candidates = predicted_starts[prediction[predicted_starts] == truth[change]]
            errors.append(np.abs(candidates - change).min() if len(candidates) else np.nan)
    return np.array(errors, dtype=float)
