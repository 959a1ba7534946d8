"""One stretch of a recording as an MP4 file."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from ...cases.joined_video import JoinedVideo
from ...errors import InputError, setting_name
from ...model.video_decoding import Frame
from ...model.video_index import open_video
from ...outside import Stretches, seconds_in
from ...timeline import Segment

_FASTEST_RATE = 60
_BT601 = 6  # FFmpeg's number for the matrix with which it turns RGB into YUV. Untagged, HD would be read as BT.709.


class Mask(NamedTuple):
    """A rectangle to black out, in pixels from the top left of the upright picture."""

    x: int
    y: int
    width: int
    height: int


def write_clip(path: Path, video: JoinedVideo, stretch: Segment, masks: Sequence[Mask], hidden: Stretches) -> None:
    """Write H.264 at the recording's rate, with black for the `hidden` seconds, so that the timing stays.

    It is encoded anew, since a copy could only start on a keyframe. The sound and the file's metadata, which can both
    identify people, are left behind.
    """
    times, first_file = frame_times(video, stretch.start, stretch.end), video.parts[0].path
    is_hidden = seconds_in(hidden, int(times[-1]) + 1)[times.astype(int)]
    frames = (
        _masked(np.zeros_like(frame) if hide else frame, masks, first_file)
        for frame, hide in zip(video.frames_at(times), is_hidden, strict=True)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    _encode(path, frames, _usual_rate(video.parts[0].frame_seconds), _upright_pixel_aspect(first_file))


def frame_times(video: JoinedVideo, start: float, end: float) -> NDArray[np.float64]:
    """The times of the frames that a clip of this stretch shows."""
    rate = _usual_rate(video.parts[0].frame_seconds)
    end = min(end, video.starts[-1] + video.parts[-1].duration)
    return start + np.arange(max(round((end - start) * rate), 1)) * rate.denominator / rate.numerator


def _masked(frame: Frame, masks: Sequence[Mask], recording: Path) -> Frame:
    height, width = frame.shape[:2]
    frame = frame.copy() if masks else frame
    for mask in masks:
        if mask.x >= width or mask.y >= height:  # It was meant for another size, and would leave the text showing.
            numbers = " ".join(map(str, mask))
            raise InputError(f"{setting_name('mask')} {numbers} lies outside its {width}×{height} picture", recording)
        frame[mask.y : mask.y + mask.height, mask.x : mask.x + mask.width] = 0
    return frame


def _usual_rate(frame_seconds: float) -> Fraction:
    """A coarse clock makes 30 frames a second look like 30.3, and a slide show still needs a frame each second."""
    rate = min(max(1 / frame_seconds, 1), _FASTEST_RATE)
    ntsc = Fraction(round(rate * 1.001) * 1000, 1001)
    return ntsc if abs(rate - ntsc) < 1e-4 * rate else Fraction(round(rate))


def _upright_pixel_aspect(path: Path) -> Fraction:
    """A pixel's width over its height, which in standard definition is not 1, and which a quarter turn inverts."""
    with open_video(path) as stream:
        aspect = stream.sample_aspect_ratio or Fraction(1)
        return 1 / aspect if aspect != 1 and next(stream.container.decode(stream)).rotation % 180 else aspect


def _encode(path: Path, frames: Iterable[Frame], rate: Fraction, pixel_aspect: Fraction) -> None:
    with av.open(f"file:{path}", "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast", "crf": "18"})
        codec = stream.codec_context
        codec.colorspace, codec.sample_aspect_ratio = _BT601, pixel_aspect
        for index, frame in enumerate(frames):
            height, width = (size - size % 2 for size in frame.shape[:2])  # Players need an even size.
            if index == 0:
                codec.height, codec.width = height, width
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame[:height, :width]), format="rgb24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
