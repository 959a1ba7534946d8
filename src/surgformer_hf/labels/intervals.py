"""From a track's rows to segments that each have a start and an end, still in the file's own unit."""

import re

import numpy as np

from .formats.times import origin_seconds
from .formats.track import Floats, Track, Unit
from .names import name_key
from .options import ReadOptions
from .vocabulary import Vocabulary

_DAY = 24 * 3600
_THE_END = re.compile(r"(end|stop|finish(ed)?)(of(the)?)?(video|recording|operation|surgery|procedure|case)?")


def to_segments(track: Track, vocabulary: Vocabulary, options: ReadOptions) -> Track:
    """In order of time. If nothing tells when the last ends, it ends at infinity."""
    _check_numbers(track)
    if options.origin is not None and track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY):
        track = _past_midnight(track, origin_seconds(options))
    if track.ends is not None:
        return _from_segments(track, track.ends)

    track = track if (np.diff(track.starts) > 0).all() else track.select(np.argsort(track.starts, kind="stable"))
    steps, last = np.diff(track.starts), track.labels[-1]
    if not steps.all():
        row = int(np.flatnonzero(steps == 0)[0])
        raise track.error(f"repeats the frame or time of {track.place(row)}", row + 1)
    has_end_row = len(steps) > 0 and vocabulary.id_of(last) is None and bool(_THE_END.fullmatch(name_key(last)))
    always_changes = all(map(str.__ne__, track.labels, track.labels[1:]))
    is_uneven = len(steps) > 0 and np.ptp(steps) > 0.1 * _usual(steps)
    if track.lists_changes or has_end_row or (always_changes and (is_uneven or track.length is not None)):
        return _from_changes(track, ends_at_last_row=has_end_row or (len(steps) > 0 and not last))
    return _merge_repeats(track.with_(ends=_sample_ends(track, steps), is_sampled=True))


def _check_numbers(track: Track) -> None:
    for times in (track.starts, track.starts if track.ends is None else track.ends):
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


def _from_segments(track: Track, ends: Floats) -> Track:
    if (ends < track.starts).any():
        raise track.error("ends before it starts", int(np.argmax(ends < track.starts)))
    # Of two segments that start together the shorter comes later, or the other would hide it.
    order = np.lexsort((-ends, track.starts)).tolist()
    rows = {(track.starts[row], ends[row], track.labels[row]): row for row in order}  # A doubled row says no more.
    track, ends = track.select(list(rows.values())), ends[list(rows.values())]

    gaps = track.starts[1:] - np.maximum.accumulate(ends)[:-1]
    if track.includes_ends is None:
        # Frames may have real gaps too. Seconds do not always, so among them one gap of 1 s tells little.
        follows, touches = np.abs(gaps - 1) < 1e-6, gaps < 1
        mostly = track.unit is Unit.FRAMES and 2 * follows.sum() > len(gaps) and not touches.any()
        if len(gaps) and (follows.all() or mostly):
            track = track.noting(
                "each phase starts 1 after the last ends, so ends count as included", includes_ends=True
            )
    ends = ends + 1 if track.includes_ends else ends
    return _merge_repeats(track.with_(ends=ends)) if track.lines is None else track.with_(ends=ends)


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
