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
    return 100 * (1 - _levenshtein(short, long) / len(long))


def _levenshtein(short: Ids, long: Ids) -> int:
    """By Myers's method, since a flickering prediction has tens of thousands of segments.

    Neighbours in a column of the textbook table differ by -1, 0 or 1, so two integers hold a whole column: a bit of
    `rises` or `falls` for each item of `long`. The last column's rises and falls add up to the distance.
    """
    places = {
        phase: int.from_bytes(np.packbits(long == phase, bitorder="little").tobytes(), "little")
        for phase in np.unique(short).tolist()
    }
    every = (1 << len(long)) - 1
    rises, falls = every, 0
    for phase in short.tolist():
        free = places[phase] | falls
        as_diagonal = (((free & rises) + rises) ^ rises) | free
        rises_across = (falls | (every ^ (as_diagonal | rises))) << 1 | 1
        falls_across = (rises & as_diagonal) << 1
        rises = (falls_across | (every ^ (as_diagonal | rises_across))) & every
        falls = rises_across & as_diagonal & every
    return len(short) + rises.bit_count() - falls.bit_count()


def _score_video(truth: Ids, prediction: Ids, rules: Rules) -> dict[str, float]:
    errors = transition_errors(truth, prediction) / rules.fps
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
    (starts, ends), (predicted_starts, predicted_ends) = run_bounds(truth), run_bounds(prediction)
    # Between one boundary of either side and the next lies all that a true and a predicted segment share.
    cuts = np.union1d(starts, predicted_starts)
    true, predicted = np.searchsorted(ends, cuts, side="right"), np.searchsorted(predicted_ends, cuts, side="right")
    shared = np.diff(cuts, append=len(truth))
    union = (ends - starts)[true] + (predicted_ends - predicted_starts)[predicted] - shared
    overlaps = np.where(truth[cuts] == prediction[cuts], shared / union, 0)
    matches = np.lexsort((-overlaps, predicted))[np.searchsorted(cuts, predicted_starts)]
    best = np.zeros(len(starts))
    np.maximum.at(best, true[matches], overlaps[matches])
    return best


def transition_errors(truth: Ids, other: Ids) -> NDArray[np.float64]:
    """From each true change of phase to the other side's nearest start of the new phase; NaN if there is none."""
    changes, starts = run_bounds(truth)[0][1:], run_bounds(other)[0]
    changes = changes[(truth[changes - 1] >= 0) & (truth[changes] >= 0)]
    errors = np.full(len(changes), np.nan)
    for phase in np.intersect1d(truth[changes], other[starts]):
        into, candidates = truth[changes] == phase, np.r_[-np.inf, starts[other[starts] == phase], np.inf]
        after = np.searchsorted(candidates, changes[into])
        errors[into] = np.minimum(candidates[after] - changes[into], changes[into] - candidates[after - 1])
    return errors
