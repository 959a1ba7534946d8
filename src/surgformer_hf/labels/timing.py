"""From a track's unit to seconds. Frame numbers and rates stop here.

What a file leaves open is settled by the user's word, or by the recordings of all the files of its form in its folder,
or by the data set that the user named. What these leave in doubt is refused.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .formats.times import origin_seconds
from .formats.track import MAX_SECONDS, Track, Unit, check_length
from .names import video_key
from .options import ReadOptions
from .presets import Preset
from .videos import Videos, allowed_overrun, is_near, is_within

_HOUR = 3600
_LONG_OPERATION = 4 * _HOUR
_FEW_FRAMES = 300
_VIDEO_RATES = (24, 25, 30, 50, 60)
_NTSC_RATES = (24, 30, 60)
_COMMON_RATES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 12.5, 15, 20, *_VIDEO_RATES)

Tracks = Mapping[str, Track]
"""By video key."""


@dataclass(frozen=True)
class _Measured:
    """A track beside the length of its recording. A `rate` is how many of the track's units make a second."""

    key: str
    track: Track
    seconds: float

    def share(self, rate: float) -> float:
        return self.track.extent / rate / self.seconds

    def is_within(self, rate: float) -> bool:
        return is_within(self.track.extent / rate, self.seconds)

    def covers_most(self, rate: float) -> bool:
        return self.is_within(rate) and self.share(rate) >= 0.5

    def spans_it(self, rate: float) -> bool:
        """Whether it ends with the recording, and starts near its start. One stretch could end there by chance."""
        track = self.track
        assert track.ends is not None
        starts_early = track.covers_recording or track.starts[0] <= max(1, 0.1 * track.extent)
        ends_with_it = abs(track.extent / rate - self.seconds) <= np.clip(0.02 * self.seconds, 1, 2)
        return bool(starts_early and ends_with_it and np.isfinite(track.ends[-1]))

    def spanning_rates(self, rates: Iterable[float]) -> set[float]:
        # 29.97 and 30 are one candidate, since only a long recording tells them apart.
        nearby = (rate / 1.001 if rate in _NTSC_RATES and not self.spans_it(rate) else rate for rate in rates)
        return set(filter(self.spans_it, nearby))

    def may_be_minutes(self) -> bool:
        count = self.track.extent
        return count >= 2 and 60 * count < self.seconds + 60  # The last minute may have been rounded up.


class Evidence:
    """What may settle the units and rates of one set of label files.

    Args:
        wanted: The tracks that are to be settled.
        read_all: Gives those of the unwanted videos too, so that a video is read alike whichever others are wanted.
    """

    def __init__(
        self, preset: Preset, options: ReadOptions, videos: Videos, wanted: Tracks, read_all: Callable[[], Tracks]
    ) -> None:
        self.preset, self.options, self.videos, self.read_all = preset, options, videos, read_all
        self.length_of = cache(videos.length)
        self._wanted_by_form = _by_form(wanted)

    def measured(self, tracks: Tracks) -> list[_Measured]:
        """Those whose recording is at hand."""
        return [_Measured(key, track, seconds) for key, track in tracks.items() if (seconds := self.length_of(key))]

    def wanted_peers(self, key: str, track: Track) -> Tracks:
        """The tracks of its form that have been read anyway."""
        return {key: track} | self._wanted_by_form.get(track.form, {})

    def peers(self, key: str, track: Track) -> Tracks:
        """All tracks of its form."""
        return {key: track} | self._all_by_form.get(track.form, {})

    @cached_property
    def _all_by_form(self) -> dict[object, dict[str, Track]]:
        return _by_form(self.read_all())


def _by_form(tracks: Tracks) -> dict[object, dict[str, Track]]:
    forms: dict[object, dict[str, Track]] = defaultdict(dict)
    for key, track in tracks.items():
        forms[track.form][key] = track
    return forms


class Timing:
    """Turns the tracks of one set of label files into seconds from the start of their recordings."""

    def __init__(self, evidence: Evidence) -> None:
        self._preset, self._options, self._length_of = evidence.preset, evidence.options, evidence.length_of
        self._plain_numbers, self._frame_rates = _PlainNumbers(evidence), _FrameRates(evidence)

    def in_seconds(self, key: str, track: Track) -> Track:
        self._refuse_dotted_minutes(key, track)
        self._refuse_later_in_queue(key, track)
        if track.unit is Unit.UNSTATED:
            track = self._from_plain_numbers(key, track)
        elif track.unit is Unit.FRAMES:
            track = self._from_frames(key, track)
        elif track.may_be_stretched:
            self._refuse_stretched_minutes(key, track)
        elif track.unit is Unit.MINUTES_SECONDS:
            self._refuse_hours_and_minutes(key, track)

        if self._options.origin is not None and not track.is_ours:
            track = _scaled(track, 1, origin_seconds(self._options))
        elif track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY) and not self._counts_from_start(key, track):
            raise track.error(
                f"its first phase starts {track.starts[0] / _HOUR:.1f} hours in, so these look like times of day or a "
                "recorder's clock; give the time at which the recording starts with "
                f"{self._options.flag('origin')}, or 0 if they count from there"
            )
        check_length(track, track.extent, self._options)
        return self._closed(key, track)

    def _from_plain_numbers(self, key: str, track: Track) -> Track:
        count = self._plain_numbers.count_of(key, track)
        if count is _Count.SECONDS:
            return track
        if count is _Count.FRAMES:
            return self._from_frames(key, track.noting("its whole numbers count frames", usual_fps=None))
        factor = 60 if count is _Count.MINUTES else 0.001
        return _scaled(track, factor).noting(f"its times fit the recording only as {count.value}")

    def _from_frames(self, key: str, track: Track) -> Track:
        given = self._options.fps
        if (first := track.first_frame) is None:
            first = int(track.starts[0]) if track.starts[0] in (0, 1) else self._preset.first_frame
        track = _scaled(track, 1, first).with_(first_frame=first, length=track.length)
        if track.fps and given and track.fps != given:
            track = track.noting(f"it states its own rate, which is used in place of {self._options.flag('fps')}")
        if fps := track.fps or given:
            return _scaled(track, 1 / fps)
        fps, note = self._frame_rates.rate_of(key, track)
        return _scaled(track.noting(note) if note else track, 1 / fps)

    def _refuse_dotted_minutes(self, key: str, track: Track) -> None:
        length = track.dotted_end and self._length_of(key)
        if length and track.dotted_end and track.dotted_end <= length + allowed_overrun(length):
            flag = self._options.flag("unit")
            raise track.error(
                "its times could be minutes and seconds, as in 12.50 for 12:50, or decimals; "
                f"give {flag} min:sec if so, or else {flag} {'s or min' if track.unit is Unit.UNSTATED else 'min'}"
            )

    def _refuse_later_in_queue(self, key: str, track: Track) -> None:
        """Refuse times that may count from an earlier recording, which its file does not name."""
        starts_at_once = track.starts[0] <= 2
        if not track.observed_seconds or starts_at_once or self._options.origin is not None:
            return
        length = self._length_of(key)
        if length and track.observed_seconds > length + allowed_overrun(length):
            raise track.error(
                f"its total length is {track.observed_seconds:g} s and the recording's {length:g} s, so its times "
                "may run on from a recording queued before; use BORIS's project file, or give the time at which this "
                f"one starts with {self._options.flag('origin')}"
            )

    def _refuse_stretched_minutes(self, key: str, track: Track) -> None:
        length = self._length_of(key)
        fits = track.end < _HOUR if length is None else is_within(track.end, length)
        if not fits or track.end > 12 * _HOUR:
            raise track.error(
                f"every time ends in :00 and it would last {track.end / _HOUR:.1f} hours, so minutes and seconds "
                f"were probably taken for hours and minutes; give {self._options.flag('unit')} min:sec if so, "
                "or s if the times are right"
            )

    def _refuse_hours_and_minutes(self, key: str, track: Track) -> None:
        length = self._length_of(key)
        if length is not None and length / 2 < 60 * track.end <= length + 60:
            raise track.error(
                f"as m:ss its times end after {track.end:g} s of a recording of {length:g} s, and as h:mm they would "
                f"fit; say which with {self._options.flag('unit')} min:sec or h:min"
            )

    def _counts_from_start(self, key: str, track: Track) -> bool:
        """Whether times written as h:mm:ss are the recording's, and not a wall clock's or a recorder's."""
        start = float(track.starts[0])
        if track.unit is Unit.TIME_OF_DAY or start >= 5 * _HOUR:
            return False
        if start < _HOUR - 60:
            return True
        if (length := self._length_of(key)) is not None:
            return is_within(track.end, length)
        starts_like_a_timecode = start <= 1.005 * _HOUR  # Editing programs start theirs at 01:00:00.
        is_mostly_labelled = track.end > 2 * start
        return is_mostly_labelled and not starts_like_a_timecode

    def _closed(self, key: str, track: Track) -> Track:
        """A last phase that has no end lasts until the recording ends."""
        if track.ends is None or np.isfinite(track.ends[-1]):
            return track
        if (length := self._length_of(key)) is None:
            if not track.lists_changes:
                raise track.error("has no end, and the recording is not at hand to give it one; write the time", -1)
            raise track.error(
                "has starts but no 'end' column, so the last phase has no length; "
                "add a last row with the time and 'End'"
            )
        if length <= track.starts[-1]:
            raise track.error(f"starts after the end of the recording, which lasts {length:g} s", -1)
        return track.with_(ends=np.append(track.ends[:-1], length))


def _scaled(track: Track, factor: float, origin: float = 0) -> Track:
    """Counted from the origin, times the factor. What lies before the origin is cut off."""
    assert track.ends is not None
    starts, ends = (np.maximum(times - origin, 0) * factor for times in (track.starts, track.ends))
    return track.with_(starts=starts, ends=ends, length=track.length and (track.length - origin) * factor)


class _Count(Enum):
    SECONDS = "seconds"
    FRAMES = "frames"
    MILLISECONDS = "milliseconds"
    MINUTES = "minutes"


class _Verdict(NamedTuple):
    counted: _Count | None
    """None if it cannot be told."""
    rivals: frozenset[_Count] = frozenset()
    """What else some of the files could count."""


_SECONDS, _FRAMES = _Verdict(_Count.SECONDS), _Verdict(_Count.FRAMES)
_PERHAPS_FRAMES = _Verdict(None, frozenset({_Count.FRAMES}))


class _PlainNumbers:
    """Finds what times count that state no unit. All files of one form in one folder count the same."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._preset, self._fps = evidence, evidence.preset, evidence.options.fps
        self._verdicts: dict[object, _Verdict] = {}

    def count_of(self, key: str, track: Track) -> _Count:
        """That of its form, unless this track fits its recording only in another way."""
        if track.form not in self._verdicts:
            self._verdicts[track.form] = self._judge_form(key, track)
        count, rivals = self._verdicts[track.form]
        measured = self._evidence.measured({key: track})
        fitting = {rival for rival in rivals if measured and self._fits(measured[0], rival)}
        if count and (not fitting or self._fits(measured[0], count)):
            return count
        doubt = " or ".join(sorted(each.value for each in {*(fitting or rivals), count or _Count.SECONDS}))
        flag = self._evidence.options.flag
        raise track.error(
            f"its times state no unit, and could be {doubt}; say which with {flag('unit')} (and {flag('fps')} for "
            "frames), or in its headings, as in 'start (s)'"
        )

    def _judge_form(self, key: str, track: Track) -> _Verdict:
        wanted = self._evidence.wanted_peers(key, track)
        if self._fps == 1 or sum(each.spans_it(1) for each in self._evidence.measured(wanted)) == len(wanted):
            return _SECONDS
        peers = self._evidence.peers(key, track)
        if not (measured := self._evidence.measured(peers)):
            return self._judge_without_recordings(list(peers.values()))
        votes = Counter(count for each in measured for count in _Count if self._fits(each, count))
        if not votes:
            return self._judge_short_labels(measured)

        (best, most), *others = votes.most_common()
        # Someone may have labelled no more than the first seconds, and whole numbers fit as minutes by chance.
        has_decimals = not all(_is_whole(each.track) for each in measured)
        is_sure = best is not _Count.MINUTES or (has_decimals and all(each.spans_it(1 / 60) for each in measured))
        # Frames that label a little may pass for seconds, but seconds hardly for frames, so those count for more.
        weight = {_Count.FRAMES: 3, _Count.MILLISECONDS: 3} if best is _Count.SECONDS else {}
        if not is_sure or any(weight.get(rival, 1) * number >= most for rival, number in others):
            return _Verdict(None, frozenset(votes))
        return _Verdict(best, frozenset(votes) - {best})

    def _fits(self, measured: _Measured, count: _Count) -> bool:
        """Whether the labels then cover most of their recording."""
        if count is _Count.MINUTES:
            return measured.may_be_minutes() and measured.share(1 / 60) >= 0.5
        if count is not _Count.FRAMES:
            return measured.covers_most(1 if count is _Count.SECONDS else 1000)
        if measured.covers_most(1) or not _is_whole(measured.track):
            return False
        if self._fps:
            return measured.covers_most(self._fps)
        rates = [*_VIDEO_RATES, *filter(None, [self._evidence.videos.frame_rate(measured.key)])]
        if measured.track.includes_ends:
            return any(map(measured.covers_most, rates))
        # Seconds outlast a recording that is only their first part, so that alone does not show frames.
        return bool(measured.spanning_rates(rates))

    def _judge_short_labels(self, measured: Sequence[_Measured]) -> _Verdict:
        """For labels that cover most of a recording in no unit."""
        tracks, fps = [each.track for each in measured], self._fps
        too_long = sum(each.share(1) > 2 for each in measured)
        if fps and all(map(_is_whole, tracks)) and all(each.is_within(fps) for each in measured):
            if too_long:
                return _FRAMES
            if self._is_meant_for(tracks, fps):
                return _PERHAPS_FRAMES
        if all(each.may_be_minutes() for each in measured):
            return _Verdict(None, frozenset({_Count.MINUTES}))
        # Those that outlast their recordings are refused for that later, and cast doubt on the rest.
        return _PERHAPS_FRAMES if len(measured) / 2 <= too_long < len(measured) else _SECONDS

    def _judge_without_recordings(self, tracks: Sequence[Track]) -> _Verdict:
        if not all(map(_is_whole, tracks)):
            return _SECONDS
        if self._fps and self._is_meant_for(tracks, self._fps):
            return _FRAMES
        shortest, longest = (60 * minutes for minutes in self._preset.plausible_minutes)
        # A tool that lists frames includes each segment's last, and writes no header or starts late.
        like_frames = any(track.includes_ends and (track.starts[0] > 1 or not track.headings) for track in tracks)
        doubtful_from = min(_LONG_OPERATION, longest)
        if like_frames:
            doubtful_from = min(doubtful_from, max(_FEW_FRAMES, shortest * min(_VIDEO_RATES)))
        return _PERHAPS_FRAMES if doubtful_from < max(track.end for track in tracks) <= MAX_SECONDS else _SECONDS

    def _is_meant_for(self, tracks: Sequence[Track], fps: float) -> bool:
        """Whether the user's rate is for these files and not only for others. Phases of a second are not plausible."""
        shortest = sum(60 * self._preset.plausible_minutes[0] for track in tracks if not track.is_sampled)
        rows = sum(len(track.labels) for track in tracks)
        if sum(track.end for track in tracks) / fps < max(2 * rows, shortest):
            return False
        has_another_use = any(each.unit is Unit.FRAMES and not each.fps for each in self._evidence.read_all().values())
        return not has_another_use or any(track.includes_ends for track in tracks)


def _is_whole(track: Track) -> bool:
    return all((times == np.floor(times)).all() for times in (track.starts, track.ends) if times is not None)


_RateRule = Callable[[_Measured], float | None]


class _FrameRates:
    """Finds the rate of frame numbers, where neither their file nor the user gives it."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._preset, self._videos = evidence, evidence.preset, evidence.videos
        self._flag = evidence.options.flag("fps")
        self._rules: dict[object, _RateRule] = {}

    def rate_of(self, key: str, track: Track) -> tuple[float, str | None]:
        """The rate, and a note on what showed it."""
        usual = self._usual_rate(key, track)
        if not (length := self._evidence.length_of(key)):
            return self._without_recording(track, usual)
        measured = _Measured(key, track, length)
        if track.covers_recording:
            fps = self._of_whole_recording(measured, usual)
        else:
            if track.form not in self._rules:
                peers = self._evidence.measured(self._evidence.peers(key, track))
                self._rules[track.form] = self._rule_for_segments(peers)
            fps = self._rules[track.form](measured)
        if fps is None:
            raise self._unknown(measured, usual)
        if fps == usual:
            return fps, None
        return fps, f"its frames fit the recording {'only ' if measured.spans_it(fps) else ''}at {fps:.4g} fps"

    def _usual_rate(self, key: str, track: Track) -> float | None:
        """That of the data set which the user named."""
        usual = self._preset.label_fps_by_video.get(video_key(key.rpartition("/")[2]), self._preset.label_fps)
        return track.usual_fps if track.usual_fps and (usual or track.is_prediction) else usual

    def _default_rate(self, measured: _Measured) -> float | None:
        """The data set's rate or the recording's, whichever covers more of the recording without outlasting it."""
        rates = self._usual_rate(measured.key, measured.track), self._videos.frame_rate(measured.key)
        return min((rate for rate in rates if rate and measured.is_within(rate)), default=None)

    def _of_whole_recording(self, measured: _Measured, usual: float | None) -> float | None:
        if usual and is_near(measured.track.extent / usual, measured.seconds):
            return usual
        for rate in (self._videos.frame_rate(measured.key), measured.track.tool_fps):
            if rate and measured.spans_it(rate):
                return rate
        # A length that is only somewhat off is more likely a cut recording than a rate close to the usual one.
        exact = measured.spanning_rates(rate for rate in _COMMON_RATES if not usual or not 0.5 < rate / usual < 2)
        if len(exact) == 1 and measured.seconds <= 60 * self._preset.plausible_minutes[1]:
            return exact.pop()
        return usual if usual and 0.5 < measured.share(usual) < 2 else None

    def _rule_for_segments(self, peers: Sequence[_Measured]) -> _RateRule:
        """Segments may end early, so a rate at which they end with the recording competes with the default."""
        exact, fits = _best_spanning_rate(peers)
        defaults = [(each, rate) for each in peers if (rate := self._default_rate(each))]
        most_have_a_default = 2 * len(defaults) > len(peers)
        if not most_have_a_default or median(each.share(rate) for each, rate in defaults) < 0.5:
            return lambda _: exact
        if sum(each.spans_it(rate) for each, rate in defaults) >= max(fits, 1):
            return self._default_rate
        tool_fps = peers[0].track.tool_fps
        if 2 * fits > len(peers):
            return lambda _: exact if exact == tool_fps else None
        # A tool that has a rate in its settings may not have counted at the recording's.
        if tool_fps and any(rate != tool_fps and each.is_within(tool_fps) for each, rate in defaults):
            return lambda _: None
        return self._default_rate

    def _without_recording(self, track: Track, usual: float | None) -> tuple[float, str]:
        if not usual or track.tool_fps:
            raise track.error(f"counts frames at an unknown rate; give it with {self._flag}")
        (shortest, longest), title = self._preset.plausible_minutes, self._preset.title
        minutes = track.extent / usual / 60
        if not shortest <= minutes <= longest:
            raise track.error(
                f"at {usual:g} fps it would last {minutes:.1f} minutes, implausibly "
                f"{'short' if minutes < shortest else 'long'} for {title}; give its rate with {self._flag}"
            )
        whose = "being numbered one after another" if usual == track.usual_fps else f"as {title}'s do"
        return usual, f"its frames count at {usual:g} fps, {whose}"

    def _unknown(self, measured: _Measured, usual: float | None) -> InputError:
        rates = usual, self._videos.frame_rate(measured.key), measured.track.tool_fps
        candidates = sorted({*filter(None, rates), *measured.spanning_rates(_COMMON_RATES)})
        lengths = ", ".join(f"{measured.track.extent / rate:.0f} s at {rate:.4g} fps" for rate in candidates)
        detail = f" (the recording lasts {measured.seconds:.0f} s, and the labels {lengths})" if lengths else ""
        return measured.track.error(f"counts frames at an unknown rate{detail}; give it with {self._flag}")


def _best_spanning_rate(peers: Sequence[_Measured]) -> tuple[float | None, int]:
    """The one rate at which none outlasts its recording and the most end with it, and how many do."""
    possible = [rate for rate in _COMMON_RATES if all(each.is_within(rate) for each in peers)]
    fitting = {rate: [exact for each in peers for exact in each.spanning_rates([rate])] for rate in possible}
    votes = Counter({rate: len(exact) for rate, exact in fitting.items() if exact}).most_common(2)
    is_tied = len(votes) == 2 and votes[0][1] == votes[1][1]
    if not votes or is_tied:
        return None, 0
    rate, fits = votes[0]
    return median(fitting[rate]), fits
