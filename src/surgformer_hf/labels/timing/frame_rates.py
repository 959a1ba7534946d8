"""The rate of frame numbers, where neither their file nor the user gives it."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

from ...errors import InputError
from ..formats.track import Track
from ..names import video_key
from .evidence import VIDEO_RATES, Evidence, Measured, is_near

COMMON_RATES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 12.5, 15, 20, *VIDEO_RATES)

_Rule = Callable[[Measured], float | None]


class FrameRates:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._preset, self._videos = evidence, evidence.labels.preset, evidence.labels.videos
        self._flag = evidence.labels.options.flag("fps")
        self._rules: dict[object, _Rule] = {}

    def rate_of(self, key: str, track: Track) -> tuple[float, str | None]:
        """The rate, and a note on what showed it."""
        usual = self._usual_rate(key, track)
        if not (measured := self._evidence.measured({key: track})):
            return self._without_recording(track, usual)
        (own,) = measured
        if track.is_sampled or track.length is not None:
            fps = self._of_whole_recording(own, usual)
        else:
            if track.form not in self._rules:
                peers = self._evidence.measured(self._evidence.peers(key, track))
                self._rules[track.form] = self._rule_for_segments(peers)
            fps = self._rules[track.form](own)
        if fps is None:
            raise self._unknown(own, usual)
        if fps == usual:
            return fps, None
        return fps, f"its frames fit the recording {'only ' if own.ends_with_it(fps) else ''}at {fps:.4g} fps"

    def _usual_rate(self, key: str, track: Track) -> float | None:
        """That of the data set which the user named."""
        usual = self._preset.label_fps_by_video.get(video_key(key.rpartition("/")[2]), self._preset.label_fps)
        return track.usual_fps if track.usual_fps and (usual or track.is_prediction) else usual

    def _default_rate(self, measured: Measured) -> float | None:
        """The data set's rate or the recording's, whichever covers more of the recording without outlasting it."""
        rates = self._usual_rate(measured.key, measured.track), self._videos.frame_rate(measured.key)
        return min((rate for rate in rates if rate and measured.is_within(rate)), default=None)

    def _of_whole_recording(self, measured: Measured, usual: float | None) -> float | None:
        if usual and is_near(measured.count / usual, measured.seconds):
            return usual
        for rate in (self._videos.frame_rate(measured.key), measured.track.tool_fps):
            if rate and measured.ends_with_it(rate):
                return rate
        # A length that is only somewhat off is more likely a cut recording than a rate close to the usual one.
        exact = measured.exact_rates(rate for rate in COMMON_RATES if not usual or not 0.5 < rate / usual < 2)
        if len(exact) == 1 and measured.seconds <= 60 * self._preset.plausible_minutes[1]:
            return exact.pop()
        return usual if usual and 0.5 < measured.share(usual) < 2 else None

    def _rule_for_segments(self, peers: Sequence[Measured]) -> _Rule:
        """Segments may end early, so a rate at which they end with the recording competes with the default."""
        exact, fits = _best_exact_rate(peers)
        defaults = [(each, rate) for each in peers if (rate := self._default_rate(each))]
        if 2 * len(defaults) <= len(peers) or median(each.share(rate) for each, rate in defaults) < 0.5:
            return lambda _: exact
        if sum(each.ends_with_it(rate) for each, rate in defaults) >= max(fits, 1):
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
        if not shortest <= (minutes := max(track.end, track.length or 0) / usual / 60) <= longest:
            raise track.error(
                f"at {usual:g} fps it would last {minutes:.1f} minutes, implausibly "
                f"{'short' if minutes < shortest else 'long'} for {title}; give its rate with {self._flag}"
            )
        whose = "being numbered one after another" if usual == track.usual_fps else f"as {title}'s do"
        return usual, f"its frames count at {usual:g} fps, {whose}"

    def _unknown(self, measured: Measured, usual: float | None) -> InputError:
        rates = usual, self._videos.frame_rate(measured.key), measured.track.tool_fps
        candidates = sorted({*filter(None, rates), *measured.exact_rates(COMMON_RATES)})
        lengths = ", ".join(f"{measured.count / rate:.0f} s at {rate:.4g} fps" for rate in candidates)
        detail = f" (the recording lasts {measured.seconds:.0f} s, and the labels {lengths})" if lengths else ""
        return measured.track.error(f"counts frames at an unknown rate{detail}; give it with {self._flag}")


def _best_exact_rate(peers: Sequence[Measured]) -> tuple[float | None, int]:
    """The one rate at which none outlasts its recording and the most end with it, and how many do."""
    possible = [rate for rate in COMMON_RATES if all(each.is_within(rate) for each in peers)]
    fitting = {rate: [exact for each in peers for exact in each.exact_rates([rate])] for rate in possible}
    votes = Counter({rate: len(own) for rate, own in fitting.items() if own}).most_common(2)
    if not votes or (len(votes) == 2 and votes[0][1] == votes[1][1]):
        return None, 0
    rate, fits = votes[0]
    return median(fitting[rate]), fits
