"""Label files, in the forms that people have them, as timelines. Every command that reads labels shares this."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..timeline import UNLABELLED, Timeline
from .formats.track import NoLabelsError, Track, Unit
from .label_files import find_annotation_files
from .label_set import LabelSet
from .options import ReadOptions
from .presets import Preset

__all__ = ["SLIGHT_OVERLAP", "Annotation", "Durations", "find_annotation_files", "read_annotations", "settle"]

Durations = Mapping[str, float] | Callable[[str], float | None]
"""The recordings' lengths in seconds, by video key. A function is called only for labels that leave a doubt."""

SLIGHT_OVERLAP = 0.5
"""The seconds of overlap that are put down to an unsteady hand, and need no flag."""

_SEAM = 0.0015  # BORIS stops a state one millisecond before it starts the next.


class Annotation(NamedTuple):
    name: str
    """The video's name as its file or table gives it."""
    path: Path
    timeline: Timeline
    counts_frames: bool = False
    """Whether its times rest on a frame rate that the file does not state."""
    may_end_early: bool = False
    """Whether it lists only the labelled stretches, in a sure unit, so that the recording may go on after it."""
    is_prediction: bool = False
    """Whether its file says that a model made it."""
    overlaps: tuple[tuple[float, float], ...] = ()
    """The stretches, in seconds, that two segments claim."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading it."""


def read_annotations(
    files: Mapping[Path, str],
    preset: Preset,
    options: ReadOptions,
    durations: Durations | None = None,
    only: Container[str] | None = None,
    skip_empty: bool = False,
) -> dict[str, Annotation]:
    """Read files that belong together, by `video_key`. Each thing that is assumed gives one warning.

    Args:
        durations: Evidence for the units and rates that the files leave open.
        only: The keys of the wanted videos. A file that is for none of them may then be unreadable.
        skip_empty: Whether a video's file that labels nothing is left out, with a warning, or is an error.
    """
    return settle(LabelSet(files, preset, options, only, skip_empty), durations)


def settle(labels: LabelSet, durations: Durations | None = None) -> dict[str, Annotation]:
    """Settle units, rates and phase ids, and sample the segments."""
    duration_of = cache(durations if callable(durations) else (durations or {}).get)
    timed = [labels.in_seconds(key, track, partial(duration_of, key)) for key, track in labels.tracks.items()]
    annotations = {}
    for key, track in zip(labels.tracks, labels.vocabulary.settle_first_ids(timed), strict=True):
        track, overlaps = _check_overlaps(track, labels.options)
        timeline = _sample(track, labels.vocabulary.phase_ids(track), labels.preset, labels.options.sample_fps)
        if (timeline.phase_ids == UNLABELLED).all():
            labels.leave_out(NoLabelsError("labels nothing", track.path), track.path, is_shared=bool(track.video))
            continue
        labels.note(track.path, track.notes)
        counts_frames = track.unit is Unit.FRAMES and not track.fps
        is_sure = not counts_frames and track.unit is not Unit.UNSTATED
        may_end_early = is_sure and not track.is_sampled and track.length is None
        annotations[key] = Annotation(
            labels.names[key],
            track.path,
            timeline,
            counts_frames,
            may_end_early,
            track.is_prediction,
            overlaps,
            track.notes,
        )
    labels.warn()
    return annotations


def _check_overlaps(track: Track, options: ReadOptions) -> tuple[Track, tuple[tuple[float, float], ...]]:
    assert track.ends is not None
    starts, reached = track.starts[1:], np.maximum.accumulate(track.ends)[:-1]
    ends = np.minimum(track.ends[1:], reached)
    rows = np.flatnonzero(ends - starts > 1e-6)
    if len(rows) and not options.allow_overlaps:
        if len(serious := np.flatnonzero(ends - starts > SLIGHT_OVERLAP)):
            row = int(serious[0]) + 1
            other = track.place(int(np.argmax(track.ends[:row])))
            raise track.error(f"overlaps {other}; with {options.flag('allow_overlaps')} the later start wins", row)
        track = track.noting(f"segments overlap by at most {SLIGHT_OVERLAP:g} s; there the later start wins")
    return track, tuple(zip(starts[rows].tolist(), ends[rows].tolist(), strict=True))


def _sample(track: Track, ids: Sequence[int], preset: Preset, fps: float) -> Timeline:
    def samples_before(seconds: float) -> int:
        return math.ceil(seconds * fps - 1e-6)

    assert track.ends is not None
    following = np.append(track.starts[1:], np.inf)
    ends = np.where((track.ends < following) & (following - track.ends < _SEAM), following, track.ends)
    phase_ids = np.full(samples_before(max(track.end, track.length or 0)), UNLABELLED)
    for start, end, phase_id in zip(track.starts.tolist(), ends.tolist(), ids, strict=True):
        phase_ids[samples_before(start) : samples_before(end)] = phase_id
    return Timeline(phase_ids, preset.phases, fps, uses_later_frames=track.uses_later_frames)
