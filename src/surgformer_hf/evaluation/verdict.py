"""In plain words: which phases a model can be trusted with, whether its confidence holds, and if labels will help."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .confidence import SURE

# A Jaccard of 50 is reached when a third of a phase is missed and as much again is taken for it.
WEAK_BELOW, GOOD_FROM = 50, 70
_FEW_VIDEOS = 3
_CLOSE_POINTS, _MOST_SURE_ERRORS, _USEFUL_AUROC = 5, 40, 0.7
_WORTHWHILE_POINTS = 2


class PhaseVerdict(NamedTuple):
    phase: str
    videos: int
    """That have the phase."""
    jaccard: float | None
    grade: str
    """"good", "fair", "weak" or "never labelled"."""
    remark: str


def judge(report: Mapping[str, Any]) -> dict[str, Any]:
    """The `verdict` on a cross-validation's report."""
    phases = judge_phases(report)
    return {
        "summary": sum_up(phases),
        "phases": [phase._asdict() for phase in phases],
        "confidence": judge_confidence(report["confidence"]),
        "more_labels": judge_learning_curve(report["learning_curve"]),
    }


def judge_phases(report: Mapping[str, Any]) -> list[PhaseVerdict]:
    confusion = np.sum([run["confusion_matrix"] for run in report.get("runs", [report])], axis=0)
    verdicts = []
    for index, (phase, jaccard) in enumerate(zip(report["phases"], report["strict"]["jaccard_per_phase"], strict=True)):
        if jaccard is None:
            verdicts.append(PhaseVerdict(phase, 0, None, "never labelled", "the model will never predict it"))
            continue
        grade = "weak" if jaccard < WEAK_BELOW else "fair" if jaccard < GOOD_FROM else "good"
        remarks = [] if grade == "good" else [_commonest_error(confusion, index, report["phases"])]
        if (videos := report["durations"][phase]["videos"]) < _FEW_VIDEOS:
            remarks.append(f"only {videos} {'videos have' if videos > 1 else 'video has'} it")
        verdicts.append(PhaseVerdict(phase, videos, jaccard, grade, "; ".join(remarks)))
    return verdicts


def sum_up(verdicts: list[PhaseVerdict]) -> str:
    if weak := [verdict.phase for verdict in verdicts if verdict.grade == "weak"]:
        return f"Weak: {', '.join(weak)}. Check every prediction of these, and label more operations that show them."
    return "No phase is weak."


def judge_confidence(scores: Mapping[str, Any]) -> str:
    """From `confidence_scores`."""
    excess, sure_errors = scores["mean_confidence"] - scores["accuracy"], scores["sure_errors"]
    facts = f"on average the model is {scores['mean_confidence']:.0f}% sure, and {scores['accuracy']:.0f}% right."
    if excess > _CLOSE_POINTS:
        sentences = [f"Its confidence is too high: {facts}"]
    elif excess < -_CLOSE_POINTS:
        sentences = [f"Its confidence is too low: {facts}"]
    elif (sure_errors or 0) > _MOST_SURE_ERRORS:
        sentences = [f"Its confidence can be believed only on the whole: {facts}"]
    else:
        sentences = [f"Its confidence can be believed: {facts}"]
    if sure_errors is not None:
        sentences.append(f"{sure_errors:.0f}% of its errors are made at a confidence of {SURE} or more.")
    if scores["auroc"] is not None and scores["auroc"] < _USEFUL_AUROC:
        sentences.append("Its doubts are a poor guide to its errors.")
    return " ".join(sentences)


def judge_learning_curve(points: Sequence[Mapping[str, Any]]) -> str | None:
    """By the gain over the last doubling of the training operations, or as near to one as the points come."""
    if len(points) < 2:
        return None
    *earlier, last = points
    half = min(earlier, key=lambda point: abs(point["operations"] - last["operations"] / 2))
    gain = max(last[measure] - half[measure] for measure in ("accuracy", "jaccard"))
    facts = (
        f"from {round(half['operations'], 1):g} to {round(last['operations'], 1):g} training operations, accuracy goes "
        f"from {half['accuracy']:.0f} to {last['accuracy']:.0f}, and Jaccard from {half['jaccard']:.0f} to "
        f"{last['jaccard']:.0f}."
    )
    if gain >= _WORTHWHILE_POINTS:
        return f"More labelled operations should help: {facts}"
    return f"The last labelled operations added little: {facts}"


def _commonest_error(confusion: np.ndarray, phase: int, names: list[str]) -> str:
    """Of the phase's seconds taken for another, and another's taken for it, whichever are more."""
    missed, invented = confusion[phase].copy(), confusion[:, phase].copy()
    missed[phase] = invented[phase] = 0
    if missed.max() >= invented.max():
        return f"{missed.max() / confusion[phase].sum():.0%} of it is taken for {names[missed.argmax()]}"
    return f"{invented.max() / confusion[:, phase].sum():.0%} of its predictions are {names[invented.argmax()]}"
