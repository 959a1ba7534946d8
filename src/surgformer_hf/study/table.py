"""A study's table: rounded for reading, and in full for a spreadsheet."""

from ..evaluation.mean_durations import ComparedDuration, Interval
from ..labels.formats.own import as_table, as_text
from ..results.scores.cells import joined, p_value, with_interval
from ..results.summary import as_given
from ..results.tables import Table
from .study import Study

_CSV_HEADER = (
    *("phase", "group", "basis", "n", "absent", "median", "lower_quartile", "upper_quartile"),
    *("mean", "mean_low", "mean_high", "difference", "difference_low", "difference_high", "p_value"),
    "spot_checks_to_halve",
)
_BASES = {
    "checked": "Checked: as a person labelled them.",
    "corrected": "Corrected: all cases, with the predicted ones corrected by spot checks.",
    "predicted": "Predicted: by the model alone, so with no interval and no p.",
}


def durations_table(study: Study, is_brief: bool = False) -> Table:
    """A phase is named in its first row only. A brief table has only the means, and fits a terminal."""
    unit, seconds = study.unit

    def figure(value: float, bounds: Interval | None, form: str = ".1f") -> str:
        return with_interval(value / seconds, [end / seconds for end in bounds] if bounds else [None, None], form)

    def cells(row: ComparedDuration, is_first: bool) -> dict[str, str]:
        duration, difference = row.duration, row.difference
        return {
            "Phase": row.phase if is_first else "",
            "Group": row.group,
            "Basis": duration.basis,
            "n": str(duration.n),
            "Absent": str(duration.absent),
            "Median (quartiles)": figure(duration.median, duration.quartiles),
            "Mean (95% CI)": figure(duration.mean, duration.interval),
            "Difference (95% CI)": figure(difference.seconds, difference.interval, "+z.1f") if difference else "",
            "p": p_value(difference.p_value) if difference else "",
        }

    phases_above = [None, *(row.phase for row in study.durations)]
    rows = [cells(row, row.phase != above) for row, above in zip(study.durations, phases_above, strict=False)]
    unused = (["Absent", "Median (quartiles)"] if is_brief else []) + ([] if study.by else ["Group"])
    header = [
        heading for heading in (rows[0] if rows else ()) if heading not in unused and any(r[heading] for r in rows)
    ]
    bases = {row.duration.basis for row in study.durations}
    lacks_interval = any(row.duration.basis != "predicted" and not row.duration.interval for row in study.durations)
    note = joined(
        *(meaning for basis, meaning in _BASES.items() if basis in bases),
        "" if is_brief else "Absent: the cases in which the phase did not occur, which count as 0.",
        "There is no interval where the cases, or the errors in the spot checks, do not vary."
        if lacks_interval
        else "",
        f"Differences are from {study.groups[0].name}." if "p" in header else "",
    )
    return Table(f"{study.title}, in {unit}", header, [[row[heading] for heading in header] for row in rows], note)


def durations_csv(study: Study) -> str:
    """In seconds."""

    def cells(row: ComparedDuration) -> list[object]:
        duration, difference = row.duration, row.difference
        numbers = [
            *(duration.n, duration.absent, duration.median, *duration.quartiles),
            *(duration.mean, *(duration.interval or (None, None))),
            *((difference.seconds, *(difference.interval or (None, None))) if difference else (None, None, None)),
            difference.p_value if difference else None,
            duration.spot_checks_to_halve,
        ]
        texts = ("" if number is None else f"{number:.10g}" for number in numbers)
        return [as_text(row.phase), as_given(row.group), duration.basis, *texts]

    table = as_table(_CSV_HEADER, map(cells, study.durations))
    return table if table.isascii() else f"\ufeff{table}"  # Excel needs the mark.
