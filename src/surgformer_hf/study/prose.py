"""What a study says in words: its paragraph of methods, and how far its spot checks are. Neither names a case."""

from collections.abc import Iterator

from .. import __version__
from ..errors import counted
from ..evaluation.mean_durations import FEWEST_SPOT_CHECKS
from ..records import Voucher
from .group import Group
from .study import Study


def methods_paragraph(study: Study) -> str:
    """Each sentence is there only if it is true of this study."""
    return " ".join([*_cases(study), *_labels(study), *_correction(study), *_statistics(study)])


def spot_check_progress(study: Study, group: Group) -> str:
    """Where a group's spot checks stand, and what more of them would give."""
    if not group.predicted:
        return "Every case is checked."
    done = counted(len(group.spot_checks), "spot check is done", "spot checks are done")
    waiting = f", and {counted(len(group.due), 'waits', 'wait')} to be labelled" if group.due else ""
    if group.obstacle:
        return f"{done}, but the predictions are not corrected, as {group.obstacle}."
    if not group.is_corrected:
        needed = min(FEWEST_SPOT_CHECKS, len(group.in_turn))
        stand = f"{done}{waiting}" if group.drawn else "No spot checks are drawn"
        purpose = "correct the predictions" if needed < len(group.in_turn) else "check every case"
        return f"{stand}. It takes {needed} to {purpose}.{_unused(group)}"
    rows = [row for row in study.durations if row.group == group.name]
    halving = [f"{more} for {row.phase}" for row in rows if (more := row.duration.spot_checks_to_halve)]
    if not halving:
        return f"{done}{waiting}. Not even checking every case would halve an interval: that takes more operations."
    others = " To halve the others takes more operations." if len(halving) < len(rows) else ""
    return f"{done}{waiting}. To halve an interval takes more: {', '.join(halving)}.{others}"


def _unused(group: Group) -> str:
    if not (unused := len(group.drawn) - len(group.due) - len(group.spot_checks)):
        return ""
    return f" Another {unused} can count once the cases before them in the random order are drawn and done."


def _cases(study: Study) -> Iterator[str]:
    included = sum(len(group.records) for group in study.groups)
    sizes = "; ".join(f"{group.name}, {len(group.records)}" for group in study.groups)
    grouping = f", grouped by {study.by} ({sizes})" if study.by else ""
    recorded = counted(included + len(study.left_out), "recorded operation", "recorded operations")
    yield f"Of {recorded}, {counted(included, 'was', 'were')} included{grouping}."
    if study.left_out:
        reasons = "; ".join(f"{reason} ({count})" for reason, count in study.reasons)
        yield f"The reasons for leaving an operation out were: {reasons}."


def _labels(study: Study) -> Iterator[str]:
    checked, predicted, test = study.counts["checked"], study.counts["predicted"], study.model_test
    if not predicted:
        yield f"A person labelled the phases of every operation, and surgformer-hf {__version__} summed them up."
        return
    by_people = f"A person labelled the phases of {counted(checked, 'operation', 'operations')}. " if checked else ""
    yield (
        f"{by_people}Those of {counted(predicted, 'operation', 'operations')} were predicted from the video by a "
        f"model, with surgformer-hf {__version__}."
    )
    if test is None:
        yield "The model's accuracy was not cross-validated."
        return
    interval = f" (95% CI {test.interval[0]:.1f} to {test.interval[1]:.1f})" if test.interval else ""
    when = "" if test.is_current else ", made with other labels or settings than these predictions were,"
    yield (
        f"In a cross-validation on {test.cases} labelled operations{when or ','} it named the right phase "
        f"{test.accuracy:.1f}% of the time{interval}."
    )


def _correction(study: Study) -> Iterator[str]:
    if corrected := [group for group in study.groups if group.is_corrected]:
        spot_checks = [record for group in corrected for record in group.spot_checks]
        sizes = "; ".join(f"{group.name}, {len(group.spot_checks)}" for group in corrected)
        within = f" within their groups ({sizes})" if study.by else ""
        is_guided = any(record.seconds_from(Voucher.ANSWERS) for record in spot_checks)
        yield (
            f"Of the labelled operations, {len(spot_checks)} were spot checks: drawn at random{within}, "
            f"{'labelled by answering questions about single moments, ' if is_guided else ''}"
            "and kept out of the model's training."
        )
        yield (
            "Predicted durations were corrected by the mean difference between labelled and predicted durations in "
            f"the spot checks{' of the same group' if study.by else ''} (the difference estimator, or "
            "prediction-powered inference; Angelopoulos et al., Science, 2023), and quartiles and counts likewise. "
            "Intervals allow for the spread between operations and for the error of the correction."
        )
        if any(len(group.checked) > len(group.spot_checks) for group in corrected):
            yield "The other labelled operations counted only as themselves."
    if apart := [group for group in study.groups if group.predicted and not group.is_corrected]:
        where = f" for {', '.join(group.name for group in apart)}" if corrected else ""
        yield (
            f"Predicted durations were not corrected for the model's errors{where}; they are given apart from the "
            "labelled ones, with no interval and no p-value."
        )
        if any(group.checked for group in apart):
            yield "The labelled operations beside them need not be typical of the rest."


def _statistics(study: Study) -> Iterator[str]:
    yield "A phase that did not occur counted as zero, and the whole operation is the time in any phase."
    if any(record.unknown_phases for group in study.groups for record in group.records):
        yield "An operation that was labelled or predicted without a phase was left out of that phase's figures."
    if has_intervals := any(row.duration.interval for row in study.durations):
        yield "The 95% confidence intervals (CI) of means are from Student's t."
    if any(row.difference and row.difference.interval for row in study.durations):
        yield (
            f"Groups were compared with {study.groups[0].name} by Welch's t; p-values are two-sided, and not adjusted "
            "for the number of comparisons."
        )
    if study.axis:
        placed, included = len(study.axis.places), sum(len(group.records) for group in study.groups)
        known = f", which is known for {placed} of the operations" if placed < included else ""
        yield f"Durations were plotted against {study.axis.heading}{known}; any curve is a moving average."
    if has_intervals:
        yield (
            "One surgeon's operations are not independent of each other, so the intervals hold for these surgeons, "
            "and not for surgeons in general."
        )
