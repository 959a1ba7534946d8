"""From the logits of a split's clips to its videos' scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import EvalPrediction

from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase
from ...evaluation.frame_scores import MEASURES
from ...evaluation.protocols import PROTOCOLS
from ...labels.presets import Preset
from ...timeline import UNLABELLED, Timeline
from ..results import SplitResult, score_split
from .builder import PreparedVideo

_FIGURES = {f"{protocol}_{measure}": (protocol, measure) for protocol in PROTOCOLS for measure in MEASURES}
LOGGED_METRICS = ("loss", *_FIGURES)


@dataclass(frozen=True)
class ClipScorer:
    videos: Sequence[PreparedVideo]
    preset: Preset
    num_frames: int
    seen_videos: Sequence[str]
    cases: Sequence[LabelledCase]

    def result(self, logits: np.ndarray, temperature: float = 1) -> SplitResult:
        """`logits` has one for each row of the split. A row counts for each second that it stands."""
        probabilities, pairs, first_row = torch.from_numpy(logits / temperature).softmax(-1).numpy(), {}, 0
        for video in self.videos:
            truth, times = video.timeline, video.row_times(is_for_training=False)
            own = probabilities[first_row + np.searchsorted(times, np.arange(len(truth)), side="right") - 1]
            is_blank = seconds_without_picture(video.store.gaps, len(truth))
            own[is_blank] = 1 / own.shape[1]
            phase_ids = np.where(is_blank, UNLABELLED, own.argmax(-1))
            pairs[video.name] = truth, Timeline(phase_ids, truth.phase_names, probabilities=own)
            first_row += len(times)
        return score_split(pairs, self.preset, self.num_frames, self.seen_videos, self.cases)

    def __call__(self, output: EvalPrediction) -> dict[str, float]:
        """The Trainer's `compute_metrics`."""
        scores = self.result(output.predictions).scores
        # Any of them may choose the checkpoint, so one that is undefined, as no phase was hit, counts as the worst.
        figures = {name: scores[protocol][measure] or 0.0 for name, (protocol, measure) in _FIGURES.items()}
        logits, labels = torch.from_numpy(output.predictions), torch.from_numpy(output.label_ids)
        return figures | {"loss": torch.nn.functional.cross_entropy(logits, labels).item()}
