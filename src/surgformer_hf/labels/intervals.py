"""From a track's rows to segments that each have a start and an end, still in the file's own unit."""

import numpy as np

from ..errors import listed
from ..timeline import UNLABELLED
from .formats.times import origin_seconds
from .formats.track import Floats, Track, Unit
from .names import is_the_end
from .options import ReadOptions
from .vocabulary import Vocabulary

_DAY = 24 * 3600


def to_segments(track: Track, vocabulary: Vocabulary, options: ReadOptions) -> Track:
    """The track as segments in order of time. If nothing tells when the last ends, it ends at infinity."""
    _check_numbers(track)
    if options.origin is not None and track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY):
        track = _past_midnight(track, origin_seconds(options))
    if track.ends is not None:
        return _from_segments(track, vocabulary)

    track = track if (np.diff(track.starts) > 0).all() else track.select(np.argsort(track.starts, kind="stable"))
    steps, last = np.diff(track.starts), track.labels[-1]
    if not steps.all():
        row = int(np.flatnonzero(steps == 0)[0])
        raise track.error(f"repeats the frame or time of {track.place(row)}", row + 1)
    has_end_row = len(steps) > 0 and vocabulary.id_of(last) is None and is_the_end(last)
    always_changes = all(map(str.__ne__, track.labels, track.labels[1:]))
    is_uneven = len(steps) > 0 and np.ptp(steps) > 0.1 * _usual(steps)
    looks_like_changes = always_changes and (is_uneven or track.length is not None)
    if track.lists_changes or has_end_row or looks_like_changes:
        return _from_changes(track, ends_at_last_row=has_end_row or (len(steps) > 0 and not last))
    return _merge_repeats(track.with_(ends=_sample_ends(track, steps), is_sampled=True))


def _check_numbers(track: Track) -> None:
    ends = track.starts if track.ends is None else track.ends
    is_last = track.starts == track.starts.max()
    is_open = np.isposinf(ends) & is_last & (is_last.sum() == 1)
    for times in (track.starts, np.where(is_open, 0, ends)):
        if not (valid := np.isfinite(times) & (times >= 0)).all():
            raise track.error("has a time that is missing, negative or not a number", int(np.argmin(valid)))
    if track.fps is not None and not 0 < track.fps < np.inf:
        raise track.error(f"gives the rate {track.fps:g}; it must be above 0")
    if track.length is not None and not 0 <= track.length < np.inf:
        raise track.error(f"gives the recording the length {track.length:g}")


def _past_midnight(track: Track, origin: float) -> Track:
    def onward(times: Floats) -> Floats:
        return np.where(times < origin - _DAY / 2, times + _DAY, times)

    return track.with_(starts=onward(track.starts), ends=None if track.ends is None else onward(track.ends))


def _from_segments(track: Track, vocabulary: Vocabulary) -> Track:
    assert track.ends is not None
    if (track.ends < track.starts).any():
        raise track.error("ends before it starts", int(np.argmax(track.ends < track.starts)))
    # Of two segments that start together the shorter comes later, or the other would hide it.
    order = np.lexsort((-track.ends, track.starts)).tolist()
    rows = list({(track.starts[row], track.ends[row], track.labels[row]): row for row in order}.values())
    last = track.labels[rows[-1]]
    only_marks_the_end = (
        np.isinf(track.ends[rows[-1]]) and (not last or is_the_end(last)) and not vocabulary.is_phase(last)
    )
    track = track.select(rows[:-1] if only_marks_the_end and len(rows) > 1 else rows)  # A doubled row says no more.

    if not (track.includes_ends or _seems_to_include_ends(track)):
        track = _without_points(track, vocabulary)
    if _seems_to_include_ends(track):
        track = track.noting("each phase starts 1 after the last ends, so ends count as included", includes_ends=True)
    assert track.ends is not None
    track = track.with_(ends=track.ends + 1) if track.includes_ends else track
    return _merge_repeats(track) if track.lines is None else track


def _seems_to_include_ends(track: Track) -> bool:
    """Whether its format leaves that open, and its segments start one unit after the ones before."""
    assert track.ends is not None
    gaps = track.starts[1:] - np.maximum.accumulate(track.ends)[:-1]
    follows, touches = np.abs(gaps - 1) < 1e-6, gaps < 1
    # Frames may have real gaps too. Seconds do not always, so among them one gap of 1 s tells little.
    mostly = track.unit is Unit.FRAMES and 2 * follows.sum() > len(gaps) and not touches.any()
    return bool(track.includes_ends is None and len(gaps) and (follows.all() or mostly))


def _without_points(track: Track, vocabulary: Vocabulary) -> Track:
    """Take out the rows that have no length, and name those that the user has not left out."""
    is_point = track.starts == track.ends
    if is_point.all() or not is_point.any():
        return track
    named = [row for row in np.flatnonzero(is_point).tolist() if vocabulary.id_of(track.labels[row]) != UNLABELLED]
    left_out = tuple(
        f"{track.labels[row][:80]!r} on {track.place(row)}" if track.lines else track.place(row) for row in named
    )
    kept = track.select(np.flatnonzero(~is_point))
    return (
        kept.noting(f"point events are no phases, and are left out: {listed(left_out)}", left_out=left_out)
        if named
        else kept
    )


def _from_changes(track: Track, ends_at_last_row: bool) -> Track:
    if ends_at_last_row:
        return track.select(range(len(track.labels) - 1)).with_(ends=track.starts[1:], lists_changes=True)
    ends = np.append(track.starts[1:], np.inf if track.length is None else max(track.length, track.starts[-1]))
    return track.with_(ends=ends, lists_changes=True)


def _sample_ends(track: Track, steps: Floats) -> Floats:
    """A row holds until the next. Where rows are missing it holds for one usual step, and the rest is unlabelled."""
    starts = track.starts
    if not len(steps):
        return starts + 1
    usual = _usual(steps)
    if np.mean(np.abs(steps - usual) <= 0.25 * usual) < 0.75:
        if track.lines is None:
            raise track.error("its marks are unevenly spaced; mark frames at even steps, or only each phase's first")
        raise track.error("its rows are unevenly spaced; to list phase changes, head the times 'start'")
    last = min(starts[-1] + usual, max(track.length or np.inf, starts[-1] + 1))
    return np.append(np.where(steps > 1.5 * usual, starts[:-1] + usual, starts[1:]), last)


def _usual(steps: Floats) -> float:
    return float(np.quantile(steps, 0.5, method="lower"))


def _merge_repeats(track: Track) -> Track:
    """Join neighbouring rows with one label, so that a frame table costs no more from here on than its segments."""
    assert track.ends is not None
    labels = np.array(track.labels, dtype=object)
    firsts = np.flatnonzero(np.append(True, (labels[1:] != labels[:-1]) | (track.starts[1:] != track.ends[:-1])))
    return track.select(firsts).with_(ends=track.ends[np.append(firsts[1:], len(labels)) - 1])
