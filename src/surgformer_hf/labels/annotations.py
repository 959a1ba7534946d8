"""Label files, in the forms that people have them, as timelines. Every command that reads labels shares this."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..timeline import UNLABELLED, Timeline, runs_of
from .formats.own import ACCEPTED, INFERRED, UNCHECKED
from .formats.track import NoLabelsError, Span, Track
from .label_set import LabelSet
from .listing import find_annotation_files
from .options import ReadOptions
from .presets import Preset
from .timing.clocks import Clocks

__all__ = [
    "SLIGHT_OVERLAP",
    "Annotation",
    "Durations",
    "errors_together",
    "find_annotation_files",
    "read_annotations",
    "read_raters",
    "settle",
    "settle_each",
]

Durations = Mapping[str, float] | Callable[[str], float | None]
"""The recordings' lengths in seconds, by video key. A function is called only for labels that leave a doubt."""

SLIGHT_OVERLAP = 0.5
"""The seconds of overlap that are put down to an unsteady hand, and need no flag."""

_SEAM = 0.0015  # BORIS stops a state one millisecond before it starts the next.
_END_SLACK = 2


class Annotation(NamedTuple):
    name: str
    """The video's name as its file or table gives it."""
    path: Path
    timeline: Timeline
    may_end_early: bool = False
    """Whether it lists only the labelled stretches, so that the recording may go on after it."""
    is_prediction: bool = False
    """Whether its file says that a model made it."""
    overlaps: tuple[tuple[float, float], ...] = ()
    """The stretches, in seconds, that two segments claim."""
    notes: tuple[str, ...] = ()
    """Facts about how it was read."""
    sources: tuple[Span, ...] = ()
    """In a table that the app saved, who decided each stretch, as one of `formats.own.SOURCES`."""
    operation: str | None = None
    """A name that it shares with the other recordings of one operation, if its file gives one."""
    as_written: Timeline | None = None
    """The timeline before it was cut or filled up to its recording's length, if it has been."""

    def samples_from(self, *sources: str) -> NDArray[np.bool_]:
        """Which samples have one of these sources, such as those that were inferred or merely accepted."""
        found, fps = np.zeros(len(self.timeline), bool), self.timeline.fps
        for start, end, source in self.sources:
            found[_samples_before(start, fps) : _samples_before(end, fps)] = source in sources
        return found

    @property
    def model_seconds(self) -> float:
        """The labelled seconds that lean towards a model, having been inferred with its help or accepted from it."""
        leaning = self.samples_from(INFERRED, ACCEPTED) & (self.timeline.phase_ids != UNLABELLED)
        return float(leaning.sum()) / self.timeline.fps

    @property
    def is_whole(self) -> bool:
        """Whether a person has decided every second. In the app, that may be to leave some unlabelled."""
        decided = self.timeline.phase_ids != UNLABELLED
        decided |= self.samples_from(*{source for *_, source in self.sources} - {UNCHECKED})
        checked = max(len(decided) - round(_END_SLACK * self.timeline.fps), 1)
        return not self.is_prediction and bool(decided[:checked].all())


def read_annotations(
    files: Mapping[Path, str],
    preset: Preset,
    options: ReadOptions,
    durations: Durations | None = None,
    only: Container[str] | None = None,
    skip_empty: bool = False,
) -> dict[str, Annotation]:
    """Read files that belong together, by `video_key`. One error lists all that cannot be used.

    Args:
        durations: Evidence for the units and rates that the files leave open.
        only: The keys of the wanted videos. A file that is for none of them may then be unreadable.
        skip_empty: Whether a video's file that labels nothing is left out, with a note, or is an error.
    """
    return settle(LabelSet(files, preset, options, only, skip_empty), durations)


def read_raters(
    files: Mapping[Path, str], preset: Preset, options: ReadOptions, durations: Durations | None = None
) -> dict[str, dict[str, Annotation]]:
    """Each rater's annotations, from files that say who labelled what. It is empty if none does."""
    raters = LabelSet(files, preset, options, skip_empty=True).raters
    return {
        rater: read_annotations(files, preset, replace(options, rater=rater), durations, skip_empty=True)
        for rater in raters
    }


def settle(labels: LabelSet, durations: Durations | None = None) -> dict[str, Annotation]:
    """As `settle_each`, but any problem is an error."""
    annotations = settle_each(labels, durations)
    errors = list(labels.problems.values())
    for path, error in labels.unreadable.items():
        if labels.only is None or not annotations:
            errors.append(error)
        else:
            labels.note(path, [f"is passed over, as it is named after no video in use: {error.cause}"])
    if errors:
        raise errors_together(errors)
    labels.report_notes()
    return annotations


def settle_each(labels: LabelSet, durations: Durations | None = None) -> dict[str, Annotation]:
    """Settle units, rates and phase ids, and sample the segments. What fails is added to the set's `problems`."""
    clocks = Clocks(labels, durations if callable(durations) else (durations or {}).get)
    annotations = {}
    for key, track in labels.tracks.items():
        try:
            annotation = _annotation(labels, clocks, key, track)
            for rival in labels.rivals.get(key, ()):
                _check_agreement(annotation, _annotation(labels, clocks, key, rival))
        except InputError as error:
            labels.problems[key] = error
            continue
        if (annotation.timeline.phase_ids == UNLABELLED).all():
            if not (track.is_reviewed and labels.skip_empty):  # In the app, that is how labels are taken back.
                labels.leave_out(key, NoLabelsError("labels nothing", track.path), track.path, track.is_shared)
        else:
            labels.note(track.path, annotation.notes)
            annotations[key] = annotation
    return annotations


def errors_together(errors: Iterable[InputError]) -> InputError:
    """One error that lists them all, so that a user need not find them one run at a time."""
    first, *others = distinct = list({str(error): error for error in errors}.values())
    if not others:
        return first
    return InputError(f"{len(distinct)} problems:" + "".join(f"\n  {error}" for error in distinct))


def _annotation(labels: LabelSet, clocks: Clocks, key: str, track: Track) -> Annotation:
    options = labels.options
    if track.is_prediction and not (options.role == "prediction" or options.allow_predictions):
        raise track.error(
            "is a model's prediction, not a person's labels; keep results in another folder, "
            f"or give {options.flag('allow_predictions')} to take it for the truth"
        )
    track, overlaps = _check_overlaps(clocks.in_seconds(key, track), options)
    timeline = _sample(track, labels.phase_ids(track), labels.preset, options.sample_fps)
    may_end_early = not track.is_sampled and track.length is None
    return Annotation(
        labels.names[key],
        track.path,
        timeline,
        may_end_early,
        track.is_prediction,
        overlaps,
        track.notes,
        track.sources,
        track.operation,
    )


def _check_agreement(one: Annotation, other: Annotation) -> None:
    """An export may have rounded the times, so a boundary may be a second off."""
    length, fps = max(len(one.timeline), len(other.timeline)), one.timeline.fps
    first, second = (
        np.pad(each.timeline.phase_ids, (0, length - len(each.timeline)), constant_values=UNLABELLED)
        for each in (one, other)
    )
    for start, end, differs in runs_of(first != second):
        if differs and (end - start > fps or length <= fps):
            raise InputError(
                f"is for the same video as {other.path}, and they disagree from {start / fps:g} s; move one away",
                one.path,
            )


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
    assert track.ends is not None
    following = np.append(track.starts[1:], np.inf)
    ends = np.where((track.ends < following) & (following - track.ends < _SEAM), following, track.ends)
    phase_ids = np.full(_samples_before(max(track.end, track.length or 0), fps), UNLABELLED)
    for start, end, phase_id in zip(track.starts.tolist(), ends.tolist(), ids, strict=True):
        phase_ids[_samples_before(start, fps) : _samples_before(end, fps)] = phase_id
    return Timeline(phase_ids, preset.phases, fps, uses_later_frames=track.uses_later_frames)


def _samples_before(seconds: float, fps: float) -> int:
    return math.ceil(seconds * fps - 1e-6)
