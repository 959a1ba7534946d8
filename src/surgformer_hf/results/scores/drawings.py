"""Which figures a report gets. Matplotlib is slow to import, so nothing is drawn until its file is written."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from ...errors import InputError, setting_name
from ...evaluation.durations import phase_seconds
from ...evaluation.frame_scores import Rules
from ...evaluation.report import Pairs
from ...timeline import Timeline
from . import cells
from .cells import Scores, row_name
from .raters import RatersLabels
from .scoring import Scoring

Drawings = dict[str, Callable[[Path], None]]
"""What draws each figure, by its file's name."""

_RIBBONS_ON_A_PAGE = 40


def report_drawings(report: Scores, pairs: Pairs, suffix: str = "png", videos: Sequence[str] | None = None) -> Drawings:
    """Of one method's first run; for a cross-validation, also its confidence and its learning curve."""
    title, trail = _title([report]), cells.trail_note(report["trail"])
    pooled = _title([report], f"Strict, frames of {cells.counted(len(pairs), 'video')} pooled")
    counts, phases = report.get("runs", [report])[0]["confusion_matrix"], report["phases"]
    ids = {name: (truth.phase_ids, prediction.phase_ids) for name, (truth, prediction) in pairs.items()}
    true, (predicted,) = phase_seconds([ids], Rules(len(phases), report["settings"]["fps"]))
    drawings: Drawings = {
        "confusion": lambda path: _figures().save_confusion(path, counts, phases, pooled, trail),
        "durations": lambda path: _figures().save_durations(path, true, predicted, report["durations"], title, trail),
    }
    if confidence := report.get("confidence"):
        drawings["confidence"] = lambda path: _figures().save_reliability(path, confidence["bins"], title, trail)
    if len(points := report.get("learning_curve", ())) > 1:
        drawings["learning-curve"] = lambda path: _figures().save_learning_curve(path, points, title, trail)
    ribbons = _ribbons(pairs, ("Truth", "Prediction"), suffix, videos, title, trail)
    return ribbons | {f"{name}.{suffix}": draw for name, draw in drawings.items()}


def method_drawings(
    report: Scores, scoring: Scoring, suffixes: Sequence[str], videos: Sequence[str] | None
) -> Drawings:
    """The truth above the first run of every method."""
    runs = [scoring.pairs(method)[0] for method in report["methods"]]
    stacks = {name: [truth, *(run[name][1] for run in runs)] for name, (truth, _) in runs[0].items()}
    rows = ["Truth", *(row_name(*method) for method in report["methods"].items())]
    about = _title(list(report["methods"].values())), cells.trail_note(report["trail"])
    return {name: draw for suffix in suffixes for name, draw in _ribbons(stacks, rows, suffix, videos, *about).items()}


def rater_drawings(report: Scores, ratings: RatersLabels, suffix: str, videos: Sequence[str] | None) -> Drawings:
    stacks = {name: [labels[name].timeline for labels in ratings.values()] for name in report["videos"]}
    return _ribbons(stacks, list(ratings), suffix, videos, "", cells.raters_trail_note(report["trail"]))


def _ribbons(
    stacks: Mapping[str, Sequence[Timeline]],
    rows: Sequence[str],
    suffix: str,
    videos: Sequence[str] | None,
    title: str,
    trail: str,
) -> Drawings:
    """Of all `stacks`, or of the `videos` that are named, on as many pages as they need."""
    names, step = list(videos or stacks), max(_RIBBONS_ON_A_PAGE // len(rows), 1)
    if unknown := [name for name in names if name not in stacks]:
        example = next(iter(stacks))
        raise InputError(
            f"{setting_name('ribbons')}: no video {unknown[0]!r} is scored; the names are like {example!r}"
        )

    def page_from(first: int) -> Callable[[Path], None]:
        shown = {name: stacks[name] for name in names[first : first + step]}
        return lambda path: _figures().save_ribbons(path, shown, title, trail, rows, first + 1)

    return {
        f"ribbons{f'-{first // step + 1}' if first else ''}.{suffix}": page_from(first)
        for first in range(0, len(names), step)
    }


def _title(reports: Sequence[Scores], subject: str = "") -> str:
    """What a figure must say of the methods in it, since it travels without the tables."""
    remarks = [subject] if subject else []
    if any(report["uses_later_frames"] for report in reports):
        remarks.append("† uses later frames" if len(reports) > 1 else "uses later frames")
    if any("runs" in report for report in reports):
        remarks.append("first run")
    if any(map(cells.is_flattered, reports)):
        remarks.append(cells.SEEN_MARK)
    title = ", ".join(remarks)
    return title[:1].upper() + title[1:]


def _figures() -> ModuleType:
    from . import figures

    return figures
