"""Tables of phase durations, and of scores and durations by group."""

from collections.abc import Iterator

from ...evaluation.groups import LEAST_LABELLED
from ..tables import Table
from .cells import AVERAGING, TITLES, Scores, figure, interval, p_value, with_interval

_MEASURES = ("accuracy", "jaccard", "f1_with_misses")
_INTERVALS = "In brackets is the 95% interval."
_UNPAIRED = "Differences are between independent groups, by Welch's t; p is two-sided and uncorrected."


def duration_table(report: Scores) -> Table:
    rows = [
        [
            phase,
            str(own["videos"]),
            figure(own["true_seconds"], ".0f"),
            with_interval(own["bias_seconds"], own["bias_interval"], "+z.0f"),
            "–" if None in own["limits_of_agreement"] else interval(own["limits_of_agreement"], "+z.0f"),
            f"{round(own['missed'], 1):g}",
            f"{round(own['invented'], 1):g}",
        ]
        for phase, own in report["durations"].items()
    ]
    header = ["Phase", "Videos", "True (s)", "Bias (s)", "Limits of agreement (s)", "Missed", "Invented"]
    note = (
        "Bias is the mean of predicted minus true seconds, where either side has the phase, with its 95% interval. "
        "The limits lie 1.96 deviations to each side. Missed and invented count the videos in which only one side "
        "has the phase. Only labelled seconds count."
    )
    return Table("Durations", header, rows, note)


def group_tables(report: Scores, method: str = "") -> Iterator[Table]:
    by_group = report["by_group"]
    of_what = f"by {by_group['by']}{f', {method}' if method else ''}"
    yield _score_table(by_group, f"Strict scores {of_what}")
    note = (
        f"Means over the videos that have the phase, and are at least {LEAST_LABELLED:.0%} labelled. "
        f"{_INTERVALS} Each group is compared with {by_group['against']}. {_UNPAIRED}"
    )
    for side in ("labelled", "predicted"):
        if rows := list(_duration_rows(by_group, report["phases"], side)):
            header = ["Phase", "Group", "Seconds", "Difference", "p"]
            yield Table(f"Durations {of_what}, as {side}", header, rows, note)


def _score_table(by_group: Scores, title: str) -> Table:
    groups = by_group["groups"]
    rows = [
        [
            group,
            str(len(own["videos"])),
            *(
                with_interval(own["strict"][measure]["mean"], own["strict"][measure]["interval"])
                for measure in _MEASURES
            ),
        ]
        for group, own in groups.items()
    ]
    for group, own in list(groups.items())[1:]:
        differences = (_difference(own["strict"][measure], "+z.1f") for measure in _MEASURES)
        texts = [difference if p == "–" else f"{difference}, p {p}" for difference, p in differences]
        rows.append([f"{group} − {by_group['against']}", "", *texts])
    header = ["Group", "Videos", *(TITLES[measure] for measure in _MEASURES)]
    return Table(title, header, rows, f"{AVERAGING} {_INTERVALS} {_UNPAIRED}")


def _duration_rows(by_group: Scores, phases: list[str], side: str) -> Iterator[list[str]]:
    for phase in phases:
        for group, own in by_group["groups"].items():
            if mean := own["durations"].get(phase, {}).get(side):
                yield [phase, group, with_interval(mean["mean"], mean["interval"], ".0f"), *_difference(mean, "+z.0f")]


def _difference(figures: Scores, form: str) -> tuple[str, str]:
    if (against := figures.get("against_first")) is None:
        return "", ""
    return with_interval(against["difference"], against["interval"], form), p_value(against["p_value"])
