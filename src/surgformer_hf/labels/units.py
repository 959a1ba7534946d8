"""From a track's own unit to seconds. Frame numbers and rates stop here.

What a file leaves open is settled by the user's word, or by the recordings of all the files of its form in its folder,
or by the data set that the user named. What these leave in doubt is refused.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple, Protocol

import numpy as np

from .formats.times import origin_seconds
from .formats.track import Track, Unit
from .names import video_key
from .options import ReadOptions
from .presets import Preset
from .videos import Videos

MAX_SECONDS = 24 * 3600
VIDEO_RATES = (24, 25, 30, 50, 60)
COMMON_RATES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 12.5, 15, 20, *VIDEO_RATES)

_HOUR = 3600
_LONG_OPERATION = 4 * _HOUR
_NTSC_RATES = (24, 30, 60)


class _Count(Enum):
    """What plain numbers may count."""

    SECONDS = "seconds"
    FRAMES = "frames"
    MILLISECONDS = "milliseconds"
    MINUTES = "minutes"


class _Labels(Protocol):
    """What a `LabelSet` has."""

    preset: Preset
    options: ReadOptions
    videos: Videos
    tracks: dict[str, Track]

    @property
    def whole(self) -> "_Labels": ...


class _Measured(NamedTuple):
    """A track beside its recording."""

    key: str
    track: Track
    length: float

    @property
    def count(self) -> float:  # type: ignore[override]
        return max(self.track.end, self.track.length or 0)

    def share(self, rate: float) -> float:
        return self.count / rate / self.length

    def is_within(self, rate: float) -> bool:
        return _is_within(self.count / rate, self.length)

    def covers_most(self, rate: float) -> bool:
        return self.is_within(rate) and self.share(rate) >= 0.5

    def ends_with_it(self, rate: float) -> bool:
        """Labels that stop early could do so at a wrong rate by chance, so they must span the recording."""
        track = self.track
        assert track.ends is not None
        spans = track.is_sampled or track.length is not None or track.starts[0] <= max(1, 0.1 * self.count)
        is_near = abs(self.count / rate - self.length) <= min(max(0.02 * self.length, 1), 2)
        return bool(spans and np.isfinite(track.ends[-1]) and is_near)

    def exact_rates(self, rates: Iterable[float]) -> set[float]:
        # 29.97 and 30 are one candidate, since only a long recording tells them apart.
        nearby = (rate / 1.001 if rate in _NTSC_RATES and not self.ends_with_it(rate) else rate for rate in rates)
        return set(filter(self.ends_with_it, nearby))


class Clocks:
    """Turns the tracks of one set of labels into seconds.

    Args:
        length_of: A recording's length in seconds, if it is known. It may be costly, so it is asked only in doubt.
    """

    def __init__(self, labels: _Labels, length_of: Callable[[str], float | None]) -> None:
        self._labels, self._preset, self._options = labels, labels.preset, labels.options
        self._length_of = cache(length_of)
        self._forms = _by_form(labels.tracks)
        self._counts: dict[object, tuple[_Count | None, set[_Count]]] = {}
        self._rates: dict[object, tuple[float | None, bool]] = {}

    def in_seconds(self, key: str, track: Track) -> Track:
        options = self._options
        if track.unit is Unit.UNSTATED:
            track = self._from_plain_numbers(key, track)
        elif track.unit is Unit.FRAMES:
            track = self._from_frames(key, track, track.form)
        elif track.may_be_stretched:
            _refuse_stretched_minutes(track, options, self._length_of(key))
        elif track.unit is Unit.MINUTES_SECONDS:
            _refuse_hours_and_minutes(track, options, self._length_of(key))

        if options.origin is not None and not track.is_ours:
            track = _scaled(track, 1, origin_seconds(options))
        elif track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY):
            _refuse_times_of_day(track, options, lambda: self._length_of(key))
        if (longest := max(track.end, track.length or 0)) > MAX_SECONDS:
            remedy = f"check {options.flag('unit')} and {options.flag('fps')}"
            raise track.error(f"lasts {longest / _HOUR:.1f} hours; the limit is {MAX_SECONDS // _HOUR}, so {remedy}")
        return _closed(track, lambda: self._length_of(key))

    @cached_property
    def _all_forms(self) -> dict[object, dict[str, Track]]:
        return _by_form(self._labels.whole.tracks)

    def _peers(self, key: str, track: Track, form: object) -> dict[str, Track]:
        return {key: track} | self._all_forms.get(form, {})

    def _measured(self, tracks: Mapping[str, Track]) -> list[_Measured]:
        return [_Measured(key, track, length) for key, track in tracks.items() if (length := self._length_of(key))]

    def _from_plain_numbers(self, key: str, track: Track) -> Track:
        flag = self._options.flag
        if track.form not in self._counts:
            self._counts[track.form] = self._count_of_form(key, track)
        count, others = self._counts[track.form]
        own = self._measured({key: track})
        fitting = {other for other in others if own and self._fits_as(other, own[0])}
        if count is None or (fitting and not self._fits_as(count, own[0])):
            doubt = " or ".join(sorted(each.value for each in {*(fitting or others), count or _Count.SECONDS}))
            raise track.error(
                f"its times state no unit, and could be {doubt}; say which with {flag('unit')} (and {flag('fps')} for "
                "frames), or in its headings, as in 'start (s)'"
            )
        if count is _Count.FRAMES:
            counted = track.noting("its whole numbers count frames", unit=Unit.FRAMES, usual_fps=None)
            return self._from_frames(key, counted, track.form)
        if count is _Count.SECONDS:
            return track
        factor = 60 if count is _Count.MINUTES else 0.001
        return _scaled(track, factor).noting(f"its times fit the recording only as {count.value}")

    def _count_of_form(self, key: str, track: Track) -> tuple[_Count | None, set[_Count]]:
        """What all files of this form count, if that can be told, and what else some of them might."""
        wanted = {key: track} | self._forms.get(track.form, {})
        measured = self._measured(wanted)
        if self._options.fps == 1 or (len(measured) == len(wanted) and all(m.ends_with_it(1) for m in measured)):
            return _Count.SECONDS, set()
        peers = self._peers(key, track, track.form)
        if not (measured := self._measured(peers)):
            return self._count_without_recordings(list(peers.values()))

        votes = Counter(count for each in measured for count in _Count if self._fits_as(count, each)).most_common()
        if not votes:
            return self._count_of_short_labels(measured)
        (best, most), others = votes[0], {count for count, _ in votes[1:]}
        is_tied = bool(others) and votes[1][1] == most
        # Someone may have labelled no more than the first seconds, and whole numbers would fit as minutes by chance.
        has_decimals = not all(_is_whole(each.track) for each in measured)
        if best is _Count.MINUTES and not (has_decimals and all(each.ends_with_it(1 / 60) for each in measured)):
            return None, {best, *others}
        return (None, {best, *others}) if is_tied else (best, others)

    def _fits_as(self, count: _Count, measured: _Measured) -> bool:
        if count is _Count.MINUTES:
            return _may_be_minutes(measured) and measured.share(1 / 60) >= 0.5
        if count is _Count.FRAMES:
            own = self._options.fps or self._labels.videos.frame_rate(measured.key) or 0
            rates = [own] if self._options.fps else [*VIDEO_RATES, *([own] if own > 2 else [])]
            is_rival = not measured.covers_most(1) and _is_whole(measured.track)
            return is_rival and any(map(measured.covers_most, rates))
        return measured.covers_most(1 if count is _Count.SECONDS else 1000)

    def _count_of_short_labels(self, measured: Sequence[_Measured]) -> tuple[_Count | None, set[_Count]]:
        """In no unit do they cover most of a recording."""
        tracks, fps = [each.track for each in measured], self._options.fps
        if fps and all(map(_is_whole, tracks)) and all(each.is_within(fps) for each in measured):
            if any(each.share(1) > 2 for each in measured):
                return _Count.FRAMES, set()
            if self._rate_is_meant_for(tracks, fps):
                return None, {_Count.FRAMES}
        if all(map(_may_be_minutes, measured)):
            return None, {_Count.MINUTES}
        # Those that outlast their recordings are refused for that, and cast doubt on the rest.
        too_long = sum(each.share(1) > 2 for each in measured)
        return (None, {_Count.FRAMES}) if len(measured) <= 2 * too_long < 2 * len(measured) else (_Count.SECONDS, set())

    def _count_without_recordings(self, tracks: Sequence[Track]) -> tuple[_Count | None, set[_Count]]:
        fps, (shortest, longest) = self._options.fps, self._preset.plausible_minutes
        if not all(map(_is_whole, tracks)):
            return _Count.SECONDS, set()
        if fps and self._rate_is_meant_for(tracks, fps):
            return _Count.FRAMES, set()
        end = max(track.end for track in tracks)
        # A tool that lists frames includes each segment's last, and seldom starts with the recording.
        like_frames = any(track.includes_ends and (track.starts[0] > 1 or not track.headings) for track in tracks)
        is_too_long = min(_LONG_OPERATION, 60 * longest) < end <= MAX_SECONDS
        if is_too_long or (like_frames and max(300, 60 * shortest * min(VIDEO_RATES)) <= end <= MAX_SECONDS):
            return None, {_Count.FRAMES}
        return _Count.SECONDS, set()

    def _rate_is_meant_for(self, tracks: Sequence[Track], fps: float) -> bool:
        """The user's rate may be meant only for other files, and phases of a second or two are not plausible."""
        shortest = sum(60 * self._preset.plausible_minutes[0] for track in tracks if not track.is_sampled)
        rows = sum(len(track.labels) for track in tracks)
        if sum(track.end for track in tracks) / fps < max(2 * rows, shortest):
            return False
        others = self._labels.whole.tracks.values()
        has_another_use = any(track.unit is Unit.FRAMES and not track.fps for track in others)
        return not has_another_use or any(track.includes_ends for track in tracks)

    def _from_frames(self, key: str, track: Track, form: object) -> Track:
        options = self._options
        if (first := track.first_frame) is None:
            first = int(track.starts[0]) if track.starts[0] in (0, 1) else self._preset.first_frame
        counted = _scaled(track.with_(first_frame=first), 1, first, shifts_length=False)
        if track.fps and options.fps and track.fps != options.fps:
            counted = counted.noting(f"it states its own rate, which is used in place of {options.flag('fps')}")
        if fps := track.fps or options.fps:
            return _scaled(counted, 1 / fps)

        usual, own = self._usual_rate(key, track), self._measured({key: counted})
        if not own:
            return self._at_usual_rate(counted, usual)
        if track.is_sampled or track.length is not None:
            fps = self._rate_of_whole_recording(own[0], usual)
        else:
            if form not in self._rates:
                self._rates[form] = self._rate_of_segments(self._measured(self._peers(key, track, form)))
            fps, is_recordings_own = self._rates[form]
            fps = self._default_rate(own[0]) if is_recordings_own else fps
        if fps is None:
            raise self._unknown_rate(own[0], usual)
        scaled = _scaled(counted, 1 / fps)
        if fps == usual:
            return scaled
        if own[0].ends_with_it(fps):
            return scaled.noting(f"its frames fit the recording only at {fps:.4g} fps")
        return scaled.noting(f"its frames count at {fps:.4g} fps, the rate of the recordings")

    def _usual_rate(self, key: str, track: Track) -> float | None:
        usual = self._preset.label_fps_by_video.get(video_key(key.rpartition("/")[2]), self._preset.label_fps)
        return track.usual_fps if track.usual_fps and (usual or track.is_prediction) else usual

    def _default_rate(self, measured: _Measured) -> float | None:
        """The data set's rate, or else the recording's, if the labels then lie within the recording."""
        rates = self._usual_rate(measured.key, measured.track), self._labels.videos.frame_rate(measured.key)
        possible = [rate for rate in rates if rate and measured.is_within(rate)]
        return max(possible, key=measured.share, default=None)

    def _rate_of_whole_recording(self, measured: _Measured, usual: float | None) -> float | None:
        if usual and _is_near(measured.count / usual, measured.length):
            return usual
        for rate in (self._labels.videos.frame_rate(measured.key), measured.track.tool_fps):
            if rate and measured.ends_with_it(rate):
                return rate
        # A length that is only somewhat off is more likely a cut recording than a rate close to the usual one.
        exact = measured.exact_rates(rate for rate in COMMON_RATES if not usual or not 0.5 < rate / usual < 2)
        if len(exact) == 1 and measured.length <= 60 * self._preset.plausible_minutes[1]:
            return exact.pop()
        return usual if usual and 0.5 < measured.share(usual) < 2 else None

    def _rate_of_segments(self, peers: Sequence[_Measured]) -> tuple[float | None, bool]:
        """The one rate of all, or whether each has its default. Segments may end early, so one fit proves little."""
        tool_fps = peers[0].track.tool_fps
        defaults = [(each, rate) for each in peers if (rate := self._default_rate(each))]
        has_defaults = 2 * len(defaults) > len(peers) and median(each.share(rate) for each, rate in defaults) >= 0.5
        votes = Counter(round(rate) if rate > 20 else rate for each in peers for rate in each.exact_rates(COMMON_RATES))
        possible = [(rate, n) for rate, n in votes.most_common() if all(each.is_within(rate) for each in peers)]
        best, most = possible[0] if possible and _has_one_winner(possible) else (None, 0)
        if has_defaults and sum(each.ends_with_it(rate) for each, rate in defaults) >= max(most, 1):
            return None, True
        if best and 2 * most > len(peers):
            if has_defaults and best != tool_fps:
                return None, False
        elif has_defaults:
            # A tool that has a rate of its own in its settings may not have counted at the recording's.
            return None, all(tool_fps in (None, rate) or not each.is_within(tool_fps or 1) for each, rate in defaults)
        elif not best:
            return None, False
        return median(rate for each in peers for rate in each.exact_rates([best])), False

    def _at_usual_rate(self, track: Track, usual: float | None) -> Track:
        """With no recording at hand, only the data set that the user named can tell."""
        flag, title = self._options.flag("fps"), self._preset.title
        if not usual or track.tool_fps:
            raise track.error(f"counts frames at an unknown rate; give it with {flag}")
        shortest, longest = self._preset.plausible_minutes
        if not shortest <= (minutes := max(track.end, track.length or 0) / usual / 60) <= longest:
            raise track.error(
                f"at {usual:g} fps it would last {minutes:.1f} minutes, implausibly "
                f"{'short' if minutes < shortest else 'long'} for {title}; give its rate with {flag}"
            )
        whose = f"as {title}'s do" if usual != track.usual_fps else "being numbered one after another"
        return _scaled(track, 1 / usual).noting(f"its frames count at {usual:g} fps, {whose}")

    def _unknown_rate(self, measured: _Measured, usual: float | None) -> Exception:
        rates = (usual, self._labels.videos.frame_rate(measured.key), measured.track.tool_fps)
        candidates = sorted({*filter(None, rates), *measured.exact_rates(COMMON_RATES)})
        lengths = "".join(f", {measured.count / rate:.0f} s at {rate:.4g} fps" for rate in candidates)
        detail = f" (the recording lasts {measured.length:g} s; the labels{lengths[1:]})" if candidates else ""
        return measured.track.error(
            f"counts frames at an unknown rate{detail}; give it with {self._options.flag('fps')}"
        )


def _has_one_winner(votes: Sequence[tuple[float, int]]) -> bool:
    return len(votes) == 1 or votes[0][1] > votes[1][1]


def _by_form(tracks: Mapping[str, Track]) -> dict[object, dict[str, Track]]:
    forms: dict[object, dict[str, Track]] = defaultdict(dict)
    for key, track in tracks.items():
        forms[track.form][key] = track
    return forms


def _may_be_minutes(measured: _Measured) -> bool:
    """The last minute may have been rounded up."""
    return measured.count >= 2 and 60 * measured.count <= measured.length + 59


def _refuse_stretched_minutes(track: Track, options: ReadOptions, length: float | None) -> None:
    if track.end > 12 * _HOUR or (track.end >= _HOUR if length is None else not _is_within(track.end, length)):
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
        if track.end > 2 * start > 2.01 * _HOUR if length is None else _is_within(track.end, length):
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


def _is_whole(track: Track) -> bool:
    return all((times == np.floor(times)).all() for times in (track.starts, track.ends) if times is not None)


def _is_near(seconds: float, length: float) -> bool:
    return abs(seconds - length) <= max(2, 0.02 * length)


def _is_within(seconds: float, length: float) -> bool:
    return seconds < length or _is_near(seconds, length)
