"""What `--fast` does to a memory model's accuracy, replayed on stored features.

The real search runs on a stand-in recording in which each of the sample's pictures is shown for its 4 s. A key frame
just before a step thus shows the picture of 4 s earlier, which is further off than it would be in a real recording,
and one just after it shows the step's own picture, which is nearer.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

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


def replay(setup: Setup) -> Iterator[str]:
    """Strict accuracy with each operation left out in turn."""
    folds = five_folds(setup)

    def score(gap: float | None, smooth: bool) -> tuple[float, float]:
        network, accuracies = _Lookup(), []
        for _, head, features, labels in folds:
            settings = PredictorSettings(("",) * len(head.chain.starts), 1, STEP_SECONDS, STEP_SECONDS)
            predictor = Predictor(settings, np.asarray, network, head, str, str)
            chosen = Search.suited_to(predictor) if gap else None
            found = label_case(_shown(features, gap or 1), predictor, chosen, head.smoothing_weight * smooth)
            accuracies.append(np.mean(found.phase_ids[::STEP_SECONDS] == labels))
        return 100 * np.mean(accuracies), network.runs / sum(len(labels) for *_, labels in folds)

    for smooth in (False, True):
        dense, _ = score(None, smooth)
        fast = {gap: score(gap, smooth) for gap in _KEY_FRAME_SECONDS}
        changes = (f"{gap} s: {found - dense:+.2f} ({runs:.0%} of the runs)" for gap, (found, runs) in fast.items())
        yield f"{'smoothed' if smooth else 'online'} {dense:.2f}; with key frames every {', '.join(changes)}"


def _shown(features: Floats, key_frame_seconds: float) -> Any:
    """As much of a `JoinedVideo` as labelling needs."""
    seconds = len(features) * STEP_SECONDS
    part = SimpleNamespace(key_frame_times=np.arange(0, seconds, key_frame_seconds).round(6), frame_seconds=0.04)
    return SimpleNamespace(
        seconds=seconds,
        starts=[0],
        parts=[part],
        frames_at=lambda times: iter(features[(times // STEP_SECONDS).astype(int)]),
    )
