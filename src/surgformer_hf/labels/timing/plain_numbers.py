"""What times count that state no unit. All files of one form in one folder count the same."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..formats.track import MAX_SECONDS, Track, Unit
from .evidence import VIDEO_RATES, Evidence, Measured

_LONG_OPERATION = 4 * 3600
_FEW_FRAMES = 300


class Count(Enum):
    SECONDS = "seconds"
    FRAMES = "frames"
    MILLISECONDS = "milliseconds"
    MINUTES = "minutes"


class _Verdict(NamedTuple):
    counted: Count | None
    """None if it cannot be told."""
    rivals: frozenset[Count] = frozenset()
    """What else some of the files could count."""


_SECONDS, _FRAMES = _Verdict(Count.SECONDS), _Verdict(Count.FRAMES)
_PERHAPS_FRAMES = _Verdict(None, frozenset({Count.FRAMES}))


class PlainNumbers:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._labels, self._fps = evidence, evidence.labels, evidence.labels.options.fps
        self._verdicts: dict[object, _Verdict] = {}

    def count_of(self, key: str, track: Track) -> Count:
        """That of its form, unless this track fits its recording only in another way."""
        if track.form not in self._verdicts:
            self._verdicts[track.form] = self._judge_form(key, track)
        count, rivals = self._verdicts[track.form]
        own = self._evidence.measured({key: track})
        fitting = {rival for rival in rivals if own and self._fits(own[0], rival)}
        if count and (not fitting or self._fits(own[0], count)):
            return count
        doubt = " or ".join(sorted(each.value for each in {*(fitting or rivals), count or Count.SECONDS}))
        flag = self._labels.options.flag
        raise track.error(
            f"its times state no unit, and could be {doubt}; say which with {flag('unit')} (and {flag('fps')} for "
            "frames), or in its headings, as in 'start (s)'"
        )

    def _judge_form(self, key: str, track: Track) -> _Verdict:
        wanted = self._evidence.wanted_peers(key, track)
        if self._fps == 1 or sum(each.ends_with_it(1) for each in self._evidence.measured(wanted)) == len(wanted):
            return _SECONDS
        peers = self._evidence.peers(key, track)
        if not (measured := self._evidence.measured(peers)):
            return self._judge_without_recordings(list(peers.values()))
        votes = Counter(count for each in measured for count in Count if self._fits(each, count))
        if not votes:
            return self._judge_short_labels(measured)

        (best, most), *others = votes.most_common()
        # Someone may have labelled no more than the first seconds, and whole numbers fit as minutes by chance.
        has_decimals = not all(_is_whole(each.track) for each in measured)
        is_sure = best is not Count.MINUTES or (has_decimals and all(each.ends_with_it(1 / 60) for each in measured))
        # Frames that label a little may pass for seconds, but seconds hardly for frames, so those count for more.
        weight = {Count.FRAMES: 3, Count.MILLISECONDS: 3} if best is Count.SECONDS else {}
        if not is_sure or any(weight.get(rival, 1) * number >= most for rival, number in others):
            return _Verdict(None, frozenset(votes))
        return _Verdict(best, frozenset(votes) - {best})

    def _fits(self, measured: Measured, count: Count) -> bool:
        """Whether the labels then cover most of their recording."""
        if count is Count.MINUTES:
            return _may_be_minutes(measured) and measured.share(1 / 60) >= 0.5
        if count is not Count.FRAMES:
            return measured.covers_most(1 if count is Count.SECONDS else 1000)
        if measured.covers_most(1) or not _is_whole(measured.track):
            return False
        if self._fps:
            return measured.covers_most(self._fps)
        # Seconds outlast a recording that is only their first part, so that alone does not show frames.
        rates = [*VIDEO_RATES, *filter(None, [self._labels.videos.frame_rate(measured.key)])]
        return (
            any(map(measured.covers_most, rates)) if measured.track.includes_ends else bool(measured.exact_rates(rates))
        )

    def _judge_short_labels(self, measured: Sequence[Measured]) -> _Verdict:
        """In no unit do they cover most of a recording."""
        tracks, fps = [each.track for each in measured], self._fps
        too_long = sum(each.share(1) > 2 for each in measured)
        if fps and all(map(_is_whole, tracks)) and all(each.is_within(fps) for each in measured):
            if too_long:
                return _FRAMES
            if self._is_meant_for(tracks, fps):
                return _PERHAPS_FRAMES
        if all(map(_may_be_minutes, measured)):
            return _Verdict(None, frozenset({Count.MINUTES}))
        # Those that outlast their recordings are refused for that later, and cast doubt on the rest.
        return _PERHAPS_FRAMES if len(measured) / 2 <= too_long < len(measured) else _SECONDS

    def _judge_without_recordings(self, tracks: Sequence[Track]) -> _Verdict:
        if not all(map(_is_whole, tracks)):
            return _SECONDS
        if self._fps and self._is_meant_for(tracks, self._fps):
            return _FRAMES
        shortest, longest = (60 * minutes for minutes in self._labels.preset.plausible_minutes)
        # A tool that lists frames includes each segment's last, and writes no header or starts late.
        like_frames = any(track.includes_ends and (track.starts[0] > 1 or not track.headings) for track in tracks)
        doubtful_from = min(_LONG_OPERATION, longest)
        if like_frames:
            doubtful_from = min(doubtful_from, max(_FEW_FRAMES, shortest * min(VIDEO_RATES)))
        return _PERHAPS_FRAMES if doubtful_from < max(track.end for track in tracks) <= MAX_SECONDS else _SECONDS

    def _is_meant_for(self, tracks: Sequence[Track], fps: float) -> bool:
        """The user's rate may be meant only for other files, and phases of a second or two are not plausible."""
        shortest = sum(60 * self._labels.preset.plausible_minutes[0] for track in tracks if not track.is_sampled)
        rows = sum(len(track.labels) for track in tracks)
        if sum(track.end for track in tracks) / fps < max(2 * rows, shortest):
            return False
        has_another_use = any(each.unit is Unit.FRAMES and not each.fps for each in self._labels.whole.tracks.values())
        return not has_another_use or any(track.includes_ends for track in tracks)


def _may_be_minutes(measured: Measured) -> bool:
    """The last minute may have been rounded up."""
    return measured.count >= 2 and 60 * measured.count < measured.seconds + 60


def _is_whole(track: Track) -> bool:
    return all((times == np.floor(times)).all() for times in (track.starts, track.ends) if times is not None)
