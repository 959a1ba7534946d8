"""One method's scores as tables. They show only what a report holds, so one stored earlier gives the tables it had."""

from ..tables import Table
from . import cells
from .cells import AVERAGING, DEVIATIONS, Scores, figure, interval, joined, with_deviations
from .group_tables import duration_table, group_tables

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


def report_tables(report: Scores, protocol: str = "strict", per_video: bool = False) -> list[Table]:
    """All tables of a report; those by phase and by video are for one `protocol`."""
    has_runs = "runs" in report
    tables = [protocol_table(report, heading(report), protocol)]
    if "intervals" in report:
        tables.append(_interval_table(report, protocol))
    if "per_video" in report[protocol]:
        tables.append(_phase_table(report, protocol))
    if not has_runs:
        tables.append(_segment_table(report["segments"]))
    if "durations" in report:
        tables.append(duration_table(report))
    if per_video and "per_video" in report[protocol]:
        tables.append(_video_table(report, protocol))
    if "by_group" in report:
        tables += group_tables(report)
    if "comparison" in report:
        tables.append(_comparison_table(report, protocol))
    return marked_if_flattered(tables, report)


def marked_if_flattered(tables: list[Table], report: Scores) -> list[Table]:
    """Any one table may be copied into a paper."""
    if not cells.is_flattered(report):
        return tables
    return [table._replace(title=f"{table.title}; {cells.SEEN_MARK}") for table in tables]


def protocol_table(scores: Scores, title: str, asked: str = "strict") -> Table:
    titles, protocols = _titles(scores), cells.shown_protocols(scores, asked)
    header = ["Protocol", *titles.values()]
    rows = [[protocol, *with_deviations(scores[protocol], titles)] for protocol in protocols]
    if "runs" in scores:
        title += f"; {len(scores['runs'])} runs"
        averaging = "Each figure is then the mean of the runs, and ± is over runs."
    else:
        header.append("Pooled")
        rows = [[*row, figure(scores[row[0]]["pooled_accuracy"])] for row in rows]
        averaging = f"{DEVIATIONS} Pooled is accuracy over all frames."
    note = joined(
        AVERAGING,
        averaging,
        cells.protocol_note(scores, asked),
        _misses_note(scores),
        cells.later_frames_note(scores),
        cells.warnings_note(scores.get("warnings", ())),
        cells.trail_note(scores["trail"]) if "trail" in scores else "",
    )
    return Table(title, header, rows, note)


def heading(report: Scores) -> str:
    seconds = f"{report['scored_seconds']:.0f} s scored, {report['unlabelled_seconds']:.0f} s unlabelled"
    kind = "; NOT ONLINE" if report["uses_later_frames"] else ""
    return f"{cells.counted(len(report['videos']), 'video')}, {seconds}{kind}"


def _titles(scores: Scores) -> dict[str, str]:
    return {measure: title for measure, title in cells.TITLES.items() if measure in scores["strict"]}


def _interval_table(report: Scores, asked: str) -> Table:
    titles = _titles(report)
    rows = [
        [protocol, *(interval(report["intervals"][protocol][measure]) for measure in titles)]
        for protocol in cells.shown_protocols(report, asked)
    ]
    return Table("95% intervals", ["Protocol", *titles.values()], rows, f"{AVERAGING} {cells.resampling_note(report)}")


def _phase_table(report: Scores, protocol: str) -> Table:
    titles = {measure: title for measure, title in _titles(report).items() if measure != "accuracy"}
    rows = [
        [phase, *(figure(report[protocol][f"{measure}_per_phase"][index]) for measure in titles)]
        for index, phase in enumerate(report["phases"])
    ]
    note = f"Percentages, averaged over the videos that have the phase{_over_runs(report)}."
    return Table(f"By phase, {protocol}", ["Phase", *titles.values()], rows, note)


def _segment_table(segments: Scores) -> Table:
    rows = [list(row) for row in zip(_SEGMENT_ROWS.values(), with_deviations(segments, _SEGMENT_ROWS), strict=True)]
    return Table("Segments, strict", ["Measure", "Mean"], rows, "Means over videos; ± is the deviation over videos.")


def _video_table(report: Scores, protocol: str) -> Table:
    titles, seen = _titles(report), set(report.get("seen_videos", ()))
    rows = [
        [f"{video} (seen)" if video in seen else video, *(figure(own[measure]) for measure in titles)]
        for video, own in report[protocol]["per_video"].items()
    ]
    note = f"Percentages; all but accuracy are averaged over the phases that the video has{_over_runs(report)}."
    return Table(f"By video, {protocol}", ["Video", *titles.values()], rows, note)


def _comparison_table(report: Scores, asked: str) -> Table:
    rows = [
        [
            f"{protocol} {measure}",
            figure(report[protocol][measure]),
            figure(figures["baseline"]),
            figure(figures["difference"], "+.2f"),
            interval(figures["interval"]),
            figure(figures["p_value"], ".4f"),
        ]
        for protocol in cells.shown_protocols(report, asked)
        for measure, figures in report["comparison"][protocol].items()
    ]
    pairing = "Both methods get the same draws; p is two-sided and uncorrected."
    header = ["Measure", "Predictions", "Baseline", "Difference", "95% interval", "p"]
    return Table("Paired comparison", header, rows, joined(AVERAGING, cells.resampling_note(report), pairing))


def _misses_note(scores: Scores) -> str:
    if not (missed := scores["strict"].get("missed_phases")):
        return ""
    return (
        f"{cells.counted(round(missed, 1), 'time')}, a video's phase was never hit: as published, F1 leaves those "
        "out, and precision does if the phase was never predicted; F1 with misses counts them."
    )


def _over_runs(report: Scores) -> str:
    return ", then over runs" if "runs" in report else ""
