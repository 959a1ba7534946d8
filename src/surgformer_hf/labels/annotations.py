"""Label files, in the forms that people have them, as timelines. These are the only ways to read them:

- `read_labels` sets them beside known recordings, and says of each video what is wrong with its labels.
- `read_annotations` needs no recordings, and raises if any file cannot be used.
- `read_compared` does so for references and predictions together, each side being evidence for the other's units.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import progress
from ..errors import InputError, listed
from ..timeline import UNLABELLED, Timeline, runs_of
from .formats.own import ACCEPTED, INFERRED, UNDECIDED
from .formats.track import NoLabelsError, Span, Track, Unit
from .label_set import LabelSet
from .listing import Listing, Notes, find_annotation_files
from .options import ReadOptions
from .presets import FOUND, Preset
from .timing import Evidence, Timing
from .videos import Videos
from .vocabulary import preset_from_labels

__all__ = [
    "Annotation",
    "Reading",
    "errors_together",
    "find_annotation_files",
    "read_annotations",
    "read_compared",
    "read_labels",
]

Files = Mapping[Path, str]
"""Label files that belong together, each with the name that its place gives it."""
Stretches = tuple[tuple[float, float], ...]

_UNSTEADY_HAND = 0.5  # In seconds, as are the next three.
_INCLUDED_END = 1.0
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
    overlaps: Stretches = ()
    """The stretches, in seconds, that two segments claim."""
    conflicts: Stretches = ()
    """Those of them that are too long to be slips, and are refused unless the user allows them."""
    notes: tuple[str, ...] = ()
    """Facts about how it was read."""
    sources: tuple[Span, ...] = ()
    """In a table that the app saved, who decided each stretch, as one of `formats.own.SOURCES`."""
    operation: str | None = None
    """A name that it shares with the other recordings of one operation, if its file gives one."""
    as_written: Timeline | None = None
    """The timeline before it was cut or filled up to its recording's length, if it has been."""
    blank: Stretches = ()
    """The stretches, in seconds, whose rows have times and no phase."""
    left_out: tuple[str, ...] = ()
    """The point events among its rows, each with its place in the file."""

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
        decided |= self.samples_from(*{source for *_, source in self.sources} - UNDECIDED)
        checked = max(len(decided) - round(_END_SLACK * self.timeline.fps), 1)
        return not self.is_prediction and bool(decided[:checked].all())


class Reading(NamedTuple):
    annotations: dict[str, Annotation]
    """By the key of each known video."""
    strays: dict[str, Annotation]
    """By name, the labels of the videos that are not known."""
    problems: dict[str, InputError]
    """Why labels cannot be used: by their video's key or, where that is unknown, by its name or their file's."""
    preset: Preset
    raters: list[str]
    """The people whom the files name as having labelled."""
    notes: Notes


def read_labels(
    listing: Listing,
    preset: Preset | None,
    options: ReadOptions,
    videos: Videos | None = None,
    only: Container[str] | None = None,
) -> Reading:
    """Read the labels of the videos whose keys are in `only`, or of all. What is wrong with one costs no other.

    Without a preset, the phases are those that the files name.
    """
    videos = videos or Videos()
    labels = LabelSet(listing.files, preset or _named_phases(listing.files, options, videos), options, videos, only)
    if only is None:
        labels.notes.skipped += listing.skipped
    settled = _settle_each(labels, videos)
    annotations = {key: annotation for key, annotation in settled.items() if key in videos}
    strays = {annotation.name: annotation for key, annotation in settled.items() if key not in videos}
    problems = dict(_problems_by_video(labels, annotations))
    problems |= {listing.files[path] + path.suffix: error for path, error in labels.unreadable.items()}
    return Reading(annotations, strays, problems, labels.preset, list(labels.raters), labels.notes)


def read_annotations(
    files: Files,
    preset: Preset,
    options: ReadOptions,
    length_of: Callable[[str], float | None] = lambda key: None,
    only: Container[str] | None = None,
    skip_empty: bool = False,
) -> dict[str, Annotation]:
    """Read the files into annotations by `video_key`. One error lists all that cannot be used.

    Args:
        length_of: A recording's seconds by its key, as evidence for the units and rates that the files leave open.
        only: The keys of the wanted videos. A file that is for none of them may then be unreadable.
        skip_empty: Whether a video's file that labels nothing is left out, with a note, or is an error.
    """
    videos = Videos(only or (), length_of)
    return _settle_all(LabelSet(files, preset, options, videos, only, skip_empty), videos)


def read_compared(
    references: Files,
    runs: Sequence[Files],
    preset: Preset,
    reference_options: ReadOptions,
    prediction_options: ReadOptions,
    single_files: Container[Path] = (),
) -> tuple[dict[str, Annotation], list[dict[str, Annotation]]]:
    """Read references and each run's predictions, by `video_key`.

    Args:
        single_files: Those that the user named one by one. Two of them are a pair, whatever they are called.
    """

    def is_single(files: Files) -> bool:
        return any(path in single_files for path in files)

    truth = LabelSet(references, preset, reference_options, Videos(), skip_empty=not is_single(references))
    predicted = [LabelSet(files, preset, prediction_options, Videos(), skip_empty=False) for files in runs]
    for files, run in zip(runs, predicted, strict=True):
        if is_single(references) and is_single(files) and len(truth.tracks) == len(run.tracks) == 1:
            run.tracks = dict(zip(truth.tracks, run.tracks.values(), strict=True))
            run.names = dict(zip(truth.tracks, run.names.values(), strict=True))

    lengths = {key: seconds for run in reversed(predicted) for key, seconds in _surer_lengths(run, truth)}
    labels = _settle_all(truth, Videos(length_of=lengths.get))
    lengths = {key: annotation.timeline.duration for key, annotation in labels.items()}
    return labels, [_settle_all(run, Videos(length_of=lengths.get)) for run in predicted]


def read_raters(files: Files, preset: Preset, options: ReadOptions) -> dict[str, dict[str, Annotation]]:
    """`read_annotations` for each rater, where the files say who labelled what. It is empty if none does."""
    raters = LabelSet(files, preset, options, Videos()).raters
    return {rater: read_annotations(files, preset, replace(options, rater=rater), skip_empty=True) for rater in raters}


def errors_together(errors: Iterable[InputError]) -> InputError:
    """One error that lists them all, so that a user need not find them one run at a time."""
    first, *others = distinct = list({str(error): error for error in errors}.values())
    if not others:
        return first
    return InputError(f"{len(distinct)} problems:" + "".join(f"\n  {error}" for error in distinct))


def _named_phases(files: Files, options: ReadOptions, videos: Videos) -> Preset:
    """The phases that the files name. One that cannot be read adds none, and reading it with the result says why."""
    labels = LabelSet(files, Preset(FOUND, ()), replace(options, renames={}), videos)
    named = (label for track in labels.tracks.values() for label in track.labels)
    preset = preset_from_labels(named, labels.names.values(), options)
    if preset.name != FOUND:
        progress.note(f"the files name {preset.title}'s phases")
    return preset


def _problems_by_video(labels: LabelSet, labelled: Container[str]) -> Iterator[tuple[str, InputError]]:
    """A name that could mean several videos is the problem of each that has no labels under another."""
    videos, only = labels.videos, labels.only
    for key, error in labels.problems.items():
        meant = [key] if key in videos else [each for each in videos.meanings.get(key, ()) if each not in labelled]
        yield from ((each, error) for each in meant if only is None or each in only)
        if not meant and only is None:
            yield labels.names[key], error


def _surer_lengths(run: LabelSet, truth: LabelSet) -> Iterator[tuple[str, float]]:
    """The videos' lengths by a run's files alone, where those leave less doubt about the unit than the references."""
    timing, fps = _timing(run, Videos()), run.options.fps
    for key, track in run.tracks.items():
        theirs = truth.tracks.get(key, track)
        is_as_open = theirs.unit is Unit.UNSTATED and not theirs.lists_changes and truth.options.fps is None
        may_count_frames = track.unit is Unit.UNSTATED and (is_as_open or fps is not None)
        lacks_a_rate = track.unit is Unit.FRAMES and not (track.fps or fps)
        if not (may_count_frames or lacks_a_rate):
            with suppress(InputError):
                yield key, timing.in_seconds(key, track).extent


def _timing(labels: LabelSet, videos: Videos) -> Timing:
    return Timing(Evidence(labels.preset, labels.options, videos, labels.tracks, lambda: labels.whole.tracks))


def _settle_all(labels: LabelSet, videos: Videos) -> dict[str, Annotation]:
    """As `_settle_each`, but any problem is an error."""
    annotations = _settle_each(labels, videos)
    errors = list(labels.problems.values())
    for path, error in labels.unreadable.items():
        if labels.only is None or not annotations:
            errors.append(error)
        else:
            labels.notes.add(path, f"is passed over, as it is named after no video in use: {error.cause}")
    if errors:
        raise errors_together(errors)
    labels.notes.report()
    return annotations


def _settle_each(labels: LabelSet, videos: Videos) -> dict[str, Annotation]:
    """Settle units, rates and phase ids, and sample the segments. What fails is added to the set's `problems`."""
    timing, annotations = _timing(labels, videos), {}
    for key, track in labels.tracks.items():
        try:
            annotation = _annotation(labels, timing, key, track)
            for rival in labels.rivals.get(key, ()):
                _check_agreement(annotation, _annotation(labels, timing, key, rival))
        except InputError as error:
            labels.problems[key] = error
            continue
        if (annotation.timeline.phase_ids != UNLABELLED).any():
            labels.notes.add(track.path, *annotation.notes)
            annotations[key] = annotation
        elif not (track.is_reviewed and labels.skip_empty):  # In the app, that is how labels are taken back.
            labels.leave_out(key, NoLabelsError("labels nothing", track.path), track.path, track.is_shared)
    return annotations


def _annotation(labels: LabelSet, timing: Timing, key: str, track: Track) -> Annotation:
    options = labels.options
    if track.is_prediction and not (options.role == "prediction" or options.allow_predictions):
        raise track.error(
            "is a model's prediction, not a person's labels; keep results in another folder, "
            f"or give {options.flag('allow_predictions')} to take it for the truth"
        )
    track = timing.in_seconds(key, track)
    overlaps, conflicts = _overlaps(track, options)
    if overlaps and not options.allow_overlaps:
        track = track.noting(f"segments overlap by at most {_INCLUDED_END:g} s; there the later start wins")
    ids = labels.phase_ids(track)
    assert track.ends is not None
    spans = list(zip(track.starts.tolist(), track.ends.tolist(), ids, strict=True))
    if not (track.is_sampled or track.is_prediction):
        track = _noting_unsampled(track, spans, options.sample_fps)
    undecided = {(start, end) for start, end, source in track.sources if source in UNDECIDED}
    unlabelled = [(start, end) for start, end, phase_id in spans if phase_id == UNLABELLED]
    return Annotation(
        labels.names[key],
        track.path,
        _sample(track, ids, labels.preset, options.sample_fps),
        may_end_early=not track.covers_recording,
        is_prediction=track.is_prediction,
        overlaps=overlaps,
        conflicts=conflicts,
        notes=track.notes,
        sources=track.sources,
        operation=track.operation,
        left_out=track.left_out,
        blank=tuple(stretch for stretch in unlabelled if stretch not in undecided),
    )


def _noting_unsampled(track: Track, spans: Iterable[tuple[float, float, int]], fps: float) -> Track:
    missed = [
        repr(label[:80])
        for label, (start, end, phase_id) in zip(track.labels, spans, strict=True)
        if phase_id != UNLABELLED and end > 0 and _samples_before(start, fps) == _samples_before(end, fps)
    ]
    note = f"segments that lie between two samples are left out: {listed(list(dict.fromkeys(missed)))}"
    return track.noting(note) if missed else track


def _check_agreement(one: Annotation, other: Annotation) -> None:
    """Refuse two files of one video that differ by more than a second at a stretch, as rounding would not."""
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


def _overlaps(track: Track, options: ReadOptions) -> tuple[Stretches, Stretches]:
    """The stretches that two segments claim, and those of them that are no slips. These raise, unless allowed."""
    assert track.ends is not None
    starts, reached = track.starts[1:], np.maximum.accumulate(track.ends)[:-1]
    ends = np.minimum(track.ends[1:], reached)
    goes_on = track.ends[1:] > reached
    is_conflict = ends - starts > np.where(goes_on, _INCLUDED_END, _UNSTEADY_HAND) + 1e-6
    if is_conflict.any() and not options.allow_overlaps:
        row = int(np.argmax(is_conflict)) + 1
        other = track.place(int(np.argmax(track.ends[:row])))
        raise track.error(f"overlaps {other}; with {options.flag('allow_overlaps')} the later start wins", row)

    def stretches(chosen: NDArray[np.bool_]) -> Stretches:
        return tuple(zip(starts[chosen].tolist(), ends[chosen].tolist(), strict=True))

    return stretches(ends - starts > 1e-6), stretches(is_conflict)


def _sample(track: Track, ids: Sequence[int], preset: Preset, fps: float) -> Timeline:
    assert track.ends is not None
    following = np.append(track.starts[1:], np.inf)
    ends = np.where((track.ends < following) & (following - track.ends < _SEAM), following, track.ends)
    phase_ids = np.full(_samples_before(track.extent, fps), UNLABELLED)
    for start, end, phase_id in zip(track.starts.tolist(), ends.tolist(), ids, strict=True):
        phase_ids[_samples_before(start, fps) : _samples_before(end, fps)] = phase_id
    return Timeline(phase_ids, preset.phases, fps, uses_later_frames=track.uses_later_frames)


def _samples_before(seconds: float, fps: float) -> int:
    return math.ceil(seconds * fps - 1e-6)
