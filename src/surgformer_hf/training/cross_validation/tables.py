"""The tables that a cross-validation adds to those of its scores."""

from collections.abc import Iterator

from ...evaluation.confidence import SURE
from ...evaluation.verdict import GOOD_FROM, WEAK_BELOW
from ...results.scores.cells import Scores, figure
from ...results.scores.score_tables import marked_if_flattered, report_tables
from ...results.tables import Table


def check_tables(report: Scores) -> list[Table]:
    return [*report_tables(report, per_video=True), *marked_if_flattered(list(_added_tables(report)), report)]


def _added_tables(report: Scores) -> Iterator[Table]:
    verdict, confidence = report["verdict"], report["confidence"]
    percentages = (figure(confidence[key], ".1f") for key in ("accuracy", "mean_confidence", "sure_errors"))
    yield Table(
        "Confidence",
        ["Right (%)", "Mean confidence (%)", f"Errors at {SURE} or more (%)", "Log loss", "AUROC"],
        [[*percentages, figure(confidence["log_loss"], ".3f"), figure(confidence["auroc"], ".3f")]],
        f"{verdict['confidence']} AUROC is the chance that a right second has more confidence than a wrong one.",
    )
    if verdict["more_labels"]:
        rows = [
            [f"{round(point['operations'], 1):g}", figure(point["accuracy"], ".1f"), figure(point["jaccard"], ".1f")]
            for point in report["learning_curve"]
        ]
        yield Table("Learning curve", ["Training operations", "Accuracy", "Jaccard"], rows, verdict["more_labels"])
    rows = [
        [phase["phase"], str(phase["videos"]), figure(phase["jaccard"], ".1f"), phase["grade"], phase["remark"]]
        for phase in verdict["phases"]
    ]
    note = f"{verdict['summary']} A phase is weak with a strict Jaccard below {WEAK_BELOW}, and good from {GOOD_FROM}."
    yield Table("Verdict", ["Phase", "Videos", "Jaccard", "Verdict", "Why"], rows, note)
