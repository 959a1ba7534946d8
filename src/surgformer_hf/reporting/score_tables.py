"""Scores as tables, for the terminal, Markdown and LaTeX."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..evaluation.frame_scores import MEASURES, PHASE_MEASURES
from ..evaluation.protocols import PROTOCOLS
from .exports import OFFLINE_NOTE

Scores = Mapping[str, Any]

_TITLES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "jaccard": "Jaccard", "f1": "F1"}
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


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


def protocol_table(scores: Scores, title: str) -> Table:
    rows = [
        [
            protocol,
            *(_with_deviation(scores[protocol][m], scores[protocol][f"{m}_std"]) for m in MEASURES),
            _figure(scores[protocol]["pooled_accuracy"]),
        ]
        for protocol in PROTOCOLS
    ]
    note = f"{_AVERAGING} {_DEVIATIONS} Pooled is accuracy over all frames. {_protocol_note(scores)}"
    return Table(title, ["Protocol", *_TITLES.values(), "Pooled"], rows, note)


def report_tables(report: Scores, protocol: str, per_video: bool) -> list[Table]:
    """All tables of a report; those by phase and by video are for one `protocol`."""
    runs = report.get("runs")
    tables = [_runs_table(report)] if runs else _single_run_tables(report, protocol, per_video)
    if "intervals" in report:
        rows = [[p, *(_interval(report["intervals"][p][m]) for m in MEASURES)] for p in PROTOCOLS]
        note = f"{_AVERAGING} {_resampling(report)}"
        tables.insert(1, Table("95% intervals", ["Protocol", *_TITLES.values()], rows, note))
    if "comparison" in report:
        tables.append(_comparison_table(report))
    return tables


def _single_run_tables(report: Scores, protocol: str, per_video: bool) -> list[Table]:
    scores, segments = report[protocol], report["segments"]
    by_phase = [
        [phase, *(_figure(scores[f"{measure}_per_phase"][index]) for measure in PHASE_MEASURES)]
        for index, phase in enumerate(report["phases"])
    ]
    by_segment = [[name, _with_deviation(segments[key], segments[f"{key}_std"])] for key, name in _SEGMENT_ROWS.items()]
    tables = [
        protocol_table(report, _heading(report)),
        Table(
            f"By phase, {protocol}",
            ["Phase", *(_TITLES[measure] for measure in PHASE_MEASURES)],
            by_phase,
            "Percentages, averaged over the videos that have the phase.",
        ),
        Table(
            "Segments, strict", ["Measure", "Mean"], by_segment, "Means over videos; ± is the deviation over videos."
        ),
    ]
    if per_video:
        rows = [[video, *(_figure(own[m]) for m in MEASURES)] for video, own in scores["per_video"].items()]
        note = "Percentages; all but accuracy are averaged over the phases that the video has."
        tables.append(Table(f"By video, {protocol}", ["Video", *_TITLES.values()], rows, note))
    return tables


def _runs_table(report: Scores) -> Table:
    rows = [[p, *(_with_deviation(report[p][m], report[p][f"{m}_std"]) for m in MEASURES)] for p in PROTOCOLS]
    note = f"{_AVERAGING} Each figure is then the mean of the runs, and ± is over runs. {_protocol_note(report)}"
    return Table(f"{_heading(report)}; {len(report['runs'])} runs", ["Protocol", *_TITLES.values()], rows, note)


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
    return f"{note} {OFFLINE_NOTE}" if scores.get("uses_later_frames") else note


def _resampling(report: Scores) -> str:
    settings = report["settings"]
    return f"Percentile bootstrap over videos, {settings['bootstrap_draws']} draws, seed {settings['seed']}."


def _figure(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)


def _with_deviation(value: float | None, deviation: float | None) -> str:
    return _figure(value) if deviation is None else f"{_figure(value)} ± {deviation:.2f}"


def _interval(bounds: Sequence[float | None]) -> str:
    return f"{_figure(bounds[0])} to {_figure(bounds[1])}"


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, heading in enumerate(table.header):
            grid.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*row)
        console.print(table.title, style="bold")
        console.print(grid)
        console.print(table.note, style="dim", end="\n\n")


def markdown(tables: Iterable[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in cells) + " |\n"

    return "\n".join(
        f"### {table.title}\n\n{line(table.header)}|:--{'|--:' * (len(table.header) - 1)}|\n"
        f"{''.join(map(line, table.rows))}\n{table.note}\n"
        for table in tables
    )


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def latex(tables: Iterable[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + " \\\\\n"

    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(
        f"\\begin{{table}}\n\\centering\n\\caption{{{f'{table.title}. {table.note}'.translate(_LATEX)}}}\n"
        f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\n\\toprule\n{line(table.header)}\\midrule\n"
        f"{''.join(map(line, table.rows))}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
        for table in tables
    )
