"""The video in a DICOM file, as hospital archives keep it: an ordinary stream, in fragments, below a header."""

import io
import os
import struct
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .input_error import InputError

_MAGIC = b"DICM"
_PREAMBLE_BYTES = 128
_PIXEL_DATA_HEAD_BYTES = 12
_ITEM_TAG = b"\xfe\xff\x00\xe0"


class _Header(NamedTuple):
    syntax: str
    """The keyword of its transfer syntax, which says how the pixels are stored."""
    frames: int
    frame_rate: float
    """0 if it states none."""

    @property
    def holds_stream(self) -> bool:
        return self.syntax.startswith(("MPEG", "HEVC"))

    @property
    def is_still(self) -> bool:
        return self.frames < 2 and not self.holds_stream


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + len(_MAGIC))[_PREAMBLE_BYTES:] == _MAGIC


def is_still_picture(path: Path) -> bool:
    """Whether it is a DICOM file of one picture or none, such as the snapshots and reports beside a recording."""
    with suppress(InputError, OSError), path.open("rb") as file:
        return is_dicom(path) and _read_header(path, file).is_still
    return False


class DicomVideo(io.RawIOBase):
    """The fragments of a DICOM file's pixel data, read in place as one file.

    Attributes:
        format: FFmpeg's name for it, where that cannot be told from its first bytes.
        frame_rate: The header's, for a stream that states none; 0 if it has none either.
        is_cut_off: Whether the file ends before its last fragment does.
    """

    def __init__(self, path: Path, file: BinaryIO) -> None:
        header = _read_header(path, file)
        if header.is_still:
            raise InputError("is a DICOM file with a single picture or none, not a video", path)
        is_jpeg = header.syntax == "JPEGBaseline8Bit"
        if not (is_jpeg or header.holds_stream):
            remedy = "export it as MPEG-2, H.264, HEVC or baseline JPEG"
            raise InputError(f"its DICOM frames are stored as {header.syntax}; {remedy}", path)
        self.format = "mjpeg" if is_jpeg else None
        self.frame_rate = header.frame_rate
        if is_jpeg and not self.frame_rate:
            raise InputError("its DICOM header states no frame rate", path)

        self._file, self._position = file, 0
        self._offsets, lengths, self.is_cut_off = _fragments(file)
        self._starts = list(accumulate(lengths, initial=0))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._starts[-1]}[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._starts[-1] if size < 0 else min(self._position + size, self._starts[-1])
        pieces = []
        while self._position < end:
            fragment = bisect_right(self._starts, self._position) - 1
            count = min(end, self._starts[fragment + 1]) - self._position
            self._file.seek(self._offsets[fragment] + self._position - self._starts[fragment])
            pieces.append(self._file.read(count))
            self._position += count
        return b"".join(pieces)


def _read_header(path: Path, file: BinaryIO) -> _Header:
    """Read up to the pixel data, and leave the file there."""
    try:  # Under `try`, so that a Hub repo loads without it.
        import pydicom
    except ImportError as error:
        raise InputError("reading DICOM files needs pydicom: pip install pydicom", path) from error
    try:
        with warnings.catch_warnings(action="ignore"):  # They may quote a patient's name.
            data = pydicom.dcmread(file, stop_before_pixels=True)
            milliseconds = float(data.get("FrameTime") or 0)
            stated_rate = float(data.get("CineRate") or data.get("RecommendedDisplayFrameRate") or 0)
            syntax, frames = data.file_meta.TransferSyntaxUID, int(data.get("NumberOfFrames") or 1)
            return _Header(syntax.keyword or syntax, frames, 1000 / milliseconds if milliseconds > 0 else stated_rate)
    except Exception as error:  # pydicom raises many kinds for a damaged file.
        raise InputError("its DICOM header is damaged", path) from error


@contextmanager
def open_dicom(path: Path) -> Iterator[DicomVideo | None]:
    """Its video, or None if it is no DICOM file."""
    with path.open("rb") as file:
        yield DicomVideo(path, file) if is_dicom(path) else None


def _fragments(file: BinaryIO) -> tuple[list[int], list[int], bool]:
    """The offsets and lengths of the fragments that are there, and whether the file ends among them.

    pydicom gives fragments only as bytes in memory, and a recording may be a single one of 4 GB.
    """
    position, size = file.tell() + _PIXEL_DATA_HEAD_BYTES, os.fstat(file.fileno()).st_size
    offsets, lengths = [], []
    file.seek(position)
    while len(head := file.read(8)) == 8 and head.startswith(_ITEM_TAG):
        (length,) = struct.unpack("<I", head[4:])
        offsets.append(file.tell())
        lengths.append(min(length, size - file.tell()))
        file.seek(length, os.SEEK_CUR)
    return offsets[1:], lengths[1:], len(head) < 8  # The first item is a table of the frames' offsets.
