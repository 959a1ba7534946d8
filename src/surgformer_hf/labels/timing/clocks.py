"""Turning tracks into seconds from the start of their recordings."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..formats.times import origin_seconds
from ..formats.track import Track, Unit, check_length
from ..options import ReadOptions
from .evidence import Evidence, is_within
from .frame_rates import FrameRates
from .plain_numbers import Count, PlainNumbers

if TYPE_CHECKING:
    from ..label_set import LabelSet

_HOUR = 3600


class Clocks:
    """For the tracks of one set of labels. `length_of` gives a recording's seconds by its key, if they are known."""

    def __init__(self, labels: "LabelSet", length_of: Callable[[str], float | None]) -> None:
        evidence = Evidence(labels, length_of)
        self._preset, self._options, self._length_of = labels.preset, labels.options, evidence.length_of
        self._plain_numbers, self._frame_rates = PlainNumbers(evidence), FrameRates(evidence)

    def in_seconds(self, key: str, track: Track) -> Track:
        options = self._options
        if track.unit is Unit.UNSTATED:
            track = self._from_plain_numbers(key, track)
        elif track.unit is Unit.FRAMES:
            track = self._from_frames(key, track)
        elif track.may_be_stretched:
            _refuse_stretched_minutes(track, options, self._length_of(key))
        elif track.unit is Unit.MINUTES_SECONDS:
            _refuse_hours_and_minutes(track, options, self._length_of(key))

        if options.origin is not None and not track.is_ours:
            track = _scaled(track, 1, origin_seconds(options))
        elif track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY):
            _refuse_times_of_day(track, options, lambda: self._length_of(key))
        check_length(track, max(track.end, track.length or 0), options)
        return _closed(track, lambda: self._length_of(key))

    def _from_plain_numbers(self, key: str, track: Track) -> Track:
        count = self._plain_numbers.count_of(key, track)
        if count is Count.SECONDS:
            return track
        if count is Count.FRAMES:
            return self._from_frames(key, track.noting("its whole numbers count frames", usual_fps=None))
        factor = 60 if count is Count.MINUTES else 0.001
        return _scaled(track, factor).noting(f"its times fit the recording only as {count.value}")

    def _from_frames(self, key: str, track: Track) -> Track:
        given = self._options.fps
        if (first := track.first_frame) is None:
            first = int(track.starts[0]) if track.starts[0] in (0, 1) else self._preset.first_frame
        track = _scaled(track.with_(first_frame=first), 1, first, shifts_length=False)
        if track.fps and given and track.fps != given:
            track = track.noting(f"it states its own rate, which is used in place of {self._options.flag('fps')}")
        if fps := track.fps or given:
            return _scaled(track, 1 / fps)
        fps, note = self._frame_rates.rate_of(key, track)
        return _scaled(track.noting(note) if note else track, 1 / fps)


def _refuse_stretched_minutes(track: Track, options: ReadOptions, length: float | None) -> None:
    if track.end > 12 * _HOUR or (track.end >= _HOUR if length is None else not is_within(track.end, length)):
        raise track.error(
            f"every time ends in :00 and it would last {track.end / _HOUR:.1f} hours, so minutes and seconds "
            f"were probably taken for hours and minutes; give {options.flag('unit')} min:sec if so, "
            "or s if the times are right"
        )


def _refuse_hours_and_minutes(track: Track, options: ReadOptions, length: float | None) -> None:
    if length is not None and length / 2 < 60 * track.end <= length + 60:
        raise track.error(
            f"as m:ss its times end after {track.end:g} s of a recording of {length:g} s, and as h:mm they would fit; "
            f"say which with {options.flag('unit')} min:sec or h:min"
        )


def _refuse_times_of_day(track: Track, options: ReadOptions, length_of: Callable[[], float | None]) -> None:
    start = float(track.starts[0])
    if track.unit is Unit.CLOCK and start < 5 * _HOUR:
        if start < _HOUR - 60:
            return
        length = length_of()
        if track.end > 2 * start > 2.01 * _HOUR if length is None else is_within(track.end, length):
            return
    raise track.error(
        f"its first phase starts {start / _HOUR:.1f} hours in, so these look like times of day or a recorder's clock; "
        f"give the time at which the recording starts with {options.flag('origin')}, or 0 if they count from there"
    )


def _closed(track: Track, length_of: Callable[[], float | None]) -> Track:
    """Where only starts are given, the last phase lasts until the recording ends."""
    if track.ends is None or np.isfinite(track.ends[-1]):
        return track
    if (length := length_of()) is None:
        raise track.error(
            "has starts but no 'end' column, so the last phase has no length; add a last row with the time and 'End'"
        )
    if length <= track.starts[-1]:
        raise track.error(f"starts after the end of the recording, which lasts {length:g} s", -1)
    return track.with_(ends=np.append(track.ends[:-1], length))


def _scaled(track: Track, factor: float, origin: float = 0, shifts_length: bool = True) -> Track:
    """What lies before the origin is cut off."""
    assert track.ends is not None
    starts, ends = (np.maximum(times - origin, 0) * factor for times in (track.starts, track.ends))
    length = track.length and (track.length - origin if shifts_length else track.length) * factor
    return track.with_(starts=starts, ends=ends, length=length)
