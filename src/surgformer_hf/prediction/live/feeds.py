"""Cameras, streams and files as live feeds, and following one without falling behind."""

import itertools
import math
import os
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import av
import numpy as np

from ...cases.joined_video import JoinedVideo, seconds_without_picture
from ...errors import InputError, hide_passwords, is_address, setting_name
from ...model.video_decoding import Frame, upright_rgb
from ...model.video_reading import GAP_SECONDS, TIME_SLACK
from ...runtime.predictor import Prediction
from .connections import Source, timed_frames
from .session import LiveSession

Feed = Iterator[tuple[Frame, float]]

RECONNECT_SECONDS = 60.0
_DROPOUT_SECONDS = 2
# AVFoundation asks for 29.97 unless told, which the cameras of Macs refuse.
_MACOS_FRAMERATE = 30


class Answer(NamedTuple):
    prediction: Prediction
    skipped_seconds: int
    """The seconds since the last answer that get none."""
    gap_seconds: int
    """The seconds since the last answer, this one's included, for which the feed had no picture."""


def open_feed(
    source: str,
    input_format: str | None = None,
    speed: float | None = None,
    framerate: float | None = None,
    reconnect: float | None = None,
) -> Feed:
    """Frames with their times from a camera's number or device, a stream's address, or a file played at `speed`.

    A camera runs at `framerate`. A camera or a stream that is lost is tried again for `reconnect` seconds.
    """
    if not all(value is None or 0 < value < math.inf for value in (speed, framerate)):
        raise InputError(f"{setting_name('speed')} and {setting_name('framerate')} must be above 0")
    if reconnect is not None and not reconnect >= 0:
        raise InputError(f"{setting_name('reconnect')} must be 0 or more seconds, not {reconnect}")
    if input_format is None:
        source, input_format = _camera(source)
    is_stream, is_file = "://" in source, os.path.isfile(source)  # noqa: PTH113  Path's raises on long addresses.
    is_pipe = _is_pipe(source)
    if not (is_stream or is_file or is_pipe or input_format) and is_address(source):
        raise InputError("is no file; a stream's address starts with its scheme, as in rtsp://", hide_passwords(source))

    if not (is_stream or is_pipe or input_format):
        _refuse("a file", framerate=framerate, reconnect=reconnect)
        return _play(JoinedVideo(source), speed or 1.0)
    _refuse(
        "a stream" if is_stream else "a camera or a pipe",
        speed=speed,
        framerate=framerate if is_stream else None,
    )
    framerate = framerate or (_MACOS_FRAMERATE if input_format == "avfoundation" else None)
    is_local = is_file or is_pipe or source.startswith("file:") or input_format == "lavfi"
    if is_local:
        _refuse("a file or a pipe", reconnect=reconnect)
        reconnect = 0
    may_end = is_local or (reconnect == 0 and is_stream and not source.lower().startswith("rtsp"))
    device = Source(source, input_format, {"framerate": f"{framerate:g}"} if framerate else {}, may_end)
    return _as_pictures(timed_frames(device, RECONNECT_SECONDS if reconnect is None else reconnect))


def follow(feed: Feed, session: LiveSession) -> Iterator[Answer]:
    """Yield the newest prediction whenever the model is free, and at the end those that were still delayed."""
    arrived, stopped = threading.Event(), threading.Event()
    reading: Future[None] = Future()
    unseen: deque[int] = deque()
    long_gaps: list[range] = []

    def read() -> None:
        try:
            last = 0.0
            for frame, seconds in itertools.takewhile(lambda _: not stopped.is_set(), feed):
                between = range(math.floor(last + TIME_SLACK) + 1, math.ceil(seconds - TIME_SLACK))
                if seconds - last > _DROPOUT_SECONDS:
                    unseen.extend(between)
                if len(between) > GAP_SECONDS:
                    long_gaps.append(between)
                session.add_frame(frame, last := seconds)
                arrived.set()
            reading.set_result(None)
        except BaseException as error:
            reading.set_exception(error)
        arrived.set()

    # Nobody waits for this thread, which a silent stream can hold for many seconds.
    threading.Thread(target=read, name="surgformer-feed", daemon=True).start()
    try:
        answered, is_over = -1, False
        while not is_over:
            arrived.wait()
            arrived.clear()
            is_over = reading.done()
            if session.newest_second < 0:
                continue
            newest = session.predict()
            for prediction in filter(None, [newest, *(session.finish() if is_over else ())]):
                if prediction.time <= answered or any(prediction.time in blank for blank in long_gaps):
                    continue
                gap = 0
                while unseen and unseen[0] <= prediction.time:
                    unseen.popleft()
                    gap += 1
                yield Answer(prediction, prediction.time - answered - 1, gap)
                answered = prediction.time
        reading.result()
    finally:
        stopped.set()


def _camera(source: str) -> tuple[str, str | None]:
    """The device and its format, if `source` names a camera."""
    if not source.isdecimal():
        return source, "v4l2" if source.startswith(("/dev/video", "/dev/v4l/")) else None
    if sys.platform == "win32":
        raise InputError('on Windows, name the camera: --input-format dshow "video=NAME"')
    return (source, "avfoundation") if sys.platform == "darwin" else (f"/dev/video{source}", "v4l2")


def _is_pipe(source: str) -> bool:
    if source.startswith(("pipe:", "/dev/stdin", "\\\\.\\pipe\\")):
        return True
    with suppress(OSError):
        return stat.S_ISFIFO(os.stat(source).st_mode)  # noqa: PTH116
    return False


def _refuse(kind: str, **flags: float | None) -> None:
    for name, value in flags.items():
        if value is not None:
            raise InputError(f"{setting_name(name)} would have no effect with {kind}")


def _play(recording: JoinedVideo, speed: float) -> Feed:
    seconds = np.flatnonzero(~seconds_without_picture(recording.gaps, recording.seconds)).tolist()
    started = time.monotonic()
    for second, frame in zip(seconds, recording.frames_at(seconds), strict=True):
        time.sleep(max(started + second / speed - time.monotonic(), 0))
        yield frame, second


def _as_pictures(frames: Iterator[tuple[Any, float]]) -> Feed:
    """Only the frames on either side of a whole second matter; converting them all could fall behind an HD feed."""
    reformatter, last = av.video.reformatter.VideoReformatter(), None
    for current in frames:
        if last is None or int(current[1] + TIME_SLACK) > int(last[1] + TIME_SLACK):
            yield from ((upright_rgb(frame, reformatter), seconds) for frame, seconds in filter(None, (last, current)))
        last = current
