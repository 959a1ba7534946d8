"""The agreement between raters as tables."""

from ...errors import listed
from ..tables import Table
from . import cells
from .cells import Scores, figure, joined


def agreement_tables(report: Scores, per_video: bool = False) -> list[Table]:
    tables = [_kappa_table(report), _phase_table(report), _boundary_table(report["boundaries"])]
    if per_video:
        rows = [[video, f"{scores['seconds']:.0f}", *_figures(scores)] for video, scores in report["per_video"].items()]
        note = "Over the seconds that all raters labelled."
        tables.append(Table("By video", ["Video", "Seconds", "Kappa", "Agreement (%)"], rows, note))
    return tables


def _kappa_table(report: Scores) -> Table:
    kappa = cells.with_interval(report["kappa"], report["kappa_interval"], ".3f")
    rows = [[", ".join(report["raters"]), f"{report['kappa_kind']}'s", kappa, figure(report["agreement"], ".1f")]]
    if len(report["pairs"]) > 1:
        rows += [[", ".join(pair["raters"]), "Cohen's", *_figures(pair)] for pair in report["pairs"]]
    compared, left_out = report["compared_seconds"], report["left_out_seconds"]
    labelled = (f"{rater} {seconds:.0f} s" for rater, seconds in report["labelled_seconds"].items())
    note = joined(
        f"Pooled over the {compared:.0f} s that all raters labelled, which is {compared / (compared + left_out):.1%} "
        f"of what any did; {left_out:.0f} s are left out. Labelled: {', '.join(labelled)}.",
        f"Not labelled by all: {listed(report['videos_left_out'])}." if report["videos_left_out"] else "",
        "" if None in report["kappa_interval"] else f"In brackets is the 95% interval. {cells.resampling_note(report)}",
        cells.warnings_note(report["warnings"]),
        cells.raters_trail_note(report["trail"]),
    )
    title = (
        f"{len(report['raters'])} raters, {cells.counted(len(report['videos']), 'video')}, {compared:.0f} s compared"
    )
    return Table(title, ["Raters", "Kind", "Kappa", "Agreement (%)"], rows, note)


def _phase_table(report: Scores) -> Table:
    rows = [[phase, *_figures(scores)] for phase, scores in report["per_phase"].items()]
    note = "Kappa is of the phase against all others. Agreement is how often a rater names it when another has."
    return Table("By phase", ["Phase", "Kappa", "Agreement (%)"], rows, note)


def _boundary_table(boundaries: Scores) -> Table:
    seconds = (figure(boundaries[f"{name}_seconds"], ".1f") for name in ("median", "mean", "percentile_90"))
    header = ["Compared", "Median (s)", "Mean (s)", "90th percentile (s)", "Unmatched"]
    note = (
        "The distance from each rater's changes of phase to each other rater's nearest start of the same phase. "
        "A change is unmatched if the other rater never names that phase in the video."
    )
    return Table("Boundaries", header, [[str(boundaries["compared"]), *seconds, str(boundaries["unmatched"])]], note)


def _figures(scores: Scores) -> list[str]:
    return [figure(scores["kappa"], ".3f"), figure(scores["agreement"], ".1f")]
