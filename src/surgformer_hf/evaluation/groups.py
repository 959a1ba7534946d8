"""Scores and phase durations by group, such as by centre or by grade, and how the groups differ."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .bootstrap import Bootstrap, Estimate
from .durations import phase_seconds
from .frame_scores import ALL_MEASURES, Rules, Videos, score_frames
from .mean_durations import Difference, Duration, GroupSeconds, compare_groups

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
    """Strict scores, and the seconds of each phase as labelled and as predicted, which are a study's figures."""
    groups, seconds, first_scores = dict[str, dict[str, Any]](), {}, dict[str, Estimate]()
    for group, members in grouping.members.items():
        videos = sorted(members)
        whole = [video for video in videos if np.mean(runs[0][video][0] >= 0) >= LEAST_LABELLED]
        scores = _strict_scores(_only(runs, videos), rules, bootstrap)
        strict = {measure: _describe_score(score, first_scores.get(measure)) for measure, score in scores.items()}
        groups[group] = {"videos": videos, "videos_with_durations": whole, "strict": strict, "durations": {}}
        first_scores = first_scores or scores
        seconds[group] = _seconds(_only(runs, whole), rules)
    for phase, group, duration, difference in compare_groups(seconds, phases):
        side = "labelled" if duration.basis == "checked" else "predicted"
        groups[group]["durations"].setdefault(phase, {})[side] = _describe_duration(duration, difference)
    return {"by": grouping.by, "against": next(iter(groups)), "groups": groups}


def _only(runs: Sequence[Videos], videos: Sequence[str]) -> list[Videos]:
    return [{video: run[video] for video in videos} for run in runs]


def _strict_scores(runs: Sequence[Videos], rules: Rules, bootstrap: Bootstrap) -> dict[str, Estimate]:
    scores = [score_frames(run, "strict", rules) for run in runs]
    return {
        measure: bootstrap.over_runs([partial(run.overall, measure) for run in scores], scores[0].videos)
        for measure in ALL_MEASURES
    }


def _seconds(runs: Sequence[Videos], rules: Rules) -> GroupSeconds:
    true, predicted = phase_seconds(runs, rules)
    return GroupSeconds.apart(true, predicted.mean(axis=0))


def _describe_score(score: Estimate, of_first_group: Estimate | None) -> dict[str, Any]:
    against = {"against_first": (score - of_first_group).as_difference()} if of_first_group else {}
    return {"mean": score.value, "interval": score.percent_interval(), **against}


def _describe_duration(duration: Duration, difference: Difference | None) -> dict[str, Any]:
    described: dict[str, Any] = {
        "n": duration.n,
        "median": duration.median,
        "quartiles": list(duration.quartiles),
        "mean": duration.mean,
        "interval": list(duration.interval or (None, None)),
    }
    if difference:
        described["against_first"] = {
            "difference": difference.seconds,
            "interval": list(difference.interval or (None, None)),
            "p_value": difference.p_value,
        }
    return described
