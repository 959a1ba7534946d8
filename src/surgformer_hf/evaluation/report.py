"""Everything that `surgformer score` reports, as the object that `--json` prints."""

from collections.abc import Sequence
from typing import Any

from .bootstrap import Bootstrap, interval, p_value
from .frame_scores import (
    AVERAGING,
    MEASURES,
    PHASE_MEASURES,
    FrameScores,
    Rules,
    Videos,
    defined_mean,
    defined_std,
    score_frames,
    to_plain,
)
from .protocols import PROTOCOLS
from .segment_scores import confusion_matrix, score_segments

FORMAT_VERSION = 1


def build_report(
    runs: Sequence[Videos], baselines: Sequence[Videos], phases: Sequence[str], rules: Rules, bootstrap: Bootstrap
) -> dict[str, Any]:
    """Score one or more runs of a method on the same videos, and compare them with a baseline's runs, if any."""
    names = sorted(runs[0])
    if any(sorted(other) != names for other in [*runs, *baselines]):
        raise ValueError("every run, and every run of the baseline, must cover the same videos")
    can_resample = len(names) > 1 and bootstrap.draws > 0
    if baselines and not can_resample:
        raise ValueError("a comparison needs at least two videos, and bootstrap draws")

    scores = {protocol: [score_frames(run, protocol, rules) for run in runs] for protocol in PROTOCOLS}
    each_run: list[dict[str, Any]] = [
        {protocol: scores[protocol][index].summary() for protocol in PROTOCOLS}
        | {"segments": score_segments(run, rules), "confusion_matrix": confusion_matrix(run, len(phases))}
        for index, run in enumerate(runs)
    ]
    truths = [truth for truth, _ in runs[0].values()]
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "phases": list(phases),
        "videos": names,
        "scored_seconds": sum((truth >= 0).sum() for truth in truths) / rules.fps,
        "unlabelled_seconds": sum((truth < 0).sum() for truth in truths) / rules.fps,
        "settings": vars(rules) | {"bootstrap_draws": bootstrap.draws, "seed": bootstrap.seed},
        "averaging": AVERAGING | {"segments": "mean over videos, with nothing forgiven; ± is over videos"},
    }
    if len(runs) == 1:
        report |= each_run[0]
    else:
        report |= {protocol: _over_runs([run[protocol] for run in each_run]) for protocol in PROTOCOLS}
        report |= {"runs": each_run}
        report["averaging"] = {"top level": "mean of the runs; ± is over runs", "each of runs": report["averaging"]}
    if can_resample:
        report["intervals"] = {
            protocol: {measure: interval(bootstrap.resample(scores[protocol], measure)) for measure in MEASURES}
            for protocol in PROTOCOLS
        }
    if baselines:
        report["comparison"] = {
            protocol: _compare(scores[protocol], [score_frames(run, protocol, rules) for run in baselines], bootstrap)
            for protocol in PROTOCOLS
        }
    return to_plain(report)


def _over_runs(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for measure in (*MEASURES, "pooled_accuracy"):
        values = [summary[measure] for summary in summaries]
        result |= {measure: defined_mean(values), f"{measure}_std": defined_std(values)}
    for key in (f"{measure}_per_phase" for measure in PHASE_MEASURES):
        result[key] = defined_mean([summary[key] for summary in summaries], axis=0)
    return result


def _compare(ours: Sequence[FrameScores], theirs: Sequence[FrameScores], bootstrap: Bootstrap) -> dict[str, Any]:
    result = {}
    for measure in MEASURES:
        own, other = (defined_mean([run.overall(measure) for run in runs]) for runs in (ours, theirs))
        differences = bootstrap.resample(ours, measure) - bootstrap.resample(theirs, measure)
        result[measure] = {
            "baseline": other,
            "difference": own - other,
            "interval": interval(differences),
            "p_value": p_value(differences),
        }
    return result
