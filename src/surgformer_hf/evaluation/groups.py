"""Scores and phase durations by group, such as by centre or by grade, and how the groups differ."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .bootstrap import Bootstrap, Estimate
from .durations import phase_seconds
from .frame_scores import ALL_MEASURES, Rules, Videos, score_frames

LEAST_LABELLED = 0.8
"""The share of a video that must be labelled for its durations to stand for the operation's."""


class Grouping(NamedTuple):
    by: str
    """What tells the groups apart, such as a column's heading."""
    members: Mapping[str, Sequence[str]]
    """Each group's videos. The others are compared with the first."""


def score_groups(
    runs: Sequence[Videos], grouping: Grouping, phases: Sequence[str], rules: Rules, bootstrap: Bootstrap
) -> dict[str, Any]:
    """Strict scores, and the mean seconds of each phase in the videos that have it, as labelled and as predicted."""
    groups, first = {}, None
    for group, members in grouping.members.items():
        own = [{video: run[video] for video in sorted(members)} for run in runs]
        whole = [video for video, (truth, _) in own[0].items() if np.mean(truth >= 0) >= LEAST_LABELLED]
        estimates = _scores(own, rules, bootstrap), _durations(own, whole, phases, rules, bootstrap)
        groups[group] = {"videos": sorted(members), "videos_with_durations": whole, **_describe(estimates, first)}
        first = first or estimates
    return {"by": grouping.by, "against": next(iter(groups)), "groups": groups}


_Scores = dict[str, Estimate]
_Durations = dict[str, dict[str, Estimate]]


def _scores(runs: Sequence[Videos], rules: Rules, bootstrap: Bootstrap) -> _Scores:
    scores = [score_frames(run, "strict", rules) for run in runs]
    return {
        measure: bootstrap.over_runs([partial(run.overall, measure) for run in scores], scores[0].videos)
        for measure in ALL_MEASURES
    }


def _durations(
    runs: Sequence[Videos], videos: Sequence[str], phases: Sequence[str], rules: Rules, bootstrap: Bootstrap
) -> _Durations:
    if not videos:
        return {}
    true, predicted = phase_seconds([{video: run[video] for video in videos} for run in runs], rules)
    sides = {"labelled": true, "predicted": predicted.mean(axis=0)}
    return {
        phase: {
            side: bootstrap.mean(np.where(true[:, index] > 0, seconds[:, index], np.nan), videos)
            for side, seconds in sides.items()
        }
        for index, phase in enumerate(phases)
        if true[:, index].any()
    }


def _describe(own: tuple[_Scores, _Durations], first: tuple[_Scores, _Durations] | None) -> dict[str, Any]:
    (scores, durations), (first_scores, first_durations) = own, first or ({}, {})

    def described(estimate: Estimate, interval: list[float], other: Estimate | None) -> dict[str, Any]:
        against = {"against_first": (estimate - other).as_difference()} if other else {}
        return {"mean": estimate.value, "interval": interval, **against}

    return {
        "strict": {
            measure: described(estimate, estimate.percent_interval(), first_scores.get(measure))
            for measure, estimate in scores.items()
        },
        "durations": {
            phase: {
                side: described(mean, np.maximum(mean.interval(), 0).tolist(), first_durations.get(phase, {}).get(side))
                for side, mean in sides.items()
            }
            for phase, sides in durations.items()
        },
    }
