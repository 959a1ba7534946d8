"""The frame that a player shows at a given time, from any recording."""

import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .input_error import InputError
from .video_decoding import Frame, decode_with_decord, decode_with_pyav, upright_rgb
from .video_index import MAX_REORDERING, check_limits, scan_packets

try:  # Under `try`, so that a Hub repo loads without it.
    import av
except ImportError:
    av = None

# Far below any frame's length, and above the rounding error of timestamps as floats.
TIME_SLACK = 1e-6
# A stretch counts as having no picture if it is longer than both this many seconds and this many usual frames.
GAP_SECONDS, _GAP_FRAMES = 10, 5
# A decoder's threads cost a quarter more CPU time on small pictures, and one core decodes those as fast as a second
# one encodes them.
_SMALL_PICTURE_PIXELS = 1024 * 576
# decord fetches a clip's few scattered frames all at once, and holds them.
_DECORD_MIN_GAP_SECONDS, _DECORD_MAX_FRAMES, _DECORD_MAX_BYTES = 2, 32, 200 << 20


def read_frames(path: str | os.PathLike[str], fps: float = 1.0) -> Iterator[Frame]:
    """Yield the upright uint8 RGB frames, (height, width, 3), on screen 0, 1/fps, 2/fps... s after the first.

    A file that is cut off gives its readable part, with a warning.

    >>> next(read_frames("case.mp4", fps=0.25)).dtype
    dtype('uint8')
    """
    if not 0 < fps <= 1000:
        raise InputError(f"fps must be above 0 and at most 1000, not {fps}")
    recording = Recording(path)
    return recording.frames_at(np.arange(recording.count_frames(fps)) / fps)


class Recording:
    """A video file, with time counted from the first frame that a player shows. It keeps no file open.

    Attributes:
        duration: Seconds until the last frame ends.
        frame_seconds: The usual time between frames.
        key_frame_times: The seconds of the frames that decode on their own, and so cost the least to read.
        is_incomplete: Whether the file is cut off, as by a copy that did not finish.
        gaps: The start and end of each long stretch with no picture, through which the frame before it stands.
            Those whose frames are there but do not decode are added as they are read.
        joints: The times at which a stream's clock jumped. As in a player, no time passes there.
        clock_start: The first frame's own timestamp, in a stream whose clock never jumps; otherwise None.
        cores: How many its decoding may use, if not all. Whoever reads several recordings at once sets it.
        damaged_times: Those of the damaged frames that have been read so far.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._index = index = scan_packets(self.path)

        # A recording that starts between key frames has packets, at first, that give no picture.
        decoded = decode_with_pyav(self.path, index, threads=False)
        number, first = next((pair for pair in decoded if not np.isnan(index.times[pair[0]])), (0, None))
        if first is None:
            raise InputError("none of its frames can be decoded", self.path)
        first_time = float(index.times[number])
        self._packet_times = index.times - first_time

        shown = np.flatnonzero(self._packet_times >= 0)
        self._packets = shown[np.argsort(self._packet_times[shown], kind="stable")]
        self.is_incomplete = not index.is_whole and self._drop_broken_end()
        self._times = self._packet_times[self._packets]
        self.last_frame_time = float(self._times[-1])
        self.frame_seconds = index.frame_seconds
        self.duration = self.last_frame_time + self.frame_seconds
        self.clock_start = first_time if index.is_stream and not index.joints else None
        self.joints = [joint - first_time for joint in index.joints]
        self.damaged_times: set[float] = set()
        self.cores: int | None = None
        self._least_cores_for_threads = 2 if first.width * first.height > _SMALL_PICTURE_PIXELS else 3
        self._longest_pause = max(GAP_SECONDS, _GAP_FRAMES * self.frame_seconds)
        starts, ends = self._times[:-1] + self.frame_seconds, self._times[1:]
        is_gap = ends - starts > self._longest_pause + TIME_SLACK
        self.gaps = list(zip(starts[is_gap].tolist(), ends[is_gap].tolist(), strict=True))
        check_limits(self.path, self.duration, first.width, first.height)
        upright_rgb(first, av.video.reformatter.VideoReformatter(), self.path)  # Odd colours are refused up front.
        keys = index.key_frames
        stand_alone = keys.number[keys.is_closed if index.timed_by_order else keys.is_fresh_start]
        self.key_frame_times = self._times[np.isin(self._packets, stand_alone)]

        # For deeper colour, decord's pixels are not quite PyAV's.
        suits_decord = index.is_clean and number == 0 and not first.rotation and first.format.name == "yuv420p"
        fitting = _DECORD_MAX_BYTES // (first.width * first.height * 3)
        few = min(self.duration / _DECORD_MIN_GAP_SECONDS, _DECORD_MAX_FRAMES, fitting)
        self._most_frames_for_decord = few if suits_decord else 0
        if self.is_incomplete:
            declared = f"{index.declared_seconds:.1f} s" if index.declared_seconds else "no length"
            message = f"{self.path}: cut off; {self.duration:.1f} s can be read, and the file declares {declared}"
            warnings.warn(message, stacklevel=2)

    def count_frames(self, fps: float) -> int:
        """How many of the times 0, 1/fps, 2/fps... come no later than the last frame."""
        return math.floor((self.last_frame_time + TIME_SLACK) * fps) + 1

    def frames_at(self, seconds: ArrayLike) -> Iterator[Frame]:
        """Yield the frame on screen at each of the times, which must not decrease. Only what they need is decoded."""
        if len(positions := self._positions(seconds)):
            yield from self._frames_from_pyav(self._packets[positions])

    def clip_at(self, seconds: ArrayLike) -> Iterator[Frame]:
        """As `frames_at`, but a clip's few frames are fetched by decord, where it is installed and reads truly."""
        positions = self._positions(seconds)
        is_few = 0 < len(positions) <= self._most_frames_for_decord
        sought = decode_with_decord(self.path, positions, len(self._times)) if is_few else None
        return self.frames_at(seconds) if sought is None else iter(sought)

    def _positions(self, seconds: ArrayLike) -> NDArray[np.int64]:
        """Of the frames on screen at those times, in display order."""
        positions = np.searchsorted(self._times, np.asarray(seconds) + TIME_SLACK, side="right") - 1
        if len(positions) and (positions[0] < 0 or (np.diff(positions) < 0).any()):
            raise InputError("frames must be asked for in order, from 0 s on", self.path)
        return positions

    def _frames_from_pyav(self, packets: NDArray[np.int64]) -> Iterator[Frame]:
        reformatter = av.video.reformatter.VideoReformatter()
        threads = self.cores is None or self.cores >= self._least_cores_for_threads
        decoded = (
            (self._packet_times[number], frame)
            for number, frame in decode_with_pyav(self.path, self._index, packets, threads)
            if self._packet_times[number] >= 0
        )
        shown = upcoming = next(decoded, None)
        damaged, lost = [], []
        times = self._packet_times[packets].tolist()
        for time in times:
            while upcoming is not None and upcoming[0] <= time:
                shown, upcoming = upcoming, next(decoded, None)
            if shown is None:
                raise InputError(f"damaged; no frame can be decoded at {time:.1f} s", self.path)
            # An interlaced frame's second field is shown as part of the first, a frame's length earlier.
            is_lost = abs(time - shown[0]) > 1.5 * self.frame_seconds
            if is_lost or shown[1].is_corrupt:
                damaged.append(time)
                self.damaged_times.add(time)
            if is_lost:
                lost.append(time)
            if lost and (not is_lost or time == times[-1]):
                if lost[-1] - lost[0] > self._longest_pause:
                    self.gaps.append((lost[0], time + self.frame_seconds if is_lost else time))
                lost.clear()
            yield upright_rgb(shown[1], reformatter, self.path)
        if damaged:
            warnings.warn(
                f"{self.path}: {len(damaged)} of the frames read are damaged, from {damaged[0]:.1f} s on; "
                "the nearest picture that decodes stands in for each",
                stacklevel=2,
            )

    def _drop_broken_end(self) -> bool:
        """Forget the frames at the end that a cut has left incomplete, and say whether the file is cut."""
        index, last = self._index, len(self._index.times) - 1
        if index.timed_by_order:
            # Frames are reordered in the decoder, so any of the last few may stand in for a lost one.
            if index.ends_early:
                self._packets = self._packets[: max(len(self._packets) - 4, 1)]
            return index.ends_early or index.ends_mid_packet

        is_cut = index.ends_early
        # Only decoding shows that the last packet of a format without lengths stops short.
        if index.declared_seconds is None and not is_cut and self._packet_times[last] > 0:
            frames = decode_with_pyav(self.path, index, np.array([last]), threads=False)
            is_cut = not any(number == last and not frame.is_corrupt for number, frame in frames)
        if is_cut and len(self._packets) > 1:
            self._packets = self._packets[self._packets != last]

        # Where frames are stored out of order, a cut loses some that are shown before the last ones it leaves.
        # So does trimming without encoding again, which leaves a whole file.
        holes = np.flatnonzero(np.diff(self._packet_times[self._packets]) > 1.5 * index.frame_seconds)
        late_holes = holes[holes >= len(self._packets) - MAX_REORDERING]
        has_steady_rate = len(late_holes) == len(holes)
        if len(late_holes) and (np.diff(self._packets) < 0).any() and (is_cut or has_steady_rate):
            self._packets = self._packets[: late_holes[0] + 1]
        return is_cut or index.ends_mid_packet
