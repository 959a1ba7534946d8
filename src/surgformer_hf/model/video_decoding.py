"""Decoding chosen packets of a file, with PyAV or decord, and reading no more of it than they depend on."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .input_error import InputError
from .video_index import MAX_REORDERING, UNKNOWN, PacketIndex, inspect_key_frame, open_video, read_packets

try:  # Under `try`, so that a Hub repo loads without it.
    import av
except ImportError:
    av = None

Frame = NDArray[np.uint8]

# In other codecs, such as HEVC with temporal layers, a "non-reference" frame may still be referred to.
_CODECS_WITH_DISPOSABLE_FRAMES = ("h264", "mpeg2video")
# The colour matrices of ITU-T H.273 that are met in files and that FFmpeg's scaler lacks.
_UNSUPPORTED_COLOURS = {8: "YCgCo", 10: "BT.2020 with constant luminance (bt2020c)", 14: "ICtCp"}
# Reading on past fewer packets than this costs no more than a seek.
_WORTH_SEEKING = 60
_KEY_FRAMES_TO_TRY = 8


def upright_rgb(frame: Any, reformatter: Any, path: Path | None = None) -> Frame:
    """A PyAV frame as (height, width, 3). The reformatter is the caller's: PyAV's shared one hangs after a fork."""
    try:
        pixels = reformatter.reformat(frame, format="rgb24").to_ndarray()
    except av.FFmpegError as error:
        colours = _UNSUPPORTED_COLOURS.get(frame.colorspace, f"{frame.format.name} with matrix {frame.colorspace}")
        cause = f"the video's colours are coded as {colours}, which cannot be turned into RGB; export it as BT.709"
        raise InputError(cause, path) from error
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def decode_with_pyav(
    path: Path, index: PacketIndex, wanted: NDArray[np.int64] | None = None, threads: bool = True
) -> Iterator[tuple[int, Any]]:
    """Yield (packet number, PyAV frame) in display order: the `wanted` packets that decode, and some others."""
    needed = is_wanted = np.ones(len(index.times), dtype=bool)
    if wanted is not None:
        needed = _packets_leading_to(wanted, index)
        is_wanted = needed if index.timed_by_order else np.isin(np.arange(len(index.times)), wanted)

    with open_video(path) as stream:
        decoder = stream.codec_context
        decoder.thread_type = "AUTO" if threads else "NONE"
        may_skip = False
        frames_out, is_drained = 0, True
        for packet in _fetch_packets(path, stream, index, needed):
            if packet is not None:
                frames_out = packet.pts if is_drained else frames_out
                decoder.skip_frame = "NONREF" if may_skip and not is_wanted[packet.pts] else "DEFAULT"
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames_out += 1  # A player passes over a damaged packet too, and keeps time.
                frames = []
            for frame in frames:
                # The two fields of an interlaced frame can be two packets, of which only one is "wanted".
                may_skip = decoder.name in _CODECS_WITH_DISPOSABLE_FRAMES and not frame.interlaced_frame
                number = frames_out if index.timed_by_order else frame.pts
                frames_out += 1
                if number is not None and number < len(index.times):
                    yield number, frame
            if is_drained := packet is None:
                decoder.flush_buffers()


def decode_with_decord(path: Path, positions: NDArray[np.int64], total: int) -> Frame | None:
    """The frames at `positions` in display order, or None if decord is not there or cannot read them.

    They come all at once because an open reader decodes ahead, without bound, while its caller is busy.
    """
    # decord is known to crash a process that starts CUDA after importing it.
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available() and not torch.cuda.is_initialized():
        return None
    try:
        import decord
    except ImportError:
        return None
    with suppress(decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError):
        reader = decord.VideoReader(str(path.resolve()))
        if len(reader) == total:
            batch = reader.get_batch(positions.tolist())
            return batch.asnumpy() if hasattr(batch, "asnumpy") else np.asarray(batch)
    return None


def _packets_leading_to(wanted: NDArray[np.int64], index: PacketIndex) -> NDArray[np.bool_]:
    """Each wanted packet, and those between it and the key frame that a decoder can start from."""
    total, keys = len(index.times), index.key_frames
    if index.timed_by_order:
        # Counting the frames out of the decoder can only begin anew where none is held back or lost.
        restarts = keys.number[keys.is_closed]
        if 0 not in restarts:
            return np.ones(total, dtype=bool)
        starts = _latest(restarts, wanted)
        ends = wanted + (0 if len(restarts) == total else MAX_REORDERING)
    else:
        entries = np.union1d([0], keys.number)
        group = _latest(entries, wanted)
        is_fresh = np.isin(group, keys.number[keys.is_fresh_start])
        # In an open group, frames that are stored after the key frame but shown before it refer to the group before.
        suffices = is_fresh & (index.times[wanted] >= index.times[group])
        starts = np.where(suffices, group, _latest(entries, np.maximum(group - 1, 0)))
        ends = wanted + index.may_split_fields

    opened = np.zeros(total + 1, dtype=np.int32)
    np.add.at(opened, starts, 1)
    np.add.at(opened, np.minimum(ends + 1, total), -1)
    needed = opened.cumsum()[:total] > 0
    if len(carriers := keys.number[keys.brings_parameters]):
        needed[_latest(carriers, starts[starts >= carriers[0]])] = True
    if index.ends_early and not index.timed_by_order and needed[:-1].any():
        needed[-1] = False  # Its error would come while the decoder drains, and take the good frames with it.
    return needed


def _fetch_packets(path: Path, stream: Any, index: PacketIndex, needed: NDArray[np.bool_]) -> Iterator[Any]:
    """The needed packets of a newly opened stream, with None, which drains a decoder, after each unbroken run.

    Each has its number for a `pts`. Decoders hand that on, so a frame tells which packet it came from.
    """
    edges = np.flatnonzero(np.diff(needed, prepend=False, append=False)).tolist()
    with ExitStack() as reopened:
        packets, position, may_seek = read_packets(stream), 0, True
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if may_seek and start - position > _WORTH_SEEKING:
                if landing := _seek(stream, index.key_frames, start):
                    packets, position = landing
                else:
                    packets, position, may_seek = read_packets(reopened.enter_context(open_video(path))), 0, False
            for number, packet in enumerate(islice(packets, start - position, end - position), start):
                packet.pts = number
                yield packet
            position = end
            yield None


def _seek(stream: Any, keys: np.recarray, number: int) -> tuple[Iterator[Any], int] | None:
    """The packets from a key frame at or before that packet, and its number; None if the seek went astray.

    Demuxers seek only roughly, so where one has landed is told by recognising a key frame from the scan.
    """
    container = stream.container
    # A stream's clock may restart, so only a byte tells a place in it. AVI has no times of display.
    by_bytes = bool(container.format.flags & av.format.Flags.ts_discont.value)
    offsets = keys.byte if by_bytes else keys.dts if container.format.name == "avi" else keys.pts
    usable = offsets[(keys.number <= number) & (offsets != UNKNOWN)]
    if not len(usable):
        return None
    # The first frame after a seek by bytes may come with another's timestamp, so that aims one key frame earlier.
    offset = usable[-2:][0] if by_bytes else usable[-1]
    with suppress(av.FFmpegError):
        container.seek(int(offset), stream=stream, unsupported_byte_offset=by_bytes)
        packets = read_packets(stream)
        for packet in islice((packet for packet in packets if packet.is_keyframe), _KEY_FRAMES_TO_TRY):
            met = inspect_key_frame(packet, UNKNOWN)
            same = keys.number[(keys.byte == met.byte) & (keys.pts == met.pts) & (keys.length == met.length)]
            if len(same) == 1 and same[0] <= number:
                return chain([packet], packets), int(same[0])
    return None


def _latest(points: NDArray[np.int64], numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The last of the sorted points at or before each number."""
    return points[np.searchsorted(points, numbers, side="right") - 1]
