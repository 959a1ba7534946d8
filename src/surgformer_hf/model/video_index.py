"""When each frame of a file is shown, from a scan of its packets that decodes nothing."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:  # Under `try`, so that a Hub repo loads without it.
    import av
except ImportError:
    av = None

MAX_SECONDS = 24 * 3600
MAX_PIXELS = 8192 * 4320

# FFmpeg also "plays" text, pictures and playlists; a playlist could make it fetch from elsewhere.
_NOT_RECORDINGS = ("tty", "image2", "_pipe", "concat", "hls", "dash", "bin")
# Frames are stored out of order, by at most this many.
MAX_REORDERING = 16
# In stream formats a step of the clock backwards, or further forwards than this, joins two recordings.
_CLOCK_JUMP_SECONDS = 10


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The file's video stream."""
    if av is None:
        raise ImportError("reading video files needs PyAV: pip install av")
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    options = {"protocol_whitelist": "file", "fflags": "+genpts"}
    try:
        container = av.open(f"file:{path}", container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise ValueError(f"{path}: not a video, or cut off before its index was written ({error.strerror})") from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or container.format.name.endswith(_NOT_RECORDINGS):
            raise ValueError(f"{path}: not a video")
        if streams[0].codec_context is None:
            raise ValueError(f"{path}: there is no decoder for its video")
        yield max(streams, key=lambda stream: stream.width * stream.height)


def read_packets(stream: Any, all_streams: bool = False) -> Iterator[Any]:
    """The packets that hold data, up to the end of the file or to damage that the demuxer cannot pass."""
    try:
        for packet in stream.container.demux() if all_streams else stream.container.demux(stream):
            if packet.size:
                yield packet
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # A failing disk is not a short recording.
            raise


@dataclass(frozen=True)
class PacketIndex:
    """The packets of a video stream, in file order."""

    times: NDArray[np.float64]
    """When each is shown, in seconds on one unbroken clock; NaN if it is not."""
    keyframes: NDArray[np.int64]
    frame_seconds: float
    """The usual time between frames."""
    timed_by_order: bool
    """The file stores no display times, so `times[n]` is for the n-th frame out of the decoder."""
    declared_seconds: float | None
    is_whole: bool
    """It has as many packets as it declares."""
    ends_early: bool
    is_clean: bool
    """An indexed container with plain keyframes, whose packets are all timed, whole, shown and accounted for."""


def scan_packets(path: Path) -> PacketIndex:
    with open_video(path) as stream:
        container, tick = stream.container, float(stream.time_base)
        declared = _declared_seconds(stream)
        check_limits(path, declared or 0, stream.width, stream.height)

        stamps, flags = array("d"), array("b")
        file_end, is_plain = 0.0, True
        # Where only the whole file has a duration, sound that outlasts the picture must not pass for a cut.
        for packet in read_packets(stream, all_streams=stream.duration is None):
            if packet.stream is stream:
                stamps.extend(np.nan if stamp is None else stamp * tick for stamp in (packet.pts, packet.dts))
                flags.extend((packet.is_keyframe, packet.is_discard, packet.is_corrupt))
                is_plain = is_plain and (not packet.is_keyframe or _is_plain_keyframe(packet))
            if stream.duration is None and packet.pts is not None:
                file_end = max(file_end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if not stamps:
            raise ValueError(f"{path}: holds no frames")
        times, decode_times = np.array(stamps).reshape(-1, 2).T
        is_key, is_hidden, is_corrupt = np.array(flags, dtype=bool).reshape(-1, 3).T

        nominal_step = 1 / float(stream.guessed_rate or 25)
        timed_by_order = container.format.name == "avi" or bool(np.isnan(times).all())
        if timed_by_order:
            times = np.arange(len(times)) * nominal_step if np.isnan(decode_times).any() else decode_times
        clock_may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        if clock_may_jump:
            times = _join_clocks(times, nominal_step)
        times = np.where(is_hidden, np.nan, times)
        shown = np.sort(times[~np.isnan(times)])
        if not len(shown):
            raise ValueError(f"{path}: holds no frames")
        step = float(np.median(np.diff(shown))) if len(shown) > 1 else nominal_step

        end = max(shown[-1] + step, file_end) if stream.duration is None else shown[-1] + step - shown[0]
        falls_short = declared is not None and end < declared - max(0.5, 2 * step)
        is_whole = stream.frames == len(times) and not is_corrupt[-1]
        ends_early = not is_whole and bool(is_corrupt[-1] or falls_short)
        is_clean = (
            container.format.name.startswith(("mov", "matroska"))
            and is_plain
            and not (ends_early or is_corrupt.any() or np.isnan(times).any())
            and stream.frames in (0, len(times))
        )
        keyframes = np.flatnonzero(is_key)
        return PacketIndex(times, keyframes, step, timed_by_order, declared, is_whole, ends_early, is_clean)


def check_limits(path: Path, seconds: float, width: int, height: int) -> None:
    if seconds > MAX_SECONDS:
        raise ValueError(f"{path}: lasts {seconds / 3600:.1f} hours; the limit is {MAX_SECONDS // 3600}")
    if width * height > MAX_PIXELS:
        raise ValueError(f"{path}: its frames are {width}×{height}; the limit is 8K (8192×4320)")


def _is_plain_keyframe(packet: Any) -> bool:
    """H.264 or HEVC, stored as in MP4, that is a whole fresh start and brings no new picture size."""
    codec = packet.stream.codec_context.name
    if codec not in ("h264", "hevc") or packet.has_sidedata("new_extradata"):
        return False
    data, position, units = memoryview(packet), 0, set()
    while position + 4 < len(data):  # Each unit is a four-byte length, then a byte that holds its type.
        units.add(data[position + 4] & 0x1F if codec == "h264" else data[position + 4] >> 1)
        position += 4 + int.from_bytes(data[position : position + 4])
    fresh_starts, sequence_parameters = ({5}, 7) if codec == "h264" else ({19, 20, 21}, 33)
    return bool(units & fresh_starts) and sequence_parameters not in units


def _declared_seconds(stream: Any) -> float | None:
    container = stream.container
    if container.format.flags & av.format.Flags.ts_discont.value:
        return None  # FFmpeg's figure for these is a guess from the two ends of the file.
    if container.format.name == "avi" and stream.frames:
        return float(stream.frames * stream.time_base)  # FFmpeg shrinks a cut AVI's duration to fit.
    if stream.duration is not None:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def _join_clocks(times: NDArray[np.float64], frame_seconds: float) -> NDArray[np.float64]:
    """Shift each stretch after a jump of the clock to start one frame after the stretch before it."""
    timed = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[timed])
    reordering = (MAX_REORDERING + 1) * frame_seconds
    jumps = np.flatnonzero((steps < -reordering) | (steps > max(_CLOCK_JUMP_SECONDS, reordering)))
    stretches = np.split(timed, jumps + 1)
    joined = times.copy()
    for before, stretch in pairwise(stretches):
        joined[stretch] += joined[before].max() + frame_seconds - joined[stretch].min()
    return joined
