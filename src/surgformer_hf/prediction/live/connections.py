"""Decoded frames from a camera or a stream, over as many connections as it takes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import av

from ... import progress
from ...errors import InputError, hide_passwords
from .feed_clock import FeedClock

SILENCE_SECONDS = 15.0
_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.005
# FFmpeg would study a stream for 5 s before it gave the first frame. RTSP's usual UDP is often blocked.
_STREAM_OPTIONS = {"analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}
# Their size is that of the list, which may describe a live feed.
_PLAYLISTS = ("hls", "dash", "sdp")


class LostFeedError(InputError, OSError):
    """A camera or a stream gives no frames."""


@dataclass(frozen=True)
class Source:
    address: str
    input_format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    """FFmpeg's, for the device."""
    may_end: bool = False
    """Whether an orderly close is its end. A camera has none."""

    @property
    def name(self) -> str:
        return hide_passwords(self.address)


def timed_frames(source: Source, reconnect_seconds: float) -> Iterator[tuple[Any, float]]:
    """PyAV frames with the seconds since the first. A source that has never given a frame gets no second try."""
    clock, lost_at, has_begun = FeedClock(), None, False
    while True:
        left = SILENCE_SECONDS if lost_at is None else lost_at + reconnect_seconds - time.monotonic()
        try:
            for frame, usual_step in _frames(source, open_seconds=min(max(left, 1), SILENCE_SECONDS)):
                yield frame, clock.time_of(frame.time, time.monotonic(), usual_step, lost_at is not None)
                lost_at, has_begun = None, True
            return
        except LostFeedError as error:
            cause = error.cause
        if not (has_begun and reconnect_seconds):
            raise LostFeedError(f"{'was lost' if has_begun else 'cannot be read'} ({cause})", source.name)
        if lost_at is None:
            lost_at = time.monotonic()
            progress.note(f"{source.name}: was lost at {time.strftime('%X')} ({cause}); reconnecting")
        elif time.monotonic() - lost_at >= reconnect_seconds:
            raise LostFeedError(f"did not come back within {reconnect_seconds:g} s ({cause})", source.name)
        time.sleep(_RETRY_SECONDS)


def _frames(source: Source, open_seconds: float) -> Iterator[tuple[Any, float]]:
    """One connection's frames, each with the usual time between two. It returns only at the source's true end."""
    silence = f"nothing came for {SILENCE_SECONDS:g} s"
    options, timeouts = _STREAM_OPTIONS | source.options, (open_seconds, SILENCE_SECONDS)
    is_file = False
    try:
        with av.open(source.address, format=source.input_format, options=options, timeout=timeouts) as container:
            if not container.streams.video:
                raise LostFeedError("it has no video")
            is_file = (container.size or 0) > 0 and container.format.name not in _PLAYLISTS
            stream, last_arrival, seconds = container.streams.video[0], time.monotonic(), None
            usual_step = 1 / float(stream.guessed_rate or 25)
            for packet in _packets(container):
                # When a read times out, FFmpeg first hands over what it holds, and then waits all over again.
                if time.monotonic() - last_arrival >= SILENCE_SECONDS:
                    raise LostFeedError(silence)
                with suppress(av.InvalidDataError):  # A damaged packet costs a frame, not the feed.
                    for frame in packet.decode() if packet is not None and packet.stream is stream else ():
                        yield frame, usual_step
                        last_arrival, seconds = time.monotonic(), frame.time or 0.0
            if seconds is None:
                raise LostFeedError("it gave no picture")
            if not (source.may_end or is_file or _is_played_out(container, seconds)):
                raise LostFeedError("the sender closed it")
    except av.FFmpegError as error:
        # FFmpeg's own error holds the whole address.
        cause = "no answer came" if isinstance(error, av.ExitError) else error.strerror
        if is_file:  # Another connection would play it from its start again.
            raise InputError(f"is a file that broke off before its end ({cause})", source.name) from None
        raise LostFeedError(cause) from None


def _packets(container: Any) -> Iterator[Any]:
    """None while a camera that does not block, as on macOS, has no frame ready."""
    while True:
        with suppress(BlockingIOError):
            yield from container.demux()
            return
        time.sleep(_POLL_SECONDS)
        yield None


def _is_played_out(container: Any, seconds: float) -> bool:
    """A finished recording behind a playlist or an RTSP address declares its length."""
    return bool(container.duration) and seconds >= ((container.start_time or 0) + container.duration) / av.time_base - 2
