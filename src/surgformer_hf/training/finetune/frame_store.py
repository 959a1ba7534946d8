"""Each video's prepared frames, decoded once into a file that clips are gathered from by memory mapping."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ...cases.joined_video import JoinedVideo
from ...cases.labelled import LabelledCase
from ...cases.pictures import PictureFolder
from ...errors import InputError, explain_writing
from ...model import SurgformerVideoProcessor
from ...storage.files import digest, read_versioned_json, staged, write_json
from ...storage.identity import sample_hash

FORMAT_VERSION = 1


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

    def is_whole(self) -> bool:
        """A cleaner of caches or a power cut can leave a part of it."""
        try:
            return (self.folder / "frames.uint8").stat().st_size == len(self.seconds) * np.prod(self._index["shape"])
        except (FileNotFoundError, InputError):
            return False

    def rows_at(self, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        """The latest stored frame at each second; before the first frame, the first."""
        return np.maximum(np.searchsorted(self.seconds, seconds, side="right") - 1, 0)

    def frames_at(self, seconds: NDArray[np.int64]) -> NDArray[np.uint8]:
        return np.asarray(self._frames[self.rows_at(seconds)])

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return FrameStore, (self.folder,)  # A pickled memory map would carry every frame to the worker.


def prepare_store(
    video: LabelledCase,
    processor: SurgformerVideoProcessor,
    cache_dir: Path,
    frame_fps: float | None,
    video_fps: float | None,
) -> FrameStore:
    """The store of a video, made now unless it is cached and its files or pictures are unchanged.

    Any number of processes may call this at once: one decodes, and the others wait for it.
    """
    files = video.case.files
    size = [3, processor.size["height"], processor.size["width"]]
    pictures = PictureFolder(files[0], frame_fps, video_fps) if video.case.is_pictures else None
    stamps = [] if pictures else [fact for part in files for fact in (sample_hash(part), part.stat().st_mtime_ns)]
    paths = [path.resolve() for path in files]
    family = cache_dir / "frames" / digest(*paths, size, processor.do_crop_margin, FORMAT_VERSION)
    folder = family / (pictures.state if pictures else digest(*stamps))
    with explain_writing(cache_dir):
        family.mkdir(parents=True, exist_ok=True)

    with FileLock(family.with_suffix(".lock")), explain_writing(cache_dir, only_if_full=True):
        if not FrameStore(folder).is_whole():
            for outdated in family.iterdir():
                shutil.rmtree(outdated)
            footage = pictures or JoinedVideo(files)
            seconds = pictures.times if pictures else np.arange(footage.seconds)
            with staged(folder) as draft:
                draft.mkdir()
                with (draft / "frames.uint8").open("wb") as file:
                    file.writelines(processor.preparation(frame).data for frame in footage.frames_at(seconds))
                index = {"shape": size, "duration": footage.seconds, "seconds": seconds.tolist()}
                write_json(draft / "index.json", {"format_version": FORMAT_VERSION, **index})
    return FrameStore(folder)
