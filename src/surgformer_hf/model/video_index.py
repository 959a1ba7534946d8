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

from .input_error import InputError, MissingInputError
from .video_key_frames import KEY_FRAME_ROW, inspect_key_frame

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
_PROGRESSIVE = 1  # FFmpeg's AV_FIELD_PROGRESSIVE.


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The file's video stream."""
    if av is None:
        raise ImportError("reading video files needs PyAV: pip install av")
    if not path.is_file():
        raise MissingInputError("no such file", path)
    options = {"protocol_whitelist": "file", "fflags": "+genpts"}
    # Recorders write metadata that is not UTF-8. PyAV 19 always allows that, and has dropped the argument.
    leniency = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        container = av.open(f"file:{path}", container_options=options, **leniency)
    except av.FFmpegError as error:
        raise InputError(f"not a video, or cut off before its index was written ({error.strerror})", path) from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or container.format.name.endswith(_NOT_RECORDINGS):
            raise InputError("not a video", path)
        if not (decodable := [stream for stream in streams if stream.codec_context is not None]):
            raise InputError("there is no decoder for its video", path)
        yield max(decodable, key=lambda stream: stream.codec_context.width * stream.codec_context.height)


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
    key_frames: np.recarray
    """A row for each, with the fields of `KeyFrame`."""
    may_split_fields: bool
    """The two fields of an interlaced frame may be two packets."""
    frame_seconds: float
    """The usual time between frames."""
    timed_by_order: bool
    """The file stores no display times, so `times[n]` is for the n-th frame out of the decoder."""
    declared_seconds: float | None
    is_whole: bool
    """It has as many packets as it declares."""
    ends_early: bool
    is_clean: bool
    """An indexed container with plain key frames, whose packets are all timed, whole, shown and accounted for."""


def scan_packets(path: Path) -> PacketIndex:
    with open_video(path) as stream:
        container, codec, tick = stream.container, stream.codec_context, float(stream.time_base)
        declared = _declared_seconds(stream)
        check_limits(path, declared or 0, codec.width, codec.height)

        stamps, flags, key_rows = array("d"), array("b"), bytearray()
        file_end = 0.0
        # Where only the whole file has a duration, sound that outlasts the picture must not pass for a cut.
        for packet in read_packets(stream, all_streams=stream.duration is None):
            if packet.stream is stream:
                if packet.is_keyframe:
                    key_rows += np.array(inspect_key_frame(packet, len(stamps) // 2), KEY_FRAME_ROW).tobytes()
                stamps.extend(np.nan if stamp is None else stamp * tick for stamp in (packet.pts, packet.dts))
                flags.extend((packet.is_discard, packet.is_corrupt))
            if stream.duration is None and packet.pts is not None:
                file_end = max(file_end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if not stamps:
            raise InputError("holds no frames", path)
        times, decode_times = np.array(stamps).reshape(-1, 2).T
        is_hidden, is_corrupt = np.array(flags, dtype=bool).reshape(-1, 2).T
        key_frames = np.frombuffer(key_rows, KEY_FRAME_ROW).view(np.recarray)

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
            raise InputError("holds no frames", path)
        step = float(np.median(np.diff(shown))) if len(shown) > 1 else nominal_step

        end = max(shown[-1] + step, file_end) if stream.duration is None else shown[-1] + step - shown[0]
        falls_short = declared is not None and end < declared - max(0.5, 2 * step)
        is_whole = stream.frames == len(times) and not is_corrupt[-1]
        ends_early = not is_whole and bool(is_corrupt[-1] or falls_short)
        is_clean = (
            container.format.name.startswith(("mov", "matroska"))
            and codec.name in ("h264", "hevc")
            and bool((key_frames.is_fresh_start & ~key_frames.brings_parameters).all())
            and not (ends_early or is_corrupt.any() or np.isnan(times).any())
            and stream.frames in (0, len(times))
        )
        may_split_fields = codec.name in ("h264", "mpeg2video") and codec.field_order != _PROGRESSIVE
        return PacketIndex(
            times, key_frames, may_split_fields, step, timed_by_order, declared, is_whole, ends_early, is_clean
        )


def check_limits(path: Path, seconds: float, width: int, height: int) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"lasts {seconds / 3600:.1f} hours; the limit is {MAX_SECONDS // 3600}", path)
    if width * height > MAX_PIXELS:
        raise InputError(f"its frames are {width}×{height}; the limit is 8K (8192×4320)", path)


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
