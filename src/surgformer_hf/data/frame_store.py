"""Each video's prepared frames, decoded once into a file that clips are gathered from by memory mapping."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from ..files import content_digest, digest, read_versioned_json, staged, visible_files, write_json
from ..model import SurgformerVideoProcessor, read_frames

FORMAT_VERSION = 1
PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"})


@dataclass
class FrameStore:
    """A folder with `frames.uint8`, (frames, 3, height, width), and `index.json`, the first second of each."""

    folder: Path

    @cached_property
    def _index(self) -> dict[str, Any]:
        return read_versioned_json(self.folder / "index.json", FORMAT_VERSION)

    @cached_property
    def seconds(self) -> NDArray[np.int64]:
        return np.array(self._index["seconds"])

    @property
    def duration(self) -> int:
        return self._index["duration"]

    @cached_property
    def _frames(self) -> NDArray[np.uint8]:
        return np.memmap(self.folder / "frames.uint8", mode="r").reshape(-1, *self._index["shape"])

    def rows_at(self, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        """The latest stored frame at each second; before the first frame, the first."""
        return np.maximum(np.searchsorted(self.seconds, seconds, side="right") - 1, 0)

    def frames_at(self, seconds: NDArray[np.int64]) -> NDArray[np.uint8]:
        return np.asarray(self._frames[self.rows_at(seconds)])

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return FrameStore, (self.folder,)  # A pickled memory map would carry every frame to the worker.


def prepare_store(
    source: Path, processor: SurgformerVideoProcessor, cache_dir: Path, frame_fps: float | None, video_fps: float | None
) -> FrameStore:
    """The store of a video file or a folder of pictures, made now unless it is cached and the source is unchanged.

    Any number of processes may call this at once: one decodes, and the others wait for it.
    """
    size = [3, processor.size["height"], processor.size["width"]]
    pictures = _pictures_by_second(source, frame_fps, video_fps) if source.is_dir() else None
    if pictures is None:
        state = digest(content_digest(source), source.stat().st_mtime_ns)
    else:
        state = digest([(second, p.name, p.stat().st_size, p.stat().st_mtime_ns) for second, p in pictures.items()])
    family = cache_dir / "frames" / digest(source.resolve(), size, processor.do_crop_margin, FORMAT_VERSION)
    family.mkdir(parents=True, exist_ok=True)

    with FileLock(family.with_suffix(".lock")):
        if not (family / state).exists():
            with staged(family / state) as draft:
                draft.mkdir()
                count = 0
                with (draft / "frames.uint8").open("wb") as file:
                    for frame in read_frames(source) if pictures is None else _open_pictures(pictures):
                        file.write(processor.prepare_frame(frame).numpy().data)
                        count += 1
                seconds = list(range(count) if pictures is None else pictures)
                duration = seconds[-1] + (int(np.median(np.diff(seconds))) if count > 1 else 1)
                index = {"format_version": FORMAT_VERSION, "shape": size, "duration": duration, "seconds": seconds}
                write_json(draft / "index.json", index)
            for outdated in set(family.iterdir()) - {family / state}:
                shutil.rmtree(outdated)
    return FrameStore(family / state)


def _pictures_by_second(folder: Path, frame_fps: float | None, video_fps: float | None) -> dict[int, Path]:
    """Each picture that is the latest at some whole second, by the first such second."""
    by_number: dict[int, Path] = {}
    for path in visible_files(folder, PICTURE_SUFFIXES):
        digits = re.findall(r"\d+", path.stem)
        if not digits:
            raise ValueError(f"{path}: has no frame number in its name")
        if by_number.setdefault(int(digits[-1]), path) != path:
            raise ValueError(f"{path}: has the same frame number as {by_number[int(digits[-1])].name}")
    if not by_number:
        raise ValueError(f"{folder}: holds no pictures")

    numbers = np.array(sorted(by_number))
    # Consecutive numbers count pictures, taken once a second; others count the video's frames.
    # A wrong guess cannot pass, since the length must then agree with the labels'.
    fps = frame_fps or (1 if len(numbers) == 1 or np.median(np.diff(numbers)) == 1 else video_fps)
    if fps is None:
        raise ValueError(f"{folder}: its pictures are numbered at an unknown rate; give it with --frame_fps")
    seconds = np.ceil((numbers - (numbers[0] == 1)) / fps - 1e-6).astype(int)
    return {int(second): by_number[number] for second, number in zip(seconds, numbers, strict=True)}


def _open_pictures(pictures: dict[int, Path]) -> Iterator[NDArray[np.uint8]]:
    for path in pictures.values():
        try:
            with Image.open(path) as picture:
                yield np.array(picture.convert("RGB"))
        except OSError as error:
            raise ValueError(f"{path}: cannot be read as a picture ({error})") from error
