"""What a browser needs in order to show the right picture of a recording."""

import io
import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ...cases.joined_video import JoinedVideo
from ...model.video_decoding import Frame
from ...model.video_index import check_limits, open_video

STATIC_FOLDER = Path(__file__).with_name("static")

# By FFmpeg's names. A browser is asked about these, and is not even offered the others.
_CONTAINERS = {"mov": "video/mp4", "matroska": "video/x-matroska"}
_CODECS = {
    "h264": "avc1.640028",
    "hevc": "hvc1.1.6.L93.B0",
    "vp8": "vp8",
    "vp9": "vp09.00.10.08",
    "av1": "av01.0.04M.08",
}
_USUAL_NAMES = {"h264": "H.264", "mpeg1video": "MPEG-1", "mpeg2video": "MPEG-2", "mpeg4": "MPEG-4", "dvvideo": "DV"}


class Header(NamedTuple):
    length: float
    """In seconds. A cut-off file overstates it, and an MPEG stream only guesses."""
    origin: float
    """The first frame's timestamp, at which our time is 0 and Chromium's is not."""
    media_type: str | None
    """For `canPlayType`; None where no browser plays the file."""
    form: str
    pixel_aspect: Fraction
    """A pixel's width over its height, which in standard definition is not 1."""


def read_header(path: Path) -> Header:
    """It takes milliseconds however long the recording is."""
    with open_video(path) as stream:
        container, codec = stream.container.format.name.split(",")[0], stream.codec_context.codec.canonical_name
        pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        origin = float((stream.start_time or 0) * stream.time_base)
        if stream.duration is not None:
            length = float(stream.duration * stream.time_base)
        else:  # Matroska gives the time at which it ends, and a recorder that was switched off not even that.
            length = max((stream.container.duration or 0) / 1e6 - origin, 0)
    is_known = container in _CONTAINERS and codec in _CODECS
    media_type = f'{_CONTAINERS[container]}; codecs="{_CODECS[codec]}"' if is_known else None
    form = f"{_USUAL_NAMES.get(codec, codec.upper())} in {path.suffix[1:].upper()}"
    return Header(length, max(origin, 0), media_type, form, pixel_aspect)


def describe_parts(files: Sequence[Path], case: JoinedVideo | None = None) -> list[dict[str, Any]]:
    """Each file for the page's player. Their lengths are exact with `case`, and otherwise the headers'."""
    headers = [read_header(path) for path in files]
    lengths = [part.duration for part in case.parts] if case else [header.length for header in headers]
    check_limits(files[0], sum(lengths), 0, 0)
    return [
        {
            "file": path.name,
            "size": path.stat().st_size,
            "start": round(start, 6),
            "length": length,
            "origin": header.origin,
            "type": header.media_type,
            "form": header.form,
            "pixelAspect": float(header.pixel_aspect),
        }
        for path, header, length, start in zip(files, headers, lengths, accumulate([0.0, *lengths]), strict=False)
    ]


def whole_seconds(parts: Sequence[dict[str, Any]]) -> int:
    """How many of the times 0, 1, 2... s lie within the parts."""
    return max(math.ceil(parts[-1]["start"] + parts[-1]["length"] - 1e-3), 1)


def as_jpeg(frame: Frame, largest: tuple[int, int], quality: int) -> bytes:
    picture, encoded = Image.fromarray(frame), io.BytesIO()
    picture.thumbnail(largest)
    picture.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
