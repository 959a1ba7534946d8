"""The `evaluate` metric. The library copies this file with its relative imports, and reads one import a line."""

from typing import Any

import datasets
import evaluate
import numpy as np

from .frame_scores import AVERAGING, Floats, Rules, relaxed_caveat, score_frames
from .protocols import PROTOCOLS, Ids
from .segment_scores import score_segments

_DESCRIPTION = """\
Accuracy, precision, recall, Jaccard and F1 for surgical phase recognition, in percent, under three protocols: `strict`;
`relaxed`, as the M2CAI 2016 script computes it, fault included; and `relaxed_fixed`, with that fault corrected.
It also gives the edit score, the F1 of segments, and the errors in when phases start and how long they last.
"""

_INPUTS = """
Args:
    predictions: A phase id, from 0, for each row.
    references: The true ids; below 0 for an unlabelled row, which is left out.
    video_ids: The video of each row, by name or number.
    time: Where each row starts, in seconds. With it, rows may come in any order, and one that comes twice counts once.
        Without it, each video's rows must come together and in time order.
    seconds: How long each row stands. By default, for the usual step between its video's times, or for one frame.
    fps: The frames scored for each second; 1 by default.
    tolerance_seconds: The window of the relaxed protocols; 10 by default.
    num_phases: By default 7, or more if the ids need it.
    forgiveness: "cholec80", the published table and the default for 7 phases, or "adjacent", which forgives ±1.
Returns:
    `strict`, `relaxed` and `relaxed_fixed`, each with `accuracy`, `precision`, `recall`, `jaccard` and `f1`, their
    `_std`, the last four `_per_phase`, `pooled_accuracy` and `per_video`; `segments`; and the `settings` and
    `averaging` used. As published, `f1` leaves out a phase that is never hit; `f1_with_misses` counts it as 0, and
    `missed_phases` says how often that happened. `relaxed_caveat` is a sentence where phases are too short for the
    relaxed figures to mean much. None stands for an undefined figure.
"""

_TIMING = ("time", "seconds")
_MOST_FRAMES = 20_000_000


class SurgicalPhase(evaluate.Metric):
    """The library has no optional columns, so rows without `time` or `seconds` get NaN there."""

    def _info(self) -> evaluate.MetricInfo:
        # Ids come in as floats, since the library would cut the fraction off a probability without a word.
        numbers = dict.fromkeys(("predictions", "references", *_TIMING), datasets.Value("float64"))
        videos = [{"video_ids": datasets.Value(kind)} for kind in ("string", "int64")]
        return evaluate.MetricInfo(
            description=_DESCRIPTION,
            citation="Funke, Rivoir and Speidel, Metrics Matter in Surgical Phase Recognition, arXiv:2305.13961",
            inputs_description=_INPUTS,
            features=[datasets.Features(numbers | column) for column in videos],
        )

    def add(self, **row: Any) -> None:
        """Add one row."""
        super().add(**dict.fromkeys(_TIMING, np.nan) | row)

    def add_batch(self, *, predictions: Any = None, references: Any = None, **columns: Any) -> None:
        """Add rows."""
        absent = {name: [np.nan] * len(predictions) for name in _TIMING if columns.get(name) is None}
        super().add_batch(predictions=predictions, references=references, **columns | absent)

    def compute(self, **inputs: Any) -> dict[str, Any] | None:
        """Score the rows that were added, and any that are given here."""
        return super().compute(**dict.fromkeys(_TIMING) | inputs)

    def _compute(
        self,
        predictions: list[float],
        references: list[float],
        video_ids: list[str] | list[int],
        time: list[float],
        seconds: list[float],
        fps: float = 1.0,
        tolerance_seconds: float = 10.0,
        num_phases: int | None = None,
        forgiveness: str | None = None,
    ) -> dict[str, Any]:
        given = np.array([list(references), list(predictions)])
        if (given != np.round(given)).any():
            raise ValueError("predictions and references must be whole phase ids, not probabilities")
        ids, timing = given.astype(np.int64), np.array([list(time), list(seconds)], dtype=float)
        num_phases = num_phases or max(7, int(ids.max()) + 1)
        rules = Rules(
            num_phases, fps, tolerance_seconds, forgiveness or ("cholec80" if num_phases == 7 else "adjacent")
        )

        names, video_of, counts = np.unique(list(video_ids), return_inverse=True, return_counts=True)
        # Of a row that comes twice with two predictions, the same one must count in any order.
        by_video = np.lexsort((np.where(np.isnan(timing[0]), 0, ids[1]), video_of))
        videos = {}
        for name, rows in zip(map(str, names), np.split(by_video, counts.cumsum()[:-1]), strict=True):
            if np.isnan(timing[0, rows]).all() and rows[-1] - rows[0] >= len(rows):
                raise ValueError(f"the rows of video {name} are not together, so their order is unknown; give `time`")
            (truth, prediction), (starts, lengths) = ids[:, rows], timing[:, rows]
            videos[name] = _frames(name, truth, prediction, starts, lengths, fps)
        return {protocol: score_frames(videos, protocol, rules).summary() for protocol in PROTOCOLS} | {
            "segments": score_segments(videos, rules),
            "relaxed_caveat": relaxed_caveat(videos, rules),
            "settings": dict(vars(rules)),
            "averaging": AVERAGING,
        }


def _frames(video: str, truth: Ids, prediction: Ids, time: Floats, seconds: Floats, fps: float) -> tuple[Ids, Ids]:
    """One video's rows, each repeated for as long as it stands. Frames that have no row are unlabelled."""
    if np.isnan(time).all():
        seconds = np.nan_to_num(seconds, nan=1 / fps)
        time = np.cumsum(seconds) - seconds
    if not (time >= 0).all() or (seconds <= 0).any():
        raise ValueError(f"every row of video {video} needs a `time` of 0 or more, and `seconds` must be above 0")
    # A distributed sampler repeats rows, so that all ranks get as many.
    starts, rows, place = np.unique(time, return_index=True, return_inverse=True)
    if (differs := truth != truth[rows][place]).any():
        raise ValueError(f"video {video} has two different references at {time[differs][0]:g} s")
    usual_step = float(np.median(np.diff(starts))) if len(starts) > 1 else 1 / fps
    ends = np.minimum(starts + np.nan_to_num(seconds[rows], nan=usual_step), np.append(starts[1:], np.inf))
    if ends[-1] * fps > _MOST_FRAMES:
        raise ValueError(f"video {video} would last {ends[-1]:g} s; `time` and `seconds` are in seconds")

    first_frames, end_frames = np.ceil(np.array([starts, ends]) * fps - 0.01).astype(np.int64)
    frames = np.arange(end_frames[-1])
    standing = np.searchsorted(end_frames, frames, side="right")
    return np.where(first_frames[standing] <= frames, truth[rows][standing], -1), prediction[rows][standing]
