"""From the logits of a split's clips to its videos' scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import EvalPrediction

from ...evaluation.frame_scores import MEASURES
from ...evaluation.protocols import PROTOCOLS
from ...labels.presets import Preset
from ...timeline import Timeline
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

    def result(self, logits: np.ndarray) -> SplitResult:
        """`logits` has a row for each stored frame. A sparse frame counts for each second that it stands."""
        probabilities, pairs, first_row = torch.from_numpy(logits).softmax(-1).numpy(), {}, 0
        for name, store, truth in self.videos:
            rows = store.rows_at(np.arange(len(truth)))
            own = probabilities[first_row + rows]
            pairs[name] = truth, Timeline(own.argmax(-1), truth.phase_names, probabilities=own)
            first_row += rows[-1] + 1
        return score_split(pairs, self.preset, self.num_frames, self.seen_videos)

    def __call__(self, output: EvalPrediction) -> dict[str, float]:
        """The Trainer's `compute_metrics`."""
        scores = self.result(output.predictions).scores
        # Any of them may choose the checkpoint, so one that is undefined, as no phase was hit, counts as the worst.
        figures = {name: scores[protocol][measure] or 0.0 for name, (protocol, measure) in _FIGURES.items()}
        logits, labels = torch.from_numpy(output.predictions), torch.from_numpy(output.label_ids)
        return figures | {"loss": torch.nn.functional.cross_entropy(logits, labels).item()}
