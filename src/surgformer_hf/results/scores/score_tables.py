"""Scores as tables. They show only what a report holds, so one that was stored earlier gives the tables it had."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...evaluation.protocols import PROTOCOLS
from ..exports import OFFLINE_NOTE
from ..tables import Table, latex, markdown, print_tables

__all__ = ["Table", "latex", "markdown", "print_tables", "protocol_table", "report_tables"]

Scores = Mapping[str, Any]

_TITLES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "jaccard": "Jaccard",
    "f1": "F1",
    "f1_with_misses": "F1 with misses",
}
_AVERAGING = (
    "Percentages. Accuracy is the mean over videos; the others average each phase over the videos that have it, "
    "then the phases."
)
_DEVIATIONS = "± is the deviation over videos for accuracy and F1, and over phases for the rest."
_SEGMENT_ROWS = {
    "edit": "Edit score (%)",
    "f1_at_10": "F1 at 10% overlap (%)",
    "f1_at_25": "F1 at 25% overlap (%)",
    "f1_at_50": "F1 at 50% overlap (%)",
    "transition_error_seconds": "Transition error (s)",
    "missed_transitions": "True transitions missed",
    "duration_error_seconds": "Phase duration error (s)",
    "predicted_segments": "Segments, predicted",
    "true_segments": "Segments, true",
}


def protocol_table(scores: Scores, title: str) -> Table:
    titles = _titles(scores)
    rows = [[p, *_with_deviations(scores[p], titles), _figure(scores[p]["pooled_accuracy"])] for p in PROTOCOLS]
    note = f"{_AVERAGING} {_DEVIATIONS} Pooled is accuracy over all frames. {_protocol_note(scores)}"
    return Table(title, ["Protocol", *titles.values(), "Pooled"], rows, note)


def report_tables(report: Scores, protocol: str = "strict", per_video: bool = False) -> list[Table]:
    """All tables of a report; those by phase and by video are for one `protocol`."""
    has_runs = "runs" in report
    tables = [_runs_table(report) if has_runs else protocol_table(report, _heading(report))]
    if "intervals" in report:
        tables.append(_interval_table(report))
    if not has_runs:
        tables += [_phase_table(report, protocol), _segment_table(report["segments"])]
    elif "per_video" in report[protocol]:
        tables.append(_phase_table(report, protocol))
    if per_video and "per_video" in report[protocol]:
        tables.append(_video_table(report, protocol))
    if "comparison" in report:
        tables.append(_comparison_table(report))
    if remarks := report.get("warnings"):
        tables[0] = tables[0]._replace(note=" ".join([tables[0].note, *(f"Warning: {remark}." for remark in remarks)]))
    return tables


def _titles(scores: Scores) -> dict[str, str]:
    return {measure: title for measure, title in _TITLES.items() if measure in scores["strict"]}


def _runs_table(report: Scores) -> Table:
    titles = _titles(report)
    rows = [[protocol, *_with_deviations(report[protocol], titles)] for protocol in PROTOCOLS]
    note = f"{_AVERAGING} Each figure is then the mean of the runs, and ± is over runs. {_protocol_note(report)}"
    return Table(f"{_heading(report)}; {len(report['runs'])} runs", ["Protocol", *titles.values()], rows, note)


def _interval_table(report: Scores) -> Table:
    titles = _titles(report)
    rows = [[p, *(_interval(report["intervals"][p][measure]) for measure in titles)] for p in PROTOCOLS]
    return Table("95% intervals", ["Protocol", *titles.values()], rows, f"{_AVERAGING} {_resampling(report)}")


def _phase_table(report: Scores, protocol: str) -> Table:
    titles = {measure: title for measure, title in _titles(report).items() if measure != "accuracy"}
    rows = [
        [phase, *(_figure(report[protocol][f"{measure}_per_phase"][index]) for measure in titles)]
        for index, phase in enumerate(report["phases"])
    ]
    note = f"Percentages, averaged over the videos that have the phase{_over_runs(report)}."
    return Table(f"By phase, {protocol}", ["Phase", *titles.values()], rows, note)


def _segment_table(segments: Scores) -> Table:
    rows = [list(row) for row in zip(_SEGMENT_ROWS.values(), _with_deviations(segments, _SEGMENT_ROWS), strict=True)]
    return Table("Segments, strict", ["Measure", "Mean"], rows, "Means over videos; ± is the deviation over videos.")


def _video_table(report: Scores, protocol: str) -> Table:
    titles = _titles(report)
    rows = [[video, *(_figure(own[m]) for m in titles)] for video, own in report[protocol]["per_video"].items()]
    note = f"Percentages; all but accuracy are averaged over the phases that the video has{_over_runs(report)}."
    return Table(f"By video, {protocol}", ["Video", *titles.values()], rows, note)


def _comparison_table(report: Scores) -> Table:
    comparison = report["comparison"]
    rows = [
        [
            f"{protocol} {measure}",
            _figure(report[protocol][measure]),
            _figure(figures["baseline"]),
            _figure(figures["difference"], "+.2f"),
            _interval(figures["interval"]),
            _figure(figures["p_value"], ".4f"),
        ]
        for protocol in PROTOCOLS
        for measure, figures in comparison[protocol].items()
    ]
    note = f"{_AVERAGING} {_resampling(report)} Both methods get the same draws; p is two-sided and uncorrected."
    header = ["Measure", "Predictions", "Baseline", "Difference", "95% interval", "p"]
    return Table("Paired comparison", header, rows, note)


def _heading(report: Scores) -> str:
    count, unlabelled = len(report["videos"]), report["unlabelled_seconds"]
    heading = (
        f"{count} video{'s' * (count > 1)}, {report['scored_seconds']:.0f} s scored, {unlabelled:.0f} s unlabelled"
    )
    return heading + ("; NOT ONLINE" if report["uses_later_frames"] else "")


def _protocol_note(scores: Scores) -> str:
    settings = scores["settings"]
    table = "by Cholec80's table" if settings["forgiveness"] == "cholec80" else "of ±1 phase"
    note = (
        f"Scored at {settings['fps']:g} fps. The relaxed protocols forgive errors {table} within "
        f"{settings['tolerance_seconds']:g} s of a transition; relaxed keeps the published script's fault."
    )
    if missed := scores["strict"].get("missed_phases"):
        note += (
            f" {round(missed, 1):g} time{'s' * (missed != 1)}, a video's phase was never hit: as published, "
            "F1 leaves those out, and precision does if the phase was never predicted; F1 with misses counts them."
        )
    return f"{note} {OFFLINE_NOTE}" if scores.get("uses_later_frames") else note


def _resampling(report: Scores) -> str:
    settings = report["settings"]
    drawn = settings.get("resampled", "videos")
    return f"Percentile bootstrap over {drawn}, {settings['bootstrap_draws']} draws, seed {settings['seed']}."


def _over_runs(report: Scores) -> str:
    return ", then over runs" if "runs" in report else ""


def _figure(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)


def _with_deviations(scores: Scores, measures: Iterable[str]) -> list[str]:
    figures = ((_figure(scores[measure]), scores[f"{measure}_std"]) for measure in measures)
    return [value if deviation is None else f"{value} ± {deviation:.2f}" for value, deviation in figures]


def _interval(bounds: Sequence[float | None]) -> str:
    return f"{_figure(bounds[0])} to {_figure(bounds[1])}"
