"""A folder of pictures that were taken from a video, read as that video."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ..errors import InputError
from ..storage.files import PICTURE_SUFFIXES, digest, visible_files


class PictureFolder:
    """Each picture stands until the next one.

    Attributes:
        times: The first whole second at which each picture is the latest. Those that never are, are left out.
        seconds: The video's length, taking the last picture to stand as long as most do.
    """

    def __init__(self, folder: Path, frame_fps: float | None, video_fps: float | None) -> None:
        by_number = _pictures_by_number(folder)
        numbers = np.array(sorted(by_number))
        # Consecutive numbers count pictures, taken once a second; others count the video's frames.
        # A wrong guess cannot pass, since the length must then agree with the labels'.
        fps = frame_fps or (1 if len(numbers) == 1 or np.median(np.diff(numbers)) == 1 else video_fps)
        if fps is None:
            raise InputError("its pictures are numbered at an unknown rate; give it with --frame_fps", folder)
        firsts = np.ceil((numbers - (numbers[0] == 1)) / fps - 1e-6).astype(int)
        self._paths = {int(second): by_number[number] for second, number in zip(firsts, numbers, strict=True)}
        self.times: NDArray[np.int64] = np.array(list(self._paths))
        self.seconds = int(self.times[-1]) + (int(np.median(np.diff(self.times))) if len(self.times) > 1 else 1)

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
