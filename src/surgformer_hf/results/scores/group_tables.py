"""Tables of scores and durations by group."""

from collections.abc import Iterator

from ...evaluation.groups import LEAST_LABELLED
from ..tables import Table
from .cells import AVERAGING, HEADLINE_MEASURES, TITLES, Scores, p_value, with_interval

_INTERVALS = "In brackets is the 95% interval."
_UNPAIRED = "Differences are between independent groups, by Welch's t; p is two-sided and uncorrected."
_DURATION_NOTES = {
    "labelled": f"{_INTERVALS} {_UNPAIRED}",
    "predicted": "Predicted durations get no interval and no p, since those would leave out the model's errors.",
}


def group_tables(report: Scores, method: str = "") -> Iterator[Table]:
    by_group = report["by_group"]
    of_what = f"by {by_group['by']}{f', {method}' if method else ''}"
    yield _score_table(by_group, f"Strict scores {of_what}")
    means = (
        f"Means over the videos that are at least {LEAST_LABELLED:.0%} labelled; a phase that did not occur counts as "
        f"0 s. Each group is compared with {by_group['against']}."
    )
    for side, note in _DURATION_NOTES.items():
        if rows := list(_duration_rows(by_group, report["phases"], side)):
            header = ["Phase", "Group", "Seconds", "Difference", "p"]
            yield Table(f"Durations {of_what}, as {side}", header, rows, f"{means} {note}")


def _score_table(by_group: Scores, title: str) -> Table:
    rows, differences = [], []
    for name, group in by_group["groups"].items():
        scores = [group["strict"][measure] for measure in HEADLINE_MEASURES]
        rows.append([name, str(len(group["videos"])), *(with_interval(s["mean"], s["interval"]) for s in scores)])
        if name != by_group["against"]:
            compared = (_difference(score, "+z.1f") for score in scores)
            texts = [difference if p == "–" else f"{difference}, p {p}" for difference, p in compared]
            differences.append([f"{name} − {by_group['against']}", "", *texts])
    header = ["Group", "Videos", *(TITLES[measure] for measure in HEADLINE_MEASURES)]
    return Table(title, header, rows + differences, f"{AVERAGING} {_INTERVALS} {_UNPAIRED}")


def _duration_rows(by_group: Scores, phases: list[str], side: str) -> Iterator[list[str]]:
    for phase in phases:
        for name, group in by_group["groups"].items():
            if mean := group["durations"].get(phase, {}).get(side):
                yield [phase, name, with_interval(mean["mean"], mean["interval"], ".0f"), *_difference(mean, "+z.0f")]


def _difference(figures: Scores, form: str) -> tuple[str, str]:
    if (against := figures.get("against_first")) is None:
        return "", ""
    return with_interval(against["difference"], against["interval"], form), p_value(against["p_value"])
