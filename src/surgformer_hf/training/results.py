"""What a run measured, whichever way it trained: the scores, their files, and their entries in the model card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cases.splits import expand_selection
from ..errors import InputError
from ..evaluation.frame_scores import AVERAGING, MEASURES, Rules, score_frames
from ..evaluation.protocols import PROTOCOLS
from ..labels.names import video_key
from ..labels.presets import Preset
from ..results.exports import prediction_csv, prediction_record
from ..storage.files import write_json, write_text
from ..timeline import Timeline

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SplitResult:
    """
    Attributes:
        videos: Each video's truth and prediction, a sample a second and of equal length.
        scores: What the `evaluate` metric gives for them: the figures by protocol, `settings` and `averaging`.
        num_frames: The length of the clips that were scored; None for a model that sees no clips.
    """

    videos: Mapping[str, tuple[Timeline, Timeline]]
    scores: dict[str, Any]
    num_frames: int | None


RunResult = dict[str, SplitResult]
"""By split: "validation" and "test", where they were scored."""


def score_split(
    videos: Mapping[str, tuple[Timeline, Timeline]],
    preset: Preset,
    num_frames: int | None = None,
    seen_videos: Sequence[str] = (),
) -> SplitResult:
    """`seen_videos` are those that the weights had seen before; the scores then name them."""
    for name, (_, prediction) in videos.items():
        # The likeliest of NaNs is the first phase, which would earn a score.
        if prediction.probabilities is not None and not np.isfinite(prediction.probabilities).all():
            raise InputError(
                f"the model's answers for {name} are not numbers (NaN), so it has diverged or overflowed; "
                "train with a lower --learning_rate, or without --fp16"
            )
    rules = Rules(len(preset.phases), forgiveness=preset.forgiveness)
    ids = {name: (videos[name][0].phase_ids, videos[name][1].phase_ids) for name in sorted(videos)}
    scores: dict[str, Any] = {protocol: score_frames(ids, protocol, rules).summary() for protocol in PROTOCOLS}
    if seen_videos:
        scores["seen_videos"] = list(seen_videos)
    return SplitResult(videos, scores | {"settings": dict(vars(rules)), "averaging": AVERAGING}, num_frames)


def result_names(videos: Mapping[str, list[str]]) -> list[str]:
    """The files that `write_results` makes, given the names of each split's videos; to check before training."""
    predictions = [f"predictions/{name}{suffix}" for name in videos.get("test", ()) for suffix in (".csv", ".json")]
    return [f"{split}_scores.json" for split in videos if split != "train"] + predictions


def write_results(folder: Path, results: RunResult, model_name: str) -> None:
    """`SPLIT_scores.json`, and for the test videos `predictions/`, which `surgformer score` reads."""
    for split, result in results.items():
        write_json(folder / f"{split}_scores.json", {"format_version": FORMAT_VERSION, **result.scores})
    if test := results.get("test"):
        about = {"model": {"name": model_name}, "settings": {"num_frames": test.num_frames}}
        for name, (_, prediction) in test.videos.items():
            write_text(folder / "predictions" / f"{name}.csv", prediction_csv(prediction))
            write_json(folder / "predictions" / f"{name}.json", prediction_record(prediction, **about))


def card_entries(results: RunResult, preset: Preset) -> list[dict[str, Any]]:
    """The `results` of a `Provenance`. They name no video."""
    return [
        {
            "split": split,
            "videos": len(result.videos),
            "is_standard_split": {*map(video_key, result.videos)} == {*expand_selection(preset.splits.get(split, ""))},
            "num_frames": result.num_frames,
            "scores": {
                protocol: {measure: result.scores[protocol][measure] for measure in MEASURES} for protocol in PROTOCOLS
            },
        }
        | ({"seen_videos": len(result.scores["seen_videos"])} if "seen_videos" in result.scores else {})
        for split, result in results.items()
    ]
