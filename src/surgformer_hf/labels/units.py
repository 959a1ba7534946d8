"""From a track's own unit to seconds. Frame numbers and rates stop here.

What a file leaves open is settled by the user's flags, then by the recording's length, then by the data set's habits.
Whatever is assumed is noted, and what is too doubtful to assume is refused.
"""

from collections.abc import Callable, Iterable

import numpy as np

from .formats.times import origin_seconds
from .formats.track import Track, Unit
from .options import ReadOptions
from .presets import Preset

MAX_SECONDS = 24 * 3600
VIDEO_RATES = (24, 25, 30, 50, 60)
COMMON_RATES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 12.5, 15, 20, *VIDEO_RATES)

_HOUR = 3600
_NTSC_RATES = (24, 30, 60)

Duration = Callable[[], float | None]
"""The recording's length in seconds, if it is known. It may be costly, so it is asked only in doubt."""


def in_seconds(
    track: Track, key: str, preset: Preset, options: ReadOptions, duration: Duration, fps_has_a_use: bool
) -> Track:
    """`fps_has_a_use` tells whether other files count frames, so that the user's rate may be meant only for them."""
    if track.unit is Unit.UNSTATED:
        track = _settle_unit(track, preset, options, duration, fps_has_a_use)
    if track.unit is Unit.FRAMES:
        track = _from_frames(track, key, preset, options, duration)
    elif track.may_be_stretched:
        track = _check_whole_minutes(track, options, duration)
    elif track.unit is Unit.MINUTES_SECONDS:
        _refuse_hours_and_minutes(track, options, duration)

    if options.origin is not None:
        track = _scaled(track, 1, origin_seconds(options))
    elif track.unit in (Unit.CLOCK, Unit.TIME_OF_DAY):
        _refuse_times_of_day(track, options, duration)
    if (longest := max(track.end, track.length or 0)) > MAX_SECONDS:
        remedy = f"check {options.flag('unit')} and {options.flag('fps')}"
        raise track.error(f"lasts {longest / _HOUR:.1f} hours; the limit is {MAX_SECONDS // _HOUR}, so {remedy}")
    return _closed(track, duration)


def _settle_unit(track: Track, preset: Preset, options: ReadOptions, duration: Duration, fps_has_a_use: bool) -> Track:
    """Plain numbers are seconds, unless something shows them to be frames or milliseconds."""
    end, length, rate = track.end, duration(), options.fps
    if (length is not None and _is_near(end, length)) or rate == 1:
        return track
    if not _is_whole(track):
        fitting = _fitting(track, length, [1000, 1 / 60])
        name = "milliseconds" if fitting == 1000 else "minutes"
        return _scaled(track, 1 / fitting).noting(f"its times fit the recording only as {name}") if fitting else track

    if rate is not None:
        if length is not None and not _is_within(end, length):
            counts_frames = _is_within(end / rate, length)
        else:
            are_long_enough = end / rate >= max(
                2 * len(track.labels), 0 if track.is_sampled else 60 * preset.plausible_minutes[0]
            )
            counts_frames = are_long_enough and (track.includes_ends or not fps_has_a_use)
        if counts_frames:
            note = f"its whole numbers are taken for frames at {rate:g} fps; if not, give {options.flag('unit')}"
            return track.noting(note, unit=Unit.FRAMES)
    if (fitting := _fitting(track, length, [1000, *([] if rate else VIDEO_RATES)])) == 1000:
        return _scaled(track, 0.001).noting("its times fit the recording only as milliseconds")
    if fitting:
        return track.with_(unit=Unit.FRAMES, usual_fps=None)

    remedy = f"give {options.flag('fps')} if they count frames, or {options.flag('unit')}"
    if 12 * _HOUR < end <= MAX_SECONDS or (length is None and 60 * preset.plausible_minutes[1] < end <= MAX_SECONDS):
        raise track.error(f"would last {end / _HOUR:.1f} hours if its numbers were seconds; {remedy} s")
    # Fewer than these would be a few seconds of frames.
    return track.noting(f"its whole numbers are taken for seconds; {remedy}") if end >= 300 else track


def _from_frames(track: Track, key: str, preset: Preset, options: ReadOptions, duration: Duration) -> Track:
    if (first := track.first_frame) is None:
        first = int(track.starts[0]) if track.starts[0] in (0, 1) else preset.first_frame
    track = _scaled(track.with_(first_frame=first), 1, first, shifts_length=False)
    if track.fps and options.fps and track.fps != options.fps:
        track = track.noting(f"it states its own rate, which is used in place of {options.flag('fps')}")
    if fps := track.fps or options.fps:
        return _scaled(track, 1 / fps)

    flag, length = options.flag("fps"), duration()
    usual = preset.label_fps_by_video.get(key, preset.label_fps)
    usual = track.usual_fps if track.usual_fps and (usual or track.is_prediction) else usual
    shortest, longest = preset.plausible_minutes
    if usual and length is not None and _is_near(track.end / usual, length):
        return _scaled(track, 1 / usual)
    # A length that is only somewhat off is more likely a cut recording than a rate close to the usual one.
    others = [rate for rate in COMMON_RATES if not usual or not 0.5 < rate / usual < 2]
    if (fps := _fitting(track, length, others)) and track.end / fps <= 60 * longest:
        return _scaled(track, 1 / fps).noting(f"its frames fit the recording only at {fps:.4g} fps; {flag} overrules")
    if not usual:
        raise track.error(f"counts frames at an unknown rate; give it with {flag}")
    if not shortest <= (minutes := max(track.end, track.length or 0) / usual / 60) <= longest:
        raise track.error(
            f"at {usual:g} fps it would last {minutes:.1f} minutes, implausibly "
            f"{'short' if minutes < shortest else 'long'} for {preset.title}; give its rate with {flag}"
        )
    return _scaled(track, 1 / usual).noting(f"{usual:g} fps is assumed for its frames; if not, give {flag}")


def _fitting(track: Track, length: float | None, rates: Iterable[float]) -> float | None:
    """The one rate at which the track ends with the recording.

    Only a track that covers the recording can show it: one that stops early could fit a wrong rate by chance.
    """
    covers = track.is_sampled or track.length is not None or track.starts[0] <= 1
    if length is None or not covers or track.ends is None or np.isinf(track.ends[-1]):
        return None
    count, slack = track.length or track.end, min(max(0.02 * length, 1), 2)

    def fits(rate: float) -> bool:
        return abs(count / rate - length) <= slack

    # 29.97 and 30 are one candidate, since only a long recording tells them apart.
    nearby = (rate / 1.001 if rate in _NTSC_RATES and not fits(rate) else rate for rate in rates)
    found = [rate for rate in nearby if fits(rate)]
    return found[0] if len(found) == 1 else None


def _check_whole_minutes(track: Track, options: ReadOptions, duration: Duration) -> Track:
    remedy = f"give {options.flag('unit')} min:sec if so, or s if the times are right"
    length = duration()
    if track.end > 12 * _HOUR or not _is_within(track.end, 4 * _HOUR if length is None else length):
        raise track.error(
            f"every time ends in :00 and it would last {track.end / _HOUR:.1f} hours, so minutes and seconds "
            f"were probably taken for hours and minutes; {remedy}"
        )
    if length is None and track.end >= _HOUR:
        return track.noting(f"every time ends in :00, as when m:ss is taken for h:mm; {remedy}")
    return track


def _refuse_hours_and_minutes(track: Track, options: ReadOptions, duration: Duration) -> None:
    if (length := duration()) is not None and length / 2 < 60 * track.end <= length + 60:
        raise track.error(
            f"as m:ss its times end after {track.end:g} s of a recording of {length:g} s, and as h:mm they would fit; "
            f"say which with {options.flag('unit')} min:sec or h:min"
        )


def _refuse_times_of_day(track: Track, options: ReadOptions, duration: Duration) -> None:
    start = float(track.starts[0])
    if track.unit is Unit.CLOCK and start < 5 * _HOUR:
        if start < _HOUR - 60:
            return
        if (
            _is_within(track.end, length)
            if (length := duration()) is not None
            else track.end > 2 * start > 2.01 * _HOUR
        ):
            return
    raise track.error(
        f"its first phase starts {start / _HOUR:.1f} hours in, so these look like times of day or a recorder's clock; "
        f"give the time at which the recording starts with {options.flag('origin')}, or 0 if they count from there"
    )


def _closed(track: Track, duration: Duration) -> Track:
    if track.ends is None or np.isfinite(track.ends[-1]):
        return track
    if (length := duration()) is None:
        raise track.error(
            "has starts but no 'end' column, so the last phase has no length; add a last row with the time and 'End'"
        )
    if length <= track.starts[-1]:
        raise track.error(f"starts after the end of the recording, which lasts {length:g} s", -1)
    return track.noting(
        "the last phase is taken to last until the recording ends", ends=np.append(track.ends[:-1], length)
    )


def _scaled(track: Track, factor: float, origin: float = 0, shifts_length: bool = True) -> Track:
    """What lies before the origin is cut off."""
    assert track.ends is not None
    starts, ends = (np.maximum(times - origin, 0) * factor for times in (track.starts, track.ends))
    length = track.length and (track.length - origin * shifts_length) * factor
    return track.with_(starts=starts, ends=ends, length=length)


def _is_whole(track: Track) -> bool:
    return all((times == np.floor(times)).all() for times in (track.starts, track.ends) if times is not None)


def _is_near(seconds: float, length: float) -> bool:
    return abs(seconds - length) <= max(2, 0.02 * length)


def _is_within(seconds: float, length: float) -> bool:
    return seconds < length or _is_near(seconds, length)
