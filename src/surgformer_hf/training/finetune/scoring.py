"""From the logits of a split's clips to its videos' scores."""

from collections.abc import Callable, Sequence
from typing import Any

import datasets
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import EvalPrediction

from ...cases.joined_video import seconds_without_picture
from ...errors import InputError, setting_name
from ...evaluation.frame_scores import MEASURES, Rules, score_frames
from ...evaluation.protocols import PROTOCOLS
from ...labels.presets import preset_with_phases
from ...timeline import UNLABELLED, Timeline
from .builder import TIME_COLUMNS, PreparedVideo

# A measure that names no protocol is strict.
_FIGURES = {measure: ("strict", measure) for measure in MEASURES}
_FIGURES |= {f"{protocol}_{measure}": (protocol, measure) for protocol in PROTOCOLS for measure in MEASURES}
LOGGED_METRICS = ("loss", *_FIGURES)


class RowsInTime:
    """Which row of a data set of clips stands at each second of each of its videos."""

    def __init__(self, clips: datasets.Dataset) -> None:
        if not self.can_place(clips):
            raise InputError(
                f"scores by video need a split of load_clip_dataset, with its {', '.join(TIME_COLUMNS)} and labels"
            )
        self.phases = tuple(clips.features["labels"].names)
        table = clips.select_columns([*TIME_COLUMNS, "labels"]).with_format("pandas")[:]
        self._labels = np.maximum(table["labels"].to_numpy(), UNLABELLED)
        self._rows: dict[str, NDArray[np.int64]] = {}
        for name, video in table.groupby("video"):
            starts, ends = video["time"], video["time"] + video["seconds"]
            self._rows[name] = rows = np.full(ends.max(), -1)
            for row, start, end in zip(video.index, starts, ends, strict=True):
                rows[start:end] = row

    @staticmethod
    def can_place(clips: object) -> bool:
        features = clips.features if isinstance(clips, datasets.Dataset) else {}
        return features.keys() >= {*TIME_COLUMNS} and isinstance(features.get("labels"), datasets.ClassLabel)

    def by_second(self, phase_ids: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
        """From an id for each row, those of each video's seconds. A second without a row is unlabelled."""
        return {name: np.where(rows < 0, UNLABELLED, phase_ids[rows]) for name, rows in self._rows.items()}

    def truth(self) -> dict[str, NDArray[np.int64]]:
        return self.by_second(self._labels)

    def scores(self, logits: NDArray[np.floating]) -> dict[str, float]:
        if logits.shape != (expected := (len(self._labels), len(self.phases))):
            raise InputError(f"these clips and phases need logits of shape {expected}, and got {logits.shape}")
        if broken := [name for name, rows in self._rows.items() if not np.isfinite(logits[rows[rows >= 0]]).all()]:
            raise InputError(
                f"the model's answers for {broken[0]} are not numbers (NaN), so it has diverged or overflowed; "
                f"train with a lower {setting_name('learning_rate')}, or without {setting_name('fp16')}"
            )
        predicted = self.by_second(logits.argmax(-1))
        videos = {name: (ids, predicted[name]) for name, ids in self.truth().items() if (ids != UNLABELLED).any()}
        rules = Rules(len(self.phases), forgiveness=preset_with_phases(self.phases).forgiveness)
        scores = {protocol: score_frames(videos, protocol, rules).summary() for protocol in PROTOCOLS}
        # Any of them may choose the checkpoint, so one that is undefined, as no phase was hit, counts as the worst.
        return {name: scores[protocol][measure] or 0.0 for name, (protocol, measure) in _FIGURES.items()}


def phase_metrics(clips: datasets.Dataset) -> Callable[[EvalPrediction], dict[str, float]]:
    """A `compute_metrics` with which transformers' own Trainer scores those clips by video, as the paper does.

    It gives the strict `accuracy`, `precision`, `recall`, `jaccard` and `f1` in percent, and each of them again after
    `strict_`, `relaxed_` and `relaxed_fixed_`.

    >>> from surgformer_hf import SurgformerVideoProcessor, load_clip_dataset
    >>> clips = load_clip_dataset("cholec80", SurgformerVideoProcessor(), dataset="cholec80", splits={"test": "1-2"})
    >>> labels = np.array(clips["test"]["labels"])
    >>> phase_metrics(clips["test"])(EvalPrediction(np.eye(7)[labels], labels))["relaxed_jaccard"]
    100.0
    """
    rows = RowsInTime(clips)
    labels = np.array(clips.select_columns("labels").with_format(None)["labels"])

    def compute_metrics(output: EvalPrediction) -> dict[str, float]:
        logits, given = _of_phases(output.predictions), _of_phases(output.label_ids)
        if given is not None and not np.array_equal(given, labels):
            raise InputError("phase_metrics was made for other clips than were evaluated, or for another order")
        return rows.scores(logits)

    return compute_metrics


def _of_phases(arrays: Any) -> Any:
    """A model with further outputs, or further targets, has the phases' first."""
    return arrays[0] if isinstance(arrays, tuple) else arrays


def network_timelines(videos: Sequence[PreparedVideo], logits: NDArray[np.floating]) -> dict[str, Timeline]:
    """From the logits of each row of a split, the network's own answer for each second of each video."""
    probabilities, timelines, first_row = torch.from_numpy(logits).softmax(-1).numpy(), {}, 0
    for video in videos:
        seconds, times = np.arange(len(video.timeline)), video.row_times(is_for_training=False)
        answers = probabilities[first_row + np.searchsorted(times, seconds, side="right") - 1]
        is_blank = seconds_without_picture(video.store.gaps, len(seconds))
        answers[is_blank] = 1 / answers.shape[1]
        phase_ids = np.where(is_blank, UNLABELLED, answers.argmax(-1))
        timelines[video.name] = Timeline(phase_ids, video.timeline.phase_names, probabilities=answers)
        first_row += len(times)
    return timelines
