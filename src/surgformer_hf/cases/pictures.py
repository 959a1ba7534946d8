"""A folder of pictures that were taken from a video, read as that video."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ..errors import InputError, setting_name
from ..labels.formats.track import MAX_SECONDS
from ..storage.files import PICTURE_SUFFIXES, digest, visible_files


class PictureFolder:
    """Each picture stands until the next one.

    Attributes:
        times: The first whole second at which each picture is the latest. Those that never are, are left out.
        spacing: The seconds for which most pictures stand.
        is_rate_assumed: Whether nothing says that they are a second apart. Labels of the same length must confirm it.
        seconds: The video's length, taking the last picture to stand as long as most do.
    """

    def __init__(self, folder: Path, frame_fps: float | None, video_fps: float | None) -> None:
        by_number = _pictures_by_number(folder)
        numbers = np.array(sorted(by_number), dtype=np.float64)
        # Consecutive numbers count pictures, most often taken once a second; others count the video's frames.
        is_consecutive = len(numbers) == 1 or np.median(np.diff(numbers)) == 1
        self.is_rate_assumed = bool(is_consecutive and not frame_fps)
        if (fps := frame_fps or (1 if is_consecutive else video_fps)) is None:
            flag = setting_name("frame_fps")
            raise InputError(f"its pictures are numbered at an unknown rate; give it with {flag}", folder)
        if not 0 < fps < np.inf:
            raise InputError(f"{setting_name('frame_fps')} must be above 0, not {fps}")
        if (hours := numbers[-1] / fps / 3600) > MAX_SECONDS / 3600:
            cause = f"at {fps:g} fps its pictures span {hours:.1f} hours, and the limit is {MAX_SECONDS // 3600}"
            raise InputError(f"{cause}; give their rate with {setting_name('frame_fps')}", folder)
        firsts = np.ceil((numbers - (numbers[0] == 1)) / fps - 1e-6).astype(int)
        self._paths = {int(second): by_number[int(number)] for second, number in zip(firsts, numbers, strict=True)}
        self.times: NDArray[np.int64] = np.array(list(self._paths))
        self.spacing = int(np.median(np.diff(self.times))) if len(self.times) > 1 else 1
        self.seconds = int(self.times[-1]) + self.spacing

    @property
    def state(self) -> str:
        """Changes when a picture does."""
        return digest([(second, p.name, p.stat().st_size, p.stat().st_mtime_ns) for second, p in self._paths.items()])

    def frames_at(self, seconds: ArrayLike) -> Iterator[NDArray[np.uint8]]:
        """Yield the latest picture at each of the times; before the first picture, the first."""
        for second in self.times[np.maximum(np.searchsorted(self.times, seconds, side="right") - 1, 0)]:
            try:
                with Image.open(self._paths[second]) as picture:
                    yield np.array(picture.convert("RGB"))
            except OSError as error:
                raise InputError(f"cannot be read as a picture ({error})", self._paths[second]) from error


def _pictures_by_number(folder: Path) -> dict[int, Path]:
    by_number: dict[int, Path] = {}
    for path in visible_files(folder, PICTURE_SUFFIXES):
        digits = re.findall(r"\d+", path.stem)
        if not digits:
            raise InputError("has no frame number in its name", path)
        if by_number.setdefault(int(digits[-1]), path) != path:
            raise InputError(f"has the same frame number as {by_number[int(digits[-1])].name}", path)
    if not by_number:
        raise InputError("holds no pictures", folder)
    return by_number
