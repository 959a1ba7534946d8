"""Cutting the stretches of one phase out of a case."""

import re
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ..cases.joined_video import JoinedVideo
from ..model.video_decoding import Frame
from ..timeline import Segment, Timeline
from .page.media import read_header

_FASTEST_RATE = 60
_BT601 = 6  # FFmpeg's number for the matrix with which it turns RGB into YUV. Untagged, HD would be read as BT.709.


def stretches_of(timeline: Timeline, phase: str, shortest: float, margin: int, seconds: int) -> list[Segment]:
    """Those that last `shortest` or more, each widened by `margin` as far as the recording's `seconds` allow."""
    return [
        Segment(max(start - margin, 0), min(end + margin, seconds), phase)
        for start, end, name in timeline.segments
        if name == phase and end - start >= shortest and start < seconds
    ]


def clip_name(case_name: str, stretch: Segment, is_predicted: bool) -> str:
    """
    >>> clip_name("2024/case01", Segment(725, 850, "Clip/cut"), is_predicted=True)
    '2024/case01_Clip-cut_00h12m05s-00h14m10s_predicted.mp4'
    """
    phase = re.sub(r"\W+", "-", stretch.phase).strip("-")[:60] or "phase"
    start, end = (f"{time // 3600:02.0f}h{time % 3600 // 60:02.0f}m{time % 60:02.0f}s" for time in stretch[:2])
    return f"{case_name}_{phase}_{start}-{end}{'_predicted' * is_predicted}.mp4"


def write_clip(path: Path, case: JoinedVideo, stretch: Segment) -> None:
    """As H.264 at the recording's rate. It is encoded anew, since a copy could only start on a keyframe.

    The sound and the file's metadata, which can both identify people, are left behind.
    """
    rate = _usual_rate(case.parts[0].frame_seconds)
    end = min(stretch.end, case.starts[-1] + case.parts[-1].duration)
    times = stretch.start + np.arange(max(round((end - stretch.start) * rate), 1)) / float(rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    _encode(path, case.frames_at(times), rate, read_header(case.parts[0].path).pixel_aspect)


def _usual_rate(frame_seconds: float) -> Fraction:
    """A coarse clock makes 30 frames a second look like 30.3, and a slide show still needs a frame each second."""
    rate = min(max(1 / frame_seconds, 1), _FASTEST_RATE)
    ntsc = Fraction(round(rate * 1.001) * 1000, 1001)
    return ntsc if abs(rate - ntsc) < 1e-4 * rate else Fraction(round(rate))


def _encode(path: Path, frames: Iterable[Frame], rate: Fraction, pixel_aspect: Fraction) -> None:
    with av.open(f"file:{path}", "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast", "crf": "18"})
        stream.codec_context.colorspace = _BT601
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        for index, frame in enumerate(frames):
            height, width = (size - size % 2 for size in frame.shape[:2])  # Players need an even size.
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = height, width
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame[:height, :width]), format="rgb24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
