"""What a browser needs in order to show the right picture of a recording."""

import io
import math
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ...cases.case import Case
from ...cases.pictures import PictureFolder
from ...errors import InputError
from ...model.video_decoding import Frame
from ...model.video_index import MAX_SECONDS, open_video

STATIC_FOLDER = Path(__file__).with_name("static")

# By FFmpeg's names. A browser is asked about these, and is not even offered the others.
_CONTAINERS = {"mov": "video/mp4", "matroska": "video/x-matroska"}
_WEBM_CODECS = ("vp8", "vp9", "av1")
_CODECS = {
    "h264": "avc1.640028",
    "hevc": "hvc1.1.6.L93.B0",
    "vp8": "vp8",
    "vp9": "vp09.00.10.08",
    "av1": "av01.0.04M.08",
}
_USUAL_NAMES = {"h264": "H.264", "mpeg1video": "MPEG-1", "mpeg2video": "MPEG-2", "mpeg4": "MPEG-4", "dvvideo": "DV"}
_FIRST_FRAMES, _SAVED_ON_MARKS = 48, 2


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
    file_length: float
    """That of all its streams together, which is the one that a browser reports."""


def read_header(path: Path) -> Header:
    """It takes milliseconds however long the recording is."""
    with open_video(path) as stream:
        container, codec = stream.container.format.name.split(",")[0], stream.codec_context.codec.canonical_name
        pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        origin = float((stream.start_time or 0) * stream.time_base)
        file_length = (stream.container.duration or 0) / 1e6
        if stream.duration is not None:
            length = float(stream.duration * stream.time_base)
        else:  # Matroska gives the time at which it ends, and a recorder that was switched off not even that.
            length = max(file_length - origin, 0)
    media_type = None
    if container in _CONTAINERS and codec in _CODECS:
        # FFmpeg has one name for WebM and Matroska, and Safari plays only the first.
        is_webm = container == "matroska" and codec in _WEBM_CODECS
        media_type = f'{"video/webm" if is_webm else _CONTAINERS[container]}; codecs="{_CODECS[codec]}"'
    form = f"{_USUAL_NAMES.get(codec, codec.upper())} in {path.suffix[1:].upper()}"
    return Header(length, max(origin, 0), media_type, form, pixel_aspect, file_length)


def first_bytes(path: Path) -> list[tuple[int, int]]:
    """After each of the first frames, the least and the most bytes of video that a browser can have decoded.

    That tells a recording from another of its length, on a page that may read neither its bytes nor its pixels. A
    hardware decoder is fed the codec's parameters with each key frame, and shorter marks between a frame's parts.
    """
    counts, least, most = list[tuple[int, int]](), 0, 0
    with suppress(InputError), open_video(path) as stream:
        parameters = len(stream.codec_context.extradata or b"")
        for packet in islice(stream.container.demux(stream), _FIRST_FRAMES):
            if packet.is_discard or not (counts or packet.is_keyframe):
                return []  # Browsers pass over some of these.
            least += packet.size - _SAVED_ON_MARKS
            most += packet.size + parameters * packet.is_keyframe
            counts.append((least, most))
    return counts


def describe_media(case: Case, seconds: int | None, starts: list[float] | None) -> dict[str, Any]:
    """A case's files for the page's player. Where its length or their starts are not given, the headers stand in."""
    if case.is_pictures:
        return _describe_pictures(case)
    headers = [read_header(path) for path in case.files]
    *declared_starts, declared_end = accumulate([0.0, *(header.length for header in headers)])
    seconds = seconds or min(max(math.ceil(declared_end - 1e-3), 1), MAX_SECONDS)
    stretches = pairwise([*(starts or declared_starts), seconds])
    parts = [
        {
            "file": name,
            "size": path.stat().st_size,
            "start": round(start, 6),
            "length": round(end - start, 6),
            "origin": header.origin,
            "type": header.media_type,
            "form": header.form,
            "pixelAspect": float(header.pixel_aspect),
            "declaredLengths": [header.length, header.file_length],
        }
        for path, name, header, (start, end) in zip(case.files, case.file_names, headers, stretches, strict=True)
    ]
    return {"seconds": seconds, "parts": parts}


def _describe_pictures(case: Case) -> dict[str, Any]:
    folder = PictureFolder(case.files[0], case.frame_fps, case.video_fps)
    step = max(round(folder.seconds / len(folder.times)), 1)
    part = {"file": case.file_names[0], "start": 0, "length": folder.seconds, "pixelAspect": 1}
    return {"seconds": folder.seconds, "parts": [part | {"isPictures": True, "step": step}]}


def as_jpeg(frame: Frame, largest: tuple[int, int], quality: int) -> bytes:
    picture, encoded = Image.fromarray(frame), io.BytesIO()
    picture.thumbnail(largest)
    picture.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
