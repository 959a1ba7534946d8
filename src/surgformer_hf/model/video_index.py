"""When each frame of a file is shown, and where a decoder can start, from a scan of packets that decodes nothing."""

import os
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .dicom import open_dicom
from .input_error import InputError, MissingInputError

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
# An MPEG transport stream is a whole number of packets of one of these sizes, each with this byte at its head.
_TRANSPORT_PACKET_BYTES, _SYNC_BYTE = (188, 192, 204), 0x47
# A copy that was broken off may leave the rest of the file as zeros. No packet of these codecs starts with so many.
_NEVER_BLANK_CODECS, _BLANK = ("h264", "hevc", "mpeg4", "mpeg2video", "mjpeg", "prores"), bytes(8)
# Of several video streams, one that has under a tenth of the busiest one's first packets is a still or a slide show.
_PACKETS_TO_COUNT, _LEAST_SHARE_OF_PACKETS = 3000, 0.1

UNKNOWN = -(2**63)

_START_CODE = re.compile(b"\0\0\1(.)", re.DOTALL)


class _Syntax(NamedTuple):
    """How to read a unit's type from its first byte, and the types that matter here."""

    shift: int
    mask: int
    pictures: range
    fresh_starts: range
    closed_starts: range
    sequence_parameters: int


_SYNTAX = {
    "h264": _Syntax(0, 0x1F, range(1, 6), range(5, 6), range(5, 6), 7),
    "hevc": _Syntax(1, 0x3F, range(32), range(19, 22), range(19, 21), 33),
}


class KeyFrame(NamedTuple):
    """What a packet that is flagged as a key frame really offers to a decoder that starts there."""

    number: int
    """Of its packet, among all the stream's."""
    byte: int
    pts: int
    dts: int
    """These three are the demuxer's own, to seek by; any may be `UNKNOWN`."""
    length: int
    brings_parameters: bool
    """It states the picture's size and format anew, which later key frames may rely on."""
    is_fresh_start: bool
    """It and the frames shown after it need no earlier one. H.264 also flags the start of a gradual refresh."""
    is_closed: bool
    """No frame that is stored after it needs an earlier one."""


# A table of them stays small even where every frame is one.
_KEY_FRAME_ROW = np.dtype(list(KeyFrame.__annotations__.items()))


def inspect_key_frame(packet: Any, number: int) -> KeyFrame:
    decoder = packet.stream.codec_context
    byte, pts, dts = (UNKNOWN if value is None else value for value in (packet.pos, packet.pts, packet.dts))
    brings_parameters = packet.has_sidedata("new_extradata")
    is_fresh_start, is_closed = True, decoder.codec.intra_only
    if syntax := _SYNTAX.get(decoder.name):
        unit = -1
        for header in _unit_headers(memoryview(packet), has_lengths=(decoder.extradata or b"").startswith(b"\1")):
            unit = header >> syntax.shift & syntax.mask
            brings_parameters |= unit == syntax.sequence_parameters
            if unit in syntax.pictures:
                break
        is_fresh_start, is_closed = unit in syntax.fresh_starts, unit in syntax.closed_starts
    return KeyFrame(number, byte, pts, dts, packet.size, brings_parameters, is_fresh_start, is_closed)


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The file's video stream: of several, the largest that moves."""
    with _open_container(path) as container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or container.format.name.endswith(_NOT_RECORDINGS):
            raise InputError("not a video", path)
        if not (decodable := [stream for stream in streams if stream.codec_context is not None]):
            raise InputError("there is no decoder for its video", path)
        if len(decodable) > 1:
            packets = _count_first_packets(path, path.stat().st_mtime_ns)
            enough = _LEAST_SHARE_OF_PACKETS * max(packets[stream.index] for stream in decodable)
            decodable = [stream for stream in decodable if packets[stream.index] >= enough]
        yield max(decodable, key=lambda stream: stream.codec_context.width * stream.codec_context.height)


@contextmanager
def _open_container(path: Path) -> Iterator[Any]:
    if av is None:
        raise ImportError("reading video files needs PyAV: pip install av")
    if path.is_dir():
        raise InputError("is a folder, and a video file is needed here", path)
    if not path.is_file():
        raise MissingInputError("no such file", path)
    options = {"protocol_whitelist": "file", "fflags": "+genpts"}
    # Recorders write metadata that is not UTF-8. PyAV 19 always allows that, and has dropped the argument.
    leniency = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with open_dicom(path) as dicom:
        if dicom and dicom.frame_rate:
            options["framerate"] = str(dicom.frame_rate)
        try:
            source, form = (dicom, dicom.format) if dicom else (f"file:{path}", None)
            container = av.open(source, "r", form, container_options=options, **leniency)
        except av.FFmpegError as error:
            cause = f"not a video, or cut off before its index was written ({error.strerror})"
            raise InputError(cause, path) from error
        with container:
            yield container


@lru_cache(maxsize=64)
def _count_first_packets(path: Path, modified: int) -> Counter[int]:
    """By the index of each video stream. A still track may declare any length, or none. `modified` keys the cache."""
    with _open_container(path) as container:
        streams = container.streams.video
        indices = (packet.stream.index for packet in read_packets(streams[0], all_streams=True))
        return Counter(islice(filter({stream.index for stream in streams}.__contains__, indices), _PACKETS_TO_COUNT))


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
    is_stream: bool
    """Its format's clock may jump, and may run on from one file into the next."""
    joints: list[float]
    """Where that clock jumped, among `times`."""
    is_whole: bool
    """It has as many packets as it declares."""
    ends_early: bool
    ends_mid_packet: bool
    """A transport stream declares no length, but its size shows a cut. So do a DICOM file's fragments."""
    is_clean: bool
    """An indexed container with plain key frames, whose packets are all timed, whole, shown and accounted for."""


def scan_packets(path: Path) -> PacketIndex:
    with open_video(path) as stream, open_dicom(path) as dicom:
        container, codec = stream.container, stream.codec_context
        declared = _declared_seconds(stream)
        check_limits(path, declared or 0, codec.width, codec.height)
        stated_rate = dicom.frame_rate if dicom else 0
        if container.format.flags & av.format.Flags.no_timestamps.value and not (codec.framerate or stated_rate):
            raise InputError(
                "is a bare stream that states no frame rate; give it one with `ffmpeg -r RATE -i FILE -c copy NEW.mp4`",
                path,
            )
        packets = _list_packets(path, stream)
        times, key_frames, is_corrupt = packets.times, packets.key_frames, packets.is_corrupt

        nominal_step = 1 / float(stated_rate or stream.guessed_rate or 25)
        timed_by_order = container.format.name == "avi" or bool(np.isnan(times).all())
        if timed_by_order:
            is_timed = not np.isnan(packets.decode_times).any()
            times = packets.decode_times if is_timed else np.arange(len(times), dtype=np.float64) * nominal_step
        is_stream = bool(container.format.flags & av.format.Flags.ts_discont.value)
        times, joints = _join_clocks(times, nominal_step) if is_stream else (times, [])
        times = np.where(packets.is_hidden, np.nan, times)
        shown = np.sort(times[~np.isnan(times)])
        if not len(shown):
            raise InputError("holds no frames", path)
        step = float(np.median(np.diff(shown))) if len(shown) > 1 else nominal_step

        end = max(shown[-1] + step, packets.file_end) if stream.duration is None else shown[-1] + step - shown[0]
        falls_short = declared is not None and end < declared - max(0.5, 2 * step)
        is_whole = stream.frames == len(times) and not is_corrupt[-1]
        ends_early = not is_whole and bool(is_corrupt[-1] or falls_short)
        is_clean = (
            container.format.name.startswith(("mov", "matroska"))
            and codec.name in ("h264", "hevc")
            and bool((key_frames.is_fresh_start & ~key_frames.brings_parameters).all())
            and not (ends_early or is_corrupt.any() or np.isnan(times).any())
            and stream.frames in (0, len(times))
            and not dicom
        )
        if dicom:
            ends_mid_packet = dicom.is_cut_off
        else:
            ends_mid_packet = container.format.name == "mpegts" and _ends_mid_packet(path, key_frames)
        return PacketIndex(
            times=times,
            key_frames=key_frames,
            may_split_fields=codec.name in ("h264", "mpeg2video") and codec.field_order != _PROGRESSIVE,
            frame_seconds=step,
            timed_by_order=timed_by_order,
            declared_seconds=declared,
            is_stream=is_stream,
            joints=joints,
            is_whole=is_whole,
            ends_early=ends_early,
            ends_mid_packet=ends_mid_packet,
            is_clean=is_clean,
        )


class _Packets(NamedTuple):
    """What the demuxer says of each packet of the video, and when the last packet of any stream ends."""

    times: NDArray[np.float64]
    decode_times: NDArray[np.float64]
    is_hidden: NDArray[np.bool_]
    is_corrupt: NDArray[np.bool_]
    key_frames: np.recarray
    file_end: float


def _list_packets(path: Path, stream: Any) -> _Packets:
    tick, states_duration = float(stream.time_base), stream.duration is not None
    may_be_blank = stream.codec_context.name not in _NEVER_BLANK_CODECS
    stamps, flags, key_rows = array("d"), array("b"), bytearray()
    file_end, count, written = 0.0, 0, 0
    # Where only the whole file has a duration, sound that outlasts the picture must not pass for a cut.
    for packet in read_packets(stream, all_streams=not states_duration):
        if packet.stream is stream:
            if packet.is_keyframe:
                key_rows += np.array(inspect_key_frame(packet, count), _KEY_FRAME_ROW).tobytes()
            stamps.extend(np.nan if stamp is None else stamp * tick for stamp in (packet.pts, packet.dts))
            flags.extend((packet.is_discard, packet.is_corrupt))
            count += 1
            if may_be_blank or memoryview(packet)[: len(_BLANK)] != _BLANK:
                written = count
        if not states_duration and packet.pts is not None:
            file_end = max(file_end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
    if not written:
        raise InputError("holds no frames", path)
    times, decode_times = np.array(stamps).reshape(-1, 2)[:written].T
    is_hidden, is_corrupt = np.array(flags, dtype=bool).reshape(-1, 2)[:written].T
    if written < count:
        is_corrupt[-1] = True  # The zeros begin somewhere within it.
    key_frames = np.frombuffer(key_rows, _KEY_FRAME_ROW).view(np.recarray)
    return _Packets(times, decode_times, is_hidden, is_corrupt, key_frames[key_frames.number < written], file_end)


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


def _ends_mid_packet(path: Path, key_frames: np.recarray) -> bool:
    with path.open("rb") as file:
        head, file_size = file.read(16 * max(_TRANSPORT_PACKET_BYTES)), file.seek(0, os.SEEK_END)
    # Only the file's own size of packet may count: a third of all cuts at a disk's block fit 192.
    sizes = [size for size in _TRANSPORT_PACKET_BYTES if any(set(head[at::size]) == {_SYNC_BYTE} for at in range(size))]
    # The file may also begin within a packet, where a longer one was split.
    lengths = (file_size, *(file_size - key_frames.byte[-1:]))
    return all(length % size for length in lengths for size in sizes or _TRANSPORT_PACKET_BYTES)


def _join_clocks(times: NDArray[np.float64], frame_seconds: float) -> tuple[NDArray[np.float64], list[float]]:
    """Shift each stretch after a jump of the clock to start one frame after the one before, and say where it does."""
    timed = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[timed])
    reordering = (MAX_REORDERING + 1) * frame_seconds
    jumps = np.flatnonzero((steps < -reordering) | (steps > max(_CLOCK_JUMP_SECONDS, reordering)))
    stretches = np.split(timed, jumps + 1)
    joined = times.copy()
    for before, stretch in pairwise(stretches):
        joined[stretch] += joined[before].max() + frame_seconds - joined[stretch].min()
    return joined, [float(joined[stretch].min()) for stretch in stretches[1:]]


def _unit_headers(data: memoryview, has_lengths: bool) -> Iterator[int]:
    """Each unit's first byte. MP4 and Matroska put a four-byte length before a unit, and streams a start code."""
    if not has_lengths:
        yield from (found[1][0] for found in _START_CODE.finditer(data))
        return
    position = 0
    while position + 4 < len(data):
        yield data[position + 4]
        position += 4 + int.from_bytes(data[position : position + 4])
