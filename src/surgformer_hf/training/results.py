"""What a run measured, whichever way it trained: the scores, their files, and their entries in the model card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cases.case import Case
from ..cases.labelled import LabelledCase
from ..cases.splits import expand_selection
from ..errors import InputError, setting_name
from ..evaluation.bootstrap import Bootstrap
from ..evaluation.frame_scores import ALL_MEASURES, Rules
from ..labels.names import video_key
from ..labels.presets import Preset
from ..results.exports import prediction_csv
from ..results.scores.cells import shown_protocols
from ..results.scores.scoring import Caveats, MethodRun, Scoring
from ..storage.files import write_json, write_text
from ..stored_prediction import StoredModel, StoredPrediction, StoredRecording, StoredSettings
from ..timeline import Timeline

STARTING_MODEL = "the starting model"


@dataclass(frozen=True)
class SplitResult:
    """
    Attributes:
        videos: Each video's truth and prediction, a sample a second and of equal length.
        scores: What `score --json` prints for them, without the intervals.
        num_frames: The length of the clips that were scored; None for a model that sees no clips.
    """

    videos: Mapping[str, tuple[Timeline, Timeline]]
    scores: dict[str, Any]
    num_frames: int | None
    cases: Sequence[LabelledCase] = ()


RunResult = dict[str, SplitResult]
"""By split: "validation" and "test", where they were scored."""


def score_split(
    videos: Mapping[str, tuple[Timeline, Timeline]],
    preset: Preset,
    num_frames: int | None = None,
    seen_videos: Sequence[str] = (),
    cases: Sequence[LabelledCase] = (),
    has_unrecorded_training: bool = False,
) -> SplitResult:
    """`seen_videos` are those that the weights had seen before; the scores then name them."""
    for name, (_, prediction) in videos.items():
        # The likeliest of NaNs is the first phase, which would earn a score.
        if prediction.probabilities is not None and not np.isfinite(prediction.probabilities).all():
            raise InputError(
                f"the model's answers for {name} are not numbers (NaN), so it has diverged or overflowed; "
                f"train with a lower {setting_name('learning_rate')}, or without {setting_name('fp16')}"
            )
    scores = Scoring(
        {name: truth for name, (truth, _) in videos.items()},
        {"": [MethodRun({name: prediction for name, (_, prediction) in videos.items()})]},
        rules_for(preset),
        Bootstrap(draws=0),
        Caveats(
            seen=seen_videos,
            model_seconds=sum(video.annotation.model_seconds for video in cases),
            unrecorded=[STARTING_MODEL] if has_unrecorded_training else [],
        ),
    ).report("")
    if num_frames:
        scores["settings"]["num_frames"] = num_frames
    return SplitResult(videos, scores, num_frames, cases)


def rules_for(preset: Preset) -> Rules:
    return Rules(len(preset.phases), forgiveness=preset.forgiveness)


def result_names(videos: Mapping[str, list[str]]) -> list[str]:
    """The files that `write_results` makes, given the names of each split's videos; to check before training."""
    predictions = prediction_names("predictions", videos.get("test", ()))
    return [f"{split}_scores.json" for split in videos if split != "train"] + predictions


def prediction_names(folder: str, videos: Sequence[str]) -> list[str]:
    return [f"{folder}/{name}{suffix}" for name in videos for suffix in (".csv", ".json")]


def write_results(folder: Path, results: RunResult, model_name: str, model_id: str | None = None) -> None:
    """`SPLIT_scores.json`, and for the test videos `predictions/`, which `surgformer score` reads."""
    for split, result in results.items():
        trail = result.scores["trail"]
        runs = [run | {"model": model_name, "model_id": model_id} for run in trail["runs"]]
        write_json(folder / f"{split}_scores.json", result.scores | {"trail": trail | {"runs": runs}})
    if test := results.get("test"):
        cases, settings = {video.name: video.case for video in test.cases}, StoredSettings(num_frames=test.num_frames)
        for name, (_, prediction) in test.videos.items():
            model = StoredModel(model_name, model_id, has_seen_recording=name in test.scores["seen_videos"])
            write_held_out(folder / "predictions", name, prediction, model, settings, cases.get(name))


def write_held_out(
    folder: Path, name: str, prediction: Timeline, model: StoredModel, settings: StoredSettings, case: Case | None
) -> None:
    """A test video's result, as `predict` would write it, into a draft."""
    write_text(folder / f"{name}.csv", prediction_csv(prediction))
    source = StoredRecording.of(case.files, case.file_names) if case else None
    StoredPrediction.of(prediction, model, settings, source=source).write(folder / f"{name}.json")


def card_entries(results: RunResult, preset: Preset) -> list[dict[str, Any]]:
    """The `results` of a `Provenance`. They name no video."""
    return [_card_entry(split, result, preset) for split, result in results.items()]


def _card_entry(split: str, result: SplitResult, preset: Preset) -> dict[str, Any]:
    scores = result.scores
    caveats = {
        "seen_videos": len(scores["seen_videos"]),
        "model_seconds": scores["model_labelled_seconds"],
        "relaxed_caveat": scores["relaxed_caveat"],
    }
    return {
        "split": split,
        "videos": len(result.videos),
        "is_standard_split": {*map(video_key, result.videos)} == {*expand_selection(preset.splits.get(split, ""))},
        "num_frames": result.num_frames,
        "scores": {
            protocol: {measure: scores[protocol][measure] for measure in ALL_MEASURES}
            for protocol in shown_protocols(scores)
        },
        "missed_phases": scores["strict"]["missed_phases"],
        "labels_digest": scores["trail"]["labels"],
    } | {key: value for key, value in caveats.items() if value}
