"""Single pictures from any place in a case, for the filmstrip and for recordings that browsers cannot play."""

import threading
from collections.abc import Iterator
from functools import lru_cache

from ..cases.case import Case
from ..cases.joined_video import JoinedVideo
from ..cases.pictures import PictureFolder
from ..errors import MissingInputError
from ..model.video_decoding import Frame
from ..results.page.media import as_jpeg

_LARGEST, _QUALITY = (1280, 1280), 85
# Up to here it is cheaper to decode on than to start again from a keyframe.
_READ_ON_SECONDS = 6


class Stills:
    """They are the very frames that the model sees. The first reads through the files once, decoding nothing."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._recording: JoinedVideo | PictureFolder | None = None
        self._lock = threading.RLock()
        self._frames: Iterator[Frame] | None = None
        self._next_second = 0
        self.at = lru_cache(maxsize=200)(self._decode)

    @property
    def is_open(self) -> bool:
        return self._recording is not None

    def open(self) -> JoinedVideo | PictureFolder:
        with self._lock:
            self._recording = self._recording or self._case.open()
            return self._recording

    def _decode(self, second: int) -> bytes:
        recording = self.open()
        if not 0 <= second < recording.seconds:
            raise MissingInputError(f"has no picture at {second} s", self._case.files[0])
        with self._lock:
            frames, self._frames = self._frames, None  # A reader that has failed is not used again.
            if frames is None or not 0 <= second - self._next_second <= _READ_ON_SECONDS:
                frames, self._next_second = recording.frames_at(range(second, recording.seconds)), second
            for _ in range(second - self._next_second + 1):
                frame = next(frames)
            self._frames, self._next_second = frames, second + 1
        return as_jpeg(frame, _LARGEST, _QUALITY)
