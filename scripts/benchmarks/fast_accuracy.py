"""What `--fast` does to a memory model's accuracy, replayed on stored features.

The real search runs on a stand-in recording in which each of the sample's pictures is shown for its 4 s. A key frame
just before a step thus shows the picture of 4 s earlier, which is further off than it would be in a real recording,
and one just after it shows the step's own picture, which is nearer.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.prediction.labelling import label_case
from surgformer_hf.prediction.search import Search
from surgformer_hf.runtime.predictor import Floats, Ints, Predictor, PredictorSettings

from .few_videos import STEP_SECONDS, five_folds
from .measuring import Setup

# As in autolaparo.mp4 on average, in between, and as in cholec80.mp4.
_KEY_FRAME_SECONDS = (0.68, 3, 10)


class _Lookup:
    """A network whose frames are features already."""

    backend, dtype, batch_size = "stored features", "float32", 64
    runs = 0

    def run(self, frames: Any, clips: Ints) -> Floats:
        self.runs += len(clips)
        return frames[clips[:, -1]]


class _Shown(JoinedVideo):
    """A recording whose frames are features."""

    def __init__(self, features: Floats, key_frame_seconds: float) -> None:
        self._features, self.seconds, self.starts = features, len(features) * STEP_SECONDS, np.zeros(1)
        key_frames = np.arange(0, self.seconds, key_frame_seconds).round(6)
        self.parts = [SimpleNamespace(key_frame_times=key_frames, frame_seconds=0.04, gaps=[])]

    def frames_at(self, seconds: Any) -> Iterator[Floats]:
        return iter(self._features[(seconds // STEP_SECONDS).astype(int)])


def replay(setup: Setup) -> Iterator[str]:
    """Strict accuracy with each operation left out in turn."""
    folds = five_folds(setup)

    def score(gap: float | None, smooth: bool) -> tuple[float, float]:
        network, accuracies = _Lookup(), []
        for _, head, features, labels in folds:
            settings = PredictorSettings(("",) * len(PRESETS["cholec80"].phases), 1, STEP_SECONDS, STEP_SECONDS)
            predictor = Predictor(settings, np.asarray, network, head, str, str)
            chosen = Search.suited_to(predictor) if gap else None
            found = label_case(_Shown(features, gap or 1), predictor, chosen, head.smoothing_weight * smooth)
            accuracies.append(np.mean(found.phase_ids[::STEP_SECONDS] == labels))
        return 100 * np.mean(accuracies), network.runs / sum(len(labels) for *_, labels in folds)

    for smooth in (False, True):
        dense, _ = score(None, smooth)
        fast = {gap: score(gap, smooth) for gap in _KEY_FRAME_SECONDS}
        changes = (f"{gap} s: {found - dense:+.2f} ({runs:.0%} of the runs)" for gap, (found, runs) in fast.items())
        yield f"{'smoothed' if smooth else 'online'} {dense:.2f}; with key frames every {', '.join(changes)}"
