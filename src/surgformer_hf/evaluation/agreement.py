"""How well raters agree, over the seconds that all of them labelled."""

from collections.abc import Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from ..errors import InputError
from ..timeline import UNLABELLED, Timeline
from .bootstrap import Bootstrap
from .frame_scores import Floats, defined_mean, to_plain
from .protocols import Ids
from .report import FORMAT_VERSION, labels_digest, resampling_settings
from .segment_scores import transition_errors

Ratings = Mapping[str, Mapping[str, Timeline]]
"""By rater, and then by video. A rater may lack a video, or leave any stretch of it unlabelled."""


def score_agreement(ratings: Ratings, bootstrap: Bootstrap) -> dict[str, Any]:
    """The object that `score --raters --json` prints. Kappa is Cohen's for two raters, and Fleiss's for more."""
    raters, every_video = list(ratings), sorted({video for rated in ratings.values() for video in rated})
    labels = {video: _side_by_side([rated.get(video) for rated in ratings.values()]) for video in every_video}
    is_shared = {video: (ids != UNLABELLED).all(axis=0) for video, ids in labels.items()}
    if not (videos := [video for video in every_video if is_shared[video].any()]):
        raise InputError("no second of any video is labelled by all the raters; videos are paired by name")
    example = ratings[raters[0]][videos[0]]
    phases, fps = example.phase_names, example.fps
    shared = [labels[video][:, is_shared[video]] for video in videos]
    tables = np.array([_confusion(ids, len(phases)) for ids in shared])
    pooled = tables.sum(axis=0)

    kappa = bootstrap.estimate(lambda weights: _kappa(np.tensordot(weights, tables, 1), len(raters)), videos)
    any_labelled = sum(np.sum((ids != UNLABELLED).any(axis=0)) for ids in labels.values())
    compared = sum(ids.shape[1] for ids in shared)
    report = {
        "format_version": FORMAT_VERSION,
        "kappa": kappa.value,
        "kappa_kind": "Cohen" if len(raters) == 2 else "Fleiss",
        "kappa_interval": np.clip(kappa.interval(), -1, 1),
        "agreement": _agreement(pooled),
        "raters": raters,
        "phases": list(phases),
        "videos": videos,
        "videos_left_out": sorted({*every_video} - {*videos}),
        "compared_seconds": compared / fps,
        "left_out_seconds": (any_labelled - compared) / fps,
        "labelled_seconds": {
            rater: sum(sum(timeline.durations.values()) for timeline in rated.values())
            for rater, rated in ratings.items()
        },
        "per_phase": {phase: _of_phase(pooled, index, len(raters)) for index, phase in enumerate(phases)},
        "per_video": {
            video: {"kappa": _kappa(table, len(raters)), "agreement": _agreement(table), "seconds": ids.shape[1] / fps}
            for video, table, ids in zip(videos, tables, shared, strict=True)
        },
        "pairs": [
            {"raters": [raters[one], raters[other]], **_of_pair([ids[[one, other]] for ids in shared], len(phases))}
            for one, other in combinations(range(len(raters)), 2)
        ],
        "boundaries": _boundaries([np.where(is_shared[video], labels[video], UNLABELLED) for video in videos], fps),
        "settings": {"fps": fps, **resampling_settings(bootstrap, videos)},
        "trail": {"labels": {rater: labels_digest(rated.values()) for rater, rated in ratings.items()}},
    }
    return to_plain(report)


def _side_by_side(timelines: Sequence[Timeline | None]) -> Ids:
    """(raters, samples), unlabelled where a rater's timeline has ended."""
    ids = np.full((len(timelines), max(len(timeline or ()) for timeline in timelines)), UNLABELLED)
    for row, timeline in zip(ids, timelines, strict=True):
        if timeline:
            row[: len(timeline)] = timeline.phase_ids
    return ids


def _confusion(ids: Ids, phases: int) -> Floats:
    """(phases, phases): what one rater said against what another did, added up over all pairs of raters."""
    cells = (np.bincount(one * phases + other, minlength=phases**2) for one, other in combinations(ids, 2))
    return np.sum(list(cells), axis=0, dtype=float).reshape(phases, phases)


def _agreement(table: Floats) -> Floats:
    return 100 * np.trace(table, axis1=-2, axis2=-1) / table.sum(axis=(-2, -1))


def _kappa(table: Floats, raters: int) -> Floats:
    """Of a `_confusion`, or of a stack of them. Cohen lets each rater have their own habits; Fleiss pools them."""
    rows, columns = (table.sum(axis) / table.sum(axis=(-2, -1))[..., None] for axis in (-1, -2))
    by_chance = np.sum(rows * columns if raters == 2 else ((rows + columns) / 2) ** 2, axis=-1)
    with np.errstate(invalid="ignore"):
        return (_agreement(table) / 100 - by_chance) / (1 - by_chance)


def _of_pair(videos: Sequence[Ids], phases: int) -> dict[str, Any]:
    table = _confusion(np.concatenate(videos, axis=1), phases)
    return {"kappa": _kappa(table, 2), "agreement": _agreement(table)}


def _of_phase(table: Floats, phase: int, raters: int) -> dict[str, Any]:
    """The kappa of this phase against all others, and how often one rater names it when another has."""
    sides = np.array([np.arange(len(table)) == phase, np.arange(len(table)) != phase], dtype=float)
    against_others = sides @ table @ sides.T
    if not (named := against_others[0].sum() + against_others[:, 0].sum()):
        return {"kappa": None, "agreement": None}
    return {"kappa": _kappa(against_others, raters), "agreement": 200 * against_others[0, 0] / named}


def _boundaries(videos: Sequence[Ids], fps: float) -> dict[str, Any]:
    """From each rater's changes of phase to each other rater's nearest start of the same phase."""
    distances = np.concatenate([transition_errors(*pair) for ids in videos for pair in permutations(ids, 2)]) / fps
    matched = distances[~np.isnan(distances)]
    median, most = np.percentile(matched, [50, 90]) if len(matched) else (np.nan, np.nan)
    return {
        "compared": len(matched),
        "unmatched": len(distances) - len(matched),
        "mean_seconds": defined_mean(matched),
        "median_seconds": median,
        "percentile_90_seconds": most,
    }
