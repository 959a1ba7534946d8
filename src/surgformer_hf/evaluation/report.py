"""Everything that `surgformer score` reports, as the object that `--json` prints."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..storage.files import digest
from ..timeline import UNLABELLED, Timeline
from .bootstrap import Bootstrap, Figure
from .durations import score_durations
from .frame_scores import (
    ALL_MEASURES,
    ALL_PHASE_MEASURES,
    AVERAGING,
    FrameScores,
    Rules,
    Videos,
    defined_mean,
    defined_std,
    relaxed_caveat,
    score_frames,
    to_plain,
)
from .groups import Grouping, score_groups
from .protocols import PROTOCOLS
from .segment_scores import confusion_matrix, score_segments

FORMAT_VERSION = 1

Pairs = Mapping[str, tuple[Timeline, Timeline]]
"""One run's truth and prediction, of equal length, by video."""


def score_runs(
    runs: Sequence[Pairs], rules: Rules, bootstrap: Bootstrap, grouping: Grouping | None = None
) -> dict[str, Any]:
    """Score one or more runs of a method on the same videos."""
    ids, names = _phase_ids(runs), sorted(runs[0])
    truths = [truth for truth, _ in runs[0].values()]
    phases = truths[0].phase_names
    scores = {protocol: [score_frames(run, protocol, rules) for run in ids] for protocol in PROTOCOLS}
    each_run: list[dict[str, Any]] = [
        {protocol: scores[protocol][index].summary() for protocol in PROTOCOLS}
        | {"segments": score_segments(run, rules), "confusion_matrix": confusion_matrix(run, len(phases))}
        for index, run in enumerate(ids)
    ]
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "phases": list(phases),
        "videos": names,
        "scored_seconds": sum((truth.phase_ids != UNLABELLED).sum() for truth in truths) / rules.fps,
        "unlabelled_seconds": sum((truth.phase_ids == UNLABELLED).sum() for truth in truths) / rules.fps,
        **_later_frames(runs),
        "settings": vars(rules) | resampling_settings(bootstrap, names, len(runs)),
        "averaging": AVERAGING | {"segments": "mean over videos, with nothing forgiven; ± is over videos"},
        "relaxed_caveat": relaxed_caveat(ids[0], rules),
        "warnings": [],
    }
    if len(runs) == 1:
        report |= each_run[0]
    else:
        report |= {protocol: _over_runs([run[protocol] for run in each_run]) for protocol in PROTOCOLS}
        report |= {"runs": each_run}
        report["averaging"] = {"top level": "mean of the runs; ± is over runs", "each of runs": report["averaging"]}
    if bootstrap.can_resample(names):
        report["intervals"] = {
            protocol: {
                measure: bootstrap.over_runs(_figures(scores[protocol], measure), names).percent_interval()
                for measure in ALL_MEASURES
            }
            for protocol in PROTOCOLS
        }
    report["durations"] = score_durations(ids, phases, rules, bootstrap)
    if grouping:
        report["by_group"] = score_groups(ids, grouping, phases, rules, bootstrap)
    return to_plain(report)


def compare(runs: Sequence[Pairs], baselines: Sequence[Pairs], rules: Rules, bootstrap: Bootstrap) -> dict[str, Any]:
    """By protocol and measure, a method's paired difference from another on the same videos."""
    ids, names = _phase_ids([*runs, *baselines]), sorted(runs[0])
    # Chance alone lets one of two equal methods win on every operation this often: half the time, if there are two.
    least_p = 0.5 ** (len(bootstrap.operations(names)) - 1)
    comparison: dict[str, Any] = {"baseline_uses_later_frames": _later_frames(baselines)["uses_later_frames"]}
    for protocol in PROTOCOLS:
        scores = [score_frames(run, protocol, rules) for run in ids]
        ours, theirs = scores[: len(runs)], scores[len(runs) :]
        comparison[protocol] = {
            measure: {"baseline": defined_mean([run.overall(measure) for run in theirs])}
            | bootstrap.over_runs(_figures(ours, measure), names, _figures(theirs, measure)).as_difference(least_p)
            for measure in ALL_MEASURES
        }
    return to_plain(comparison)


def resampling_settings(bootstrap: Bootstrap, videos: Sequence[str], runs: int = 1) -> dict[str, Any]:
    settings: dict[str, Any] = {"bootstrap_draws": bootstrap.draws, "seed": bootstrap.seed}
    if bootstrap.draws:
        settings["operations"] = len(bootstrap.operations(videos))
    if bootstrap.can_resample(videos):
        drawn = "videos" if settings["operations"] == len(videos) else "groups of videos"
        settings["resampled"] = f"{drawn} and runs" if runs > 1 else drawn
    return settings


def labels_digest(timelines: Iterable[Timeline]) -> str:
    """It changes with any label, and not with the videos' names or order, so it can be published."""

    def of_video(timeline: Timeline) -> str:
        up_to_last_label = np.trim_zeros(timeline.phase_ids - UNLABELLED, "b").astype("<i2")
        return digest(timeline.phase_names, timeline.fps * 1.0, hashlib.sha256(up_to_last_label.tobytes()).hexdigest())

    return digest(sorted(map(of_video, timelines)))


def _phase_ids(runs: Sequence[Pairs]) -> list[Videos]:
    if any(run.keys() != runs[0].keys() for run in runs):
        raise InputError("every run of every method must cover the same videos")
    return [{name: (truth.phase_ids, answer.phase_ids) for name, (truth, answer) in run.items()} for run in runs]


def _figures(runs: Sequence[FrameScores], measure: str) -> list[Figure]:
    return [partial(run.overall, measure) for run in runs]


def _later_frames(runs: Sequence[Pairs]) -> dict[str, Any]:
    def described(uses_later_frames: bool, delay: int) -> str:
        return f"has a delay of {delay} s" if delay else "uses later frames" if uses_later_frames else "is online"

    kinds = {(answer.uses_later_frames, answer.delay): name for pairs in runs for name, (_, answer) in pairs.items()}
    if len(kinds) > 1:
        one, other, *_ = (f"{kinds[kind]} {described(*kind)}" for kind in sorted(kinds, reverse=True))
        raise InputError(f"the prediction for {one} and that for {other}; score the two kinds apart")
    return dict(zip(("uses_later_frames", "delay"), next(iter(kinds)), strict=True))


def _over_runs(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for measure in (*ALL_MEASURES, "pooled_accuracy"):
        values = [summary[measure] for summary in summaries]
        result |= {measure: defined_mean(values), f"{measure}_std": defined_std(values)}
    for key in (f"{measure}_per_phase" for measure in ALL_PHASE_MEASURES):
        result[key] = defined_mean([summary[key] for summary in summaries], axis=0)
    result["missed_phases"] = defined_mean([summary["missed_phases"] for summary in summaries])
    result["per_video"] = {
        video: {key: defined_mean([run["per_video"][video][key] for run in summaries], axis=0) for key in scores}
        for video, scores in summaries[0]["per_video"].items()
    }
    return result
