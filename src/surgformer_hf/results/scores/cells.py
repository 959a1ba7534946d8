"""The words and figures that several tables of scores share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...evaluation.protocols import PROTOCOLS
from ..exports import OFFLINE_NOTE

Scores = Mapping[str, Any]

TITLES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "jaccard": "Jaccard",
    "f1_with_misses": "F1",
}
HEADLINE_MEASURES = ("accuracy", "jaccard", "f1_with_misses")
AVERAGING = (
    "Percentages. Accuracy is the mean over videos; the others average each phase over the videos that have it, "
    "then the phases."
)
DEVIATIONS = "± is the deviation over videos for accuracy and F1, and over phases for the rest."
SEEN_MARK = "INCLUDES SEEN VIDEOS"


def figure(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)


def interval(bounds: Sequence[float | None], form: str = ".2f") -> str:
    return f"{figure(bounds[0], form)} to {figure(bounds[1], form)}"


def with_interval(value: float | None, bounds: Sequence[float | None], form: str = ".1f") -> str:
    return figure(value, form) if None in bounds else f"{figure(value, form)} ({interval(bounds, form)})"


def with_deviations(scores: Scores, measures: Iterable[str], form: str = ".2f") -> list[str]:
    figures = ((figure(scores.get(measure), form), scores.get(f"{measure}_std")) for measure in measures)
    return [value if deviation is None else f"{value} ± {deviation:{form}}" for value, deviation in figures]


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else figure(value, ".3f")


def counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"


def shown_protocols(scores: Scores, asked: str = "strict") -> Sequence[str]:
    """The relaxed ones are left out where they mean little, unless one of them is asked for."""
    return ("strict",) if scores.get("relaxed_caveat") and asked == "strict" else PROTOCOLS


def row_name(method: str, scores: Scores) -> str:
    return f"{method} †" if scores["uses_later_frames"] else method


def is_flattered(scores: Scores) -> bool:
    return bool(scores.get("seen_videos") or scores.get("copies"))


def protocol_note(scores: Scores, asked: str = "strict") -> str:
    settings = scores["settings"]
    sentences = [f"Scored at {settings['fps']:g} fps."]
    if settings.get("num_frames"):
        sentences.append(f"The clips had {settings['num_frames']} frames.")
    if len(shown_protocols(scores, asked)) > 1:
        table = "by Cholec80's table" if settings["forgiveness"] == "cholec80" else "of ±1 phase"
        sentences.append(
            f"The relaxed protocols forgive errors {table} within {settings['tolerance_seconds']:g} s of a "
            "transition; relaxed keeps the published script's fault."
        )
    if caveat := scores.get("relaxed_caveat"):
        sentences.append(f"{'Relaxed scores are left out' if asked == 'strict' else 'Warning'}: {caveat}.")
    return " ".join(sentences)


def later_frames_note(scores: Scores) -> str:
    if scores.get("delay"):
        return f"Each answer used the next {scores['delay']} s."
    return OFFLINE_NOTE if scores.get("uses_later_frames") else ""


def resampling_note(report: Scores) -> str:
    settings = report["settings"]
    drawn, draws = settings.get("resampled", "videos"), f"{settings['bootstrap_draws']} draws, seed {settings['seed']}"
    if "operations" not in settings:  # Release 0.1's, whose tables are made again to recognise them.
        return f"Percentile bootstrap over {drawn}, {draws}."
    return f"Student's t, with the error from a bootstrap over {settings['operations']} {drawn} ({draws})."


def warnings_note(remarks: Iterable[str]) -> str:
    return " ".join(f"Warning: {remark}." for remark in remarks)


def trail_note(trail: Scores) -> str:
    """What gave the figures, as a line for a table's note or a picture's metadata."""
    makers = [
        f"model {run['model']}, id {run['model_id']}" if run.get("model_id") else f"predictions {run['predictions']}"
        for run in trail["runs"]
    ]
    return f"From {'; '.join(dict.fromkeys(makers))}; labels {trail['labels']}; surgformer-hf {trail['version']}."


def raters_trail_note(trail: Scores) -> str:
    return f"From labels {', '.join(trail['labels'].values())}; surgformer-hf {trail['version']}."


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
