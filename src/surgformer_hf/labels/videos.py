"""Which video each of a file's tracks is for, and where in that video its times lie."""

import re
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..errors import InputError, listed
from .formats import TABLE_SUFFIXES
from .formats.track import Medium, Track, Unit
from .names import file_name_in, name_key, video_key, without_video_suffix

# A file with such a name is not named after its video.
_GENERIC_NAME = re.compile(
    r"(all|phases?|labels?|annotations?|segments|timings?|events|predictions?|export|sheet|table|raters?|data|[\s_-])+"
)
_SLACK = 2  # In seconds.


class Videos:
    """All that the readers may ask about the recordings, each of which has a key. These are known by name alone.

    Attributes:
        meanings: By the key of each name that was met and could mean several videos, those videos' keys.
    """

    def __init__(self, keys: Container[str] = (), length_of: Callable[[str], float | None] = lambda key: None) -> None:
        self._keys, self._length_of = keys, length_of
        self.meanings: dict[str, list[str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def find(self, name: str) -> str | None:
        """The key of the known video with that name. It is an error if there are several."""
        return key if (key := video_key(name)) in self._keys else None

    def made_of(self, locations: Sequence[str]) -> str | None:
        """The key of the known video that is these very files, in this order."""
        return self.find(file_name_in(locations[0])) if len(locations) == 1 else None

    def unknown_key(self, name: str) -> str:
        return video_key(name)

    def length(self, key: str) -> float | None:
        """In seconds. It may be costly, so it is asked only in doubt."""
        return self._length_of(key)

    def part_starts(self, key: str) -> list[float]:
        """The second at which each of a video's files starts; none if they are not at hand."""
        return []

    def frame_rate(self, key: str) -> float | None:
        return None

    def known_key(self, name: str) -> str | None:
        with suppress(InputError):
            return self.find(name)
        return None

    def key_of(self, name: str) -> str:
        return self.known_key(name) or self.unknown_key(name)


def is_near(seconds: float, length: float) -> bool:
    return abs(seconds - length) <= max(2, 0.02 * length)


def is_within(seconds: float, length: float) -> bool:
    return seconds < length or is_near(seconds, length)


def allowed_overrun(length: float) -> float:
    """The seconds by which labels may outlast a recording, as when a person rounds its end up: 1%, from 2 to 30."""
    return min(max(2, 0.01 * length), 30)


class VideoTrack(NamedTuple):
    key: str
    name: str
    track: Track
    """Its times count from the start of that video."""


def names_of(track: Track, file_name: str, is_alone: bool) -> list[str]:
    """What the video may be called, the likeliest first. `is_alone` tells that the file holds no other video."""
    bare_name = re.sub(r"[_-]phase$", "", file_name)
    if track.video:
        # Tools name their exports freely. A table's name says nothing once it holds a column of videos.
        has_a_say = is_alone and track.path.suffix.lower() not in TABLE_SUFFIXES
        return [track.video, *track.aliases, *([bare_name] if has_a_say else [])]
    aliases = list(filter(None, track.aliases))
    if _GENERIC_NAME.fullmatch(track.path.stem.lower()):
        return [*aliases, *filter(None, [bare_name.rpartition("/")[0]]), bare_name]
    return [bare_name, *aliases]


def place(track: Track, names: Sequence[str], videos: Videos) -> list[VideoTrack]:
    """One video, unless the track runs through several recordings that are not one."""
    name = next((name for name in names if videos.known_key(name)), names[0])
    key, is_known = videos.key_of(name), videos.known_key(name) is not None
    shown = {found: medium for medium in track.media if (found := videos.made_of(medium.files))}
    if key not in shown:
        if queue := next((m for m in track.media if _is_several_videos(m, name, videos)), None):
            return _split(track, name, queue, videos)
        if is_known and shown:
            raise track.error(f"is named after {name}, but was made on the recording {min(shown)}; correct the name")
        if shown:
            key = name = min(shown)
    if len(shown) > 1 and name not in names[:1]:
        raise track.error(f"was made on {listed(sorted(shown))} side by side; name it after the one that it labels")
    if not (is_known or shown):
        for each in names:
            try:
                videos.find(each)
            except InputError as error:
                raise track.error(error.cause) from None
    if not track.media:
        return [VideoTrack(key, without_video_suffix(name), track)]
    medium = shown.get(key) or _medium_of(track, name)
    return [VideoTrack(key, without_video_suffix(name), _within(track, medium, 0, None))]


def joined_parts(placed: VideoTrack, videos: Videos) -> Track:
    """The track with its times counted from the operation's start, if a sheet counts them within its parts."""
    key, _, track = placed
    if track.parts is None:
        return track
    heading, numbers, is_for_each_time = track.parts
    index = numbers - min(numbers.min(), 1)
    if not index.any():
        return track
    times = np.stack([track.starts, track.starts if track.ends is None else track.ends])
    remedy = "or count all times from the operation's start and delete that column"
    bounds = np.array([*videos.part_starts(key), videos.length(key) or np.inf])
    if index.max() >= len(bounds) - 1:
        steps = times[0, 1:] - times[1, :-1]
        runs_on = len(steps) and (steps > 0 if track.ends is None else np.abs(steps) <= _SLACK).all()
        if runs_on and not is_for_each_time:
            return track
        cause = f"its column {heading!r} counts times within parts, and part {numbers.max()} is not at hand"
        raise track.error(f"{cause}; join the recordings as one case, {remedy}")

    limits = np.where(np.isinf(times), np.inf, np.diff(bounds)[index] + _SLACK)
    fits_parts, fits_whole = (times <= limits).all(), (times >= bounds[index] - _SLACK).all()
    if fits_whole and not fits_parts and track.unit is not Unit.FRAMES:
        return track
    may_be_minutes = track.unit in (Unit.UNSTATED, Unit.MINUTES_SECONDS) and (60 * times <= limits).all()
    is_sure = fits_parts and (is_for_each_time or not fits_whole)
    if not is_sure or may_be_minutes or track.unit is Unit.FRAMES:
        cause = f"its times are not plainly seconds within the parts that its column {heading!r} names"
        raise track.error(f"{cause}; head them 'start_part', 'start (s)' and 'end (s)' if they are, {remedy}")
    starts, ends = times + bounds[index]
    note = f"its times count within the parts that {heading!r} names"
    return track.noting(
        note, starts=starts, ends=None if track.ends is None else ends, unit=Unit.SECONDS, dotted_end=None
    )


def _is_several_videos(medium: Medium, name: str, videos: Videos) -> bool:
    """Queued files are one video only if a known case, or else their own names, join them under the track's name."""
    if len(medium.files) < 2 or videos.made_of(medium.files):
        return False
    parts = list(map(file_name_in, medium.files))
    known = {videos.known_key(part) for part in parts} - {None}
    if whole := videos.known_key(name):
        return whole in known
    extends_name = all(
        name_key(part).startswith(name_key(name)) and video_key(part) != video_key(name) for part in parts
    )
    return bool(known) or not extends_name


def _split(track: Track, name: str, queue: Medium, videos: Videos) -> list[VideoTrack]:
    parts = list(map(file_name_in, queue.files))
    if len(queue.lengths) != len(parts) or not all(0 < length < np.inf for length in queue.lengths):
        raise track.error(
            f"its times run on through {listed(parts)}, whose lengths it does not give; "
            "use the tool's project file, or join those recordings as one case"
        )
    placed = []
    for location, part, start, length in zip(
        queue.files, parts, accumulate(queue.lengths, initial=0.0), queue.lengths, strict=False
    ):
        key = videos.made_of([location]) or videos.key_of(part)
        placed.append(
            VideoTrack(
                key,
                without_video_suffix(part),
                _within(track, queue, start, length).with_(operation=name, observed_seconds=None),
            )
        )
    if len({each.key for each in placed}) < len(placed):
        raise track.error(f"its times run on through {listed(parts)}, whose names cannot be told apart")
    return placed


def _medium_of(track: Track, name: str) -> Medium:
    """Where no known video is among the media: the one with that name, or any if they all start together."""
    named = [medium for medium in track.media if video_key(file_name_in(medium.files[0])) == video_key(name)]
    if len({medium.start for medium in named or track.media}) > 1:
        files = listed([file_name_in(medium.files[0]) for medium in track.media])
        raise track.error(f"was made on {files}, which start at different times; name it after the one that it labels")
    return (named or track.media)[0]


def _within(track: Track, medium: Medium, skip: float, length: float | None) -> Track:
    """The labels of `length` seconds of the medium, from `skip` seconds into it."""
    if medium.start is None:
        recording = file_name_in(medium.files[0])
        raise track.error(f"does not say where in its times {recording} starts; use the tool's project file")
    if not medium.start and length is None:
        return track
    assert track.ends is not None
    start, length = medium.start + skip, length or sum(medium.lengths) or np.inf
    starts, ends = (np.clip(times - start, 0, length) for times in (track.starts, track.ends))
    moved = track.with_(starts=starts, ends=ends).select(np.flatnonzero(starts != ends))
    return moved.noting("the recording's offset is applied to the times") if medium.start else moved
