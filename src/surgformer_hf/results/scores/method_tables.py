"""Several methods side by side, a row for each, as a paper shows them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...errors import InputError, listed
from ..tables import Table
from . import cells
from .cells import TITLES, Scores, figure, joined, with_deviations
from .group_tables import group_tables
from .score_tables import heading, marked_if_flattered

_PUBLISHED_COLUMNS = ("accuracy", "precision", "recall", "jaccard")
# By data set and protocol: each figure, with its deviation where the paper gives one, on the standard test split.
_PUBLISHED: dict[str, dict[str, dict[str, Any]]] = {
    "cholec80": {
        "strict": {"Surgformer": ((92.4, 6.4), (87.9, 6.9), (89.3, 7.8), (79.9, 10.2))},
        "relaxed": {
            "Surgformer": ((93.4, 6.4), (91.9, 4.7), (92.1, 5.8), (84.1, 8.0)),
            "DACAT": ((95.5, None), (93.6, None), (93.4, None), (87.4, None)),
        },
    },
    "autolaparo": {"strict": {"Surgformer": ((85.7, 6.9), (82.3, None), (75.7, None), (66.7, None))}},
}
_COMPARED = ("accuracy", "jaccard", "f1_with_misses")
_SEGMENT_COLUMNS = {
    "edit": "Edit",
    "f1_at_10": "F1 at 10%",
    "f1_at_25": "F1 at 25%",
    "f1_at_50": "F1 at 50%",
    "duration_error_seconds": "Duration error (s)",
    "predicted_segments": "Segments",
}


def published_figures(dataset: str) -> dict[str, dict[str, Scores]]:
    """By protocol and method, what the methods' own papers give."""
    if dataset not in _PUBLISHED:
        raise InputError(f"published figures are known only for {listed(list(_PUBLISHED))}")

    def by_measure(figures: Sequence[tuple[float, float | None]]) -> dict[str, float | None]:
        columns = list(zip(_PUBLISHED_COLUMNS, figures, strict=True))
        return {name: mean for name, (mean, _) in columns} | {f"{name}_std": std for name, (_, std) in columns}

    return {
        protocol: {method: by_measure(figures) for method, figures in methods.items()}
        for protocol, methods in _PUBLISHED[dataset].items()
    }


def method_tables(report: Scores, protocol: str = "strict", per_video: bool = False) -> list[Table]:
    """From the object that `score --method --json` prints. `relaxed_fixed` gets a table only if it is asked for."""
    methods = report["methods"]
    first = next(iter(methods.values()))
    protocols = [own for own in cells.shown_protocols(first, protocol) if own != "relaxed_fixed" or own == protocol]
    tables = [_main_table(report, own, protocol) for own in protocols]
    if report["differences"]:
        tables.append(_difference_table(report, protocol))
    by_phase = {name: own[protocol]["jaccard_per_phase"] for name, own in methods.items()}
    note = "Percentages, averaged over the videos that have the phase."
    tables += [
        _by_row(f"Jaccard by phase, {protocol}", "Phase", first["phases"], by_phase, note),
        _segment_table(methods),
    ]
    if per_video:
        by_video = {
            name: [video["accuracy"] for video in own[protocol]["per_video"].values()] for name, own in methods.items()
        }
        tables.append(_by_row(f"Accuracy by video, {protocol}", "Video", first["videos"], by_video, "Percentages."))
    if "by_group" in first:
        tables += [table for name, own in methods.items() for table in group_tables(own, name)]
    return marked_if_flattered(tables, first)


def row_name(name: str, scores: Scores) -> str:
    return f"{name} †" if scores["uses_later_frames"] else name


def _main_table(report: Scores, protocol: str, asked: str) -> Table:
    methods, published = report["methods"], report.get("published", {}).get(protocol, {})
    first = next(iter(methods.values()))
    rows = [[row_name(name, own), *with_deviations(own[protocol], TITLES, ".1f")] for name, own in methods.items()]
    rows += [[f"{name} (its paper's)", *with_deviations(own, TITLES, ".1f")] for name, own in published.items()]
    columns = [[own[protocol][measure] for own in methods.values()] for measure in TITLES]
    bold = {(row, column) for column, values in enumerate(columns, start=1) for row in _best(values)}
    note = joined(
        cells.AVERAGING,
        cells.DEVIATIONS,
        *(
            f"{name} is the mean of {len(own['runs'])} runs, and ± is over them."
            for name, own in methods.items()
            if "runs" in own
        ),
        "F1 leaves out a phase that is never hit, as published; F1 with misses counts it as 0.",
        cells.protocol_note(first, asked) if protocol != "strict" or first["relaxed_caveat"] else "",
        *(f"† {name}: {remark}" for name, own in methods.items() if (remark := cells.later_frames_note(own))),
        "A paper's own figures are for the standard test split, and were not computed here." if published else "",
        cells.warnings_note(report["warnings"]),
        cells.trail_note(report["trail"]),
    )
    title = f"{protocol.capitalize()} scores; {heading({**first, 'uses_later_frames': False})}"
    return Table(title, ["Method", *TITLES.values()], rows, note, bold, rule_above=len(methods))


def _difference_table(report: Scores, protocol: str) -> Table:
    rows = [
        [
            row_name(name, report["methods"][name]),
            TITLES[measure],
            figure(own[protocol][measure]["difference"], "+.2f"),
            cells.interval(own[protocol][measure]["interval"], "+.2f"),
            cells.p_value(own[protocol][measure]["p_value"]),
        ]
        for name, own in report["differences"].items()
        for measure in _COMPARED
    ]
    note = joined(
        f"Each method minus {report['against']}, in points.",
        cells.resampling_note(report),
        "All methods get the same draws; p is two-sided and uncorrected.",
    )
    return Table(
        f"Paired differences, {protocol}", ["Method", "Measure", "Difference", "95% interval", "p"], rows, note
    )


def _segment_table(methods: Mapping[str, Scores]) -> Table:
    def mean(scores: Scores, measure: str) -> float:
        runs = scores.get("runs", [scores])
        return sum(run["segments"][measure] for run in runs) / len(runs)

    rows = [
        [row_name(name, own), *(figure(mean(own, measure), ".1f") for measure in _SEGMENT_COLUMNS)]
        for name, own in methods.items()
    ]
    note = (
        f"Means over videos. The truth has {mean(next(iter(methods.values())), 'true_segments'):.1f} segments a video."
    )
    return Table("Segments, strict", ["Method", *_SEGMENT_COLUMNS.values()], rows, note)


def _by_row(title: str, kind: str, names: Iterable[str], columns: Mapping[str, Sequence[float]], note: str) -> Table:
    rows = list(zip(*columns.values(), strict=True))
    texts = [[name, *(figure(value, ".1f") for value in row)] for name, row in zip(names, rows, strict=True)]
    bold = {(row, 1 + column) for row, values in enumerate(rows) for column in _best(values)}
    return Table(title, [kind, *columns], texts, note, bold)


def _best(values: Sequence[float | None]) -> list[int]:
    """The places of those that are printed as the highest, unless all are."""
    printed = [-1 if value is None else round(value, 1) for value in values]
    return [place for place, value in enumerate(printed) if min(printed) < value == max(printed)]
