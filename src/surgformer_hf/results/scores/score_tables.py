"""Scores as tables, of one method or of several side by side.

They show only what a report holds, so one that was stored earlier gives the tables that it had.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from ..tables import Table
from . import cells
from .cells import AVERAGING, DEVIATIONS, Scores, figure, interval, joined, row_name, with_deviations
from .group_tables import group_tables

PREDICTIONS, BASELINE = "Predictions", "Baseline"

Methods = Mapping[str, Scores]
"""Each method's report, by its name. One that stands alone has no name."""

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
    """All tables of what `score --json` prints; those by phase and by video are for one `protocol`."""
    if "baseline" in report:
        methods, differences = {BASELINE: report["baseline"], PREDICTIONS: report}, {PREDICTIONS: report["comparison"]}
    else:
        methods, differences = report.get("methods", {"": report}), report.get("differences", {})
    first = next(iter(methods.values()))
    tables = (
        [protocol_table(report, _heading(report), protocol)] if "" in methods else _rankings(report, methods, protocol)
    )
    if differences:
        tables.append(_difference_table(report, methods, differences, protocol))
    if "intervals" in first:
        tables.append(_interval_table(methods, protocol))
    if "per_video" in first[protocol]:
        tables.append(_phase_table(methods, protocol))
    tables.append(_segment_table(methods))
    if "durations" in first:
        tables.append(_duration_table(methods))
    if per_video and "per_video" in first[protocol]:
        tables.append(_video_table(methods, protocol))
    if "by_group" in first:
        tables += [table for name, scores in methods.items() for table in group_tables(scores, name)]
    return marked_if_flattered(tables, first)


def marked_if_flattered(tables: list[Table], report: Scores) -> list[Table]:
    """Say in each title that seen videos were scored, since any one table may be copied into a paper."""
    if not cells.is_flattered(report):
        return tables
    return [table._replace(title=f"{table.title}; {cells.SEEN_MARK}") for table in tables]


def protocol_table(scores: Scores, title: str, asked: str = "strict") -> Table:
    """One method's scores, with a row for each protocol."""
    titles, protocols = _titles(scores, asked), cells.shown_protocols(scores, asked)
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
        _misses_note([scores]),
        cells.later_frames_note(scores),
        _report_notes(scores),
    )
    return Table(title, header, rows, note)


def _rankings(report: Scores, methods: Methods, asked: str) -> list[Table]:
    """For each protocol, a row for each method. `relaxed_fixed` gets a table only if it is asked for."""
    protocols = cells.shown_protocols(next(iter(methods.values())), asked)
    return [_ranking(report, methods, each, asked) for each in protocols if each in ("strict", "relaxed", asked)]


def _ranking(report: Scores, methods: Methods, protocol: str, asked: str) -> Table:
    first, published = next(iter(methods.values())), report.get("published", {}).get(protocol, {})
    titles = _titles(first, asked)
    computed = {row_name(name, scores): scores[protocol] for name, scores in methods.items()}
    quoted = {f"{name} (its paper's)": figures for name, figures in published.items()}
    rows = [[name, *with_deviations(figures, titles, ".1f")] for name, figures in (computed | quoted).items()]
    columns = [[figures[measure] for figures in computed.values()] for measure in titles]
    bold = {(row, column) for column, values in enumerate(columns, start=1) for row in _best(values)}
    note = joined(
        AVERAGING,
        DEVIATIONS,
        *(
            f"{name} is the mean of {len(scores['runs'])} runs, and ± is over runs."
            for name, scores in methods.items()
            if "runs" in scores
        ),
        _misses_note(methods.values()),
        cells.protocol_note(first, asked) if protocol != "strict" or first["relaxed_caveat"] else "",
        *(f"† {name}: {remark}" for name, scores in methods.items() if (remark := cells.later_frames_note(scores))),
        "A paper's own figures are for the standard test split, and were not computed here." if published else "",
        _report_notes(report),
    )
    title = f"{protocol.capitalize()} scores; {_heading({**first, 'uses_later_frames': False})}"
    return Table(title, ["Method", *titles.values()], rows, note, bold, rule_above=len(methods))


def _difference_table(report: Scores, methods: Methods, differences: Methods, protocol: str) -> Table:
    def row(method: str, measure: str) -> list[str]:
        compared = differences[method][protocol][measure]
        figures = figure(compared["difference"], "+.2f"), interval(compared["interval"], "+.2f")
        return [row_name(method, methods[method]), cells.TITLES[measure], *figures, cells.p_value(compared["p_value"])]

    note = joined(
        f"Each method minus {next(iter(methods))}, in points.",
        cells.resampling_note(report),
        "All methods get the same draws; p is two-sided and uncorrected.",
    )
    rows = [row(method, measure) for method in differences for measure in cells.TITLES]
    header = ["Method", "Measure", "Difference", "95% interval", "p"]
    return Table(f"Paired differences, {protocol}", header, rows, note)


def _interval_table(methods: Methods, asked: str) -> Table:
    first = next(iter(methods.values()))
    titles = _titles(first, asked)

    def rows(scores: Scores) -> Iterator[list[str]]:
        for protocol in cells.shown_protocols(scores, asked):
            yield [protocol, *(interval(scores["intervals"][protocol][measure]) for measure in titles)]

    note = f"{AVERAGING} {cells.resampling_note(first)}"
    return _stacked("95% intervals", ["Protocol", *titles.values()], methods, map(rows, methods.values()), note)


def _phase_table(methods: Methods, protocol: str) -> Table:
    first = next(iter(methods.values()))
    titles = {measure: title for measure, title in _titles(first, protocol).items() if measure != "accuracy"}

    def rows(scores: Scores) -> Iterator[list[str]]:
        for index, phase in enumerate(scores["phases"]):
            yield [phase, *(figure(scores[protocol][f"{measure}_per_phase"][index]) for measure in titles)]

    note = f"Percentages, averaged over the videos that have the phase{_over_runs(methods)}."
    return _stacked(f"By phase, {protocol}", ["Phase", *titles.values()], methods, map(rows, methods.values()), note)


def _video_table(methods: Methods, protocol: str) -> Table:
    titles = _titles(next(iter(methods.values())), protocol)

    def rows(scores: Scores) -> Iterator[list[str]]:
        for video, figures in scores[protocol]["per_video"].items():
            name = f"{video} (seen)" if video in scores.get("seen_videos", ()) else video
            yield [name, *(figure(figures[measure]) for measure in titles)]

    note = f"Percentages; all but accuracy are averaged over the phases that the video has{_over_runs(methods)}."
    return _stacked(f"By video, {protocol}", ["Video", *titles.values()], methods, map(rows, methods.values()), note)


def _segment_table(methods: Methods) -> Table:
    def column(scores: Scores) -> list[str]:
        if "runs" not in scores:
            return with_deviations(scores["segments"], _SEGMENT_ROWS)
        by_measure = ([run["segments"][measure] for run in scores["runs"]] for measure in _SEGMENT_ROWS)
        return [figure(None if None in values else fmean(values)) for values in by_measure]

    rows = [list(row) for row in zip(_SEGMENT_ROWS.values(), *map(column, methods.values()), strict=True)]
    header = ["Measure", *(row_name(name, scores) if name else "Mean" for name, scores in methods.items())]
    note = f"Means over videos{_over_runs(methods)}; ± is the deviation over videos."
    return Table("Segments, strict", header, rows, note)


def _duration_table(methods: Methods) -> Table:
    def rows(scores: Scores) -> Iterator[list[str]]:
        for phase, errors in scores["durations"].items():
            limits = errors["limits_of_agreement"]
            yield [
                phase,
                str(errors["videos"]),
                figure(errors["true_seconds"], ".0f"),
                cells.with_interval(errors["bias_seconds"], errors["bias_interval"], "+z.0f"),
                "–" if None in limits else interval(limits, "+z.0f"),
                f"{round(errors['missed'], 1):g}",
                f"{round(errors['invented'], 1):g}",
            ]

    header = ["Phase", "Videos", "True (s)", "Bias (s)", "Limits of agreement (s)", "Missed", "Invented"]
    note = (
        "Bias is the mean of predicted minus true seconds, where either side has the phase, with its 95% interval. "
        "The limits lie 1.96 deviations to each side. Missed and invented count the videos in which only one side "
        "has the phase. Only labelled seconds count."
    )
    return _stacked("Durations", header, methods, map(rows, methods.values()), note)


def _stacked(
    title: str, header: list[str], methods: Methods, rows_by_method: Iterable[Iterable[list[str]]], note: str
) -> Table:
    """The methods' rows in turn, so that those to be compared lie together. Methods with names get a column."""
    if "" in methods:
        return Table(title, header, [row for rows in rows_by_method for row in rows], note)
    names = [row_name(*method) for method in methods.items()]
    rows = [
        [subject, name, *figures]
        for alike in zip(*rows_by_method, strict=True)
        for name, (subject, *figures) in zip(names, alike, strict=True)
    ]
    return Table(title, [header[0], "Method", *header[1:]], rows, note)


def _heading(report: Scores) -> str:
    seconds = f"{report['scored_seconds']:.0f} s scored, {report['unlabelled_seconds']:.0f} s unlabelled"
    kind = "; NOT ONLINE" if report["uses_later_frames"] else ""
    return f"{cells.counted(len(report['videos']), 'video')}, {seconds}{kind}"


def _titles(scores: Scores, asked: str) -> dict[str, str]:
    """The columns. The F1 that flatters is shown only with the protocol that is there to compare with papers."""
    titles = {measure: title for measure, title in cells.TITLES.items() if measure in scores["strict"]}
    if "f1_with_misses" not in titles:
        return titles | {"f1": "F1"}
    return titles | {"f1": "F1 as published"} if asked == "relaxed" else titles


def _misses_note(methods: Iterable[Scores]) -> str:
    if not (missed := sum(scores["strict"].get("missed_phases", 0) for scores in methods)):
        return ""
    return (
        f"{cells.counted(round(missed, 1), 'time')}, a video's phase was never hit. F1 counts those as 0, where "
        "published tables leave them out; precision leaves out a phase that was never predicted."
    )


def _report_notes(report: Scores) -> str:
    trail = cells.trail_note(report["trail"]) if "trail" in report else ""
    return joined(cells.warnings_note(report.get("warnings", ())), trail)


def _over_runs(methods: Methods) -> str:
    return ", then over runs" if any("runs" in scores for scores in methods.values()) else ""


def _best(values: Sequence[float | None]) -> list[int]:
    """The places of those that are printed as the highest, unless all are."""
    printed = [-1 if value is None else round(value, 1) for value in values]
    return [place for place, value in enumerate(printed) if min(printed) < value == max(printed)]
