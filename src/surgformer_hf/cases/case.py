"""A case: one operation's recording, under the name that every command and table gives it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, cast

from ..errors import InputError
from ..labels.names import fold, video_key
from ..storage.identity import recall, recording_identity, remember, same_recording, sampled_identity

if TYPE_CHECKING:
    from .joined_video import JoinedVideo
    from .pictures import PictureFolder

_CAPTURE = re.compile(r"[_-]capture\d$", re.IGNORECASE)  # JIGSAWS adds the camera to the trial's name.


@dataclass(frozen=True, order=True)
class Case:
    """
    Attributes:
        name: Its path below the folder that it was found in, without a suffix.
        files: Its videos in order, or one folder of its frames as pictures.
        problem: Why the files cannot be read as one operation, and what would settle it.
        frame_fps: The rate at which the names of pictures count, if the user gave it.
        video_fps: The rate of the data set's videos, at which sparse pictures count.
    """

    name: str
    files: tuple[Path, ...]
    problem: str | None = field(default=None, compare=False)
    frame_fps: float | None = field(default=None, compare=False, repr=False)
    video_fps: float | None = field(default=None, compare=False, repr=False)

    @cached_property
    def is_pictures(self) -> bool:
        return self.files[0].is_dir()

    def check(self) -> None:
        if self.problem:
            raise InputError(self.problem, self.files[0])

    def open(self) -> "JoinedVideo | PictureFolder":
        """For reading frames. A video is scanned from end to end, but not decoded."""
        from .joined_video import JoinedVideo  # Listing cases needs no video library.
        from .pictures import PictureFolder

        self.check()
        if self.is_pictures:
            return PictureFolder(self.files[0], self.frame_fps, self.video_fps)
        scan = cache(partial(JoinedVideo, self.files))
        remember("timing", self.files, lambda _: {"seconds": scan().seconds, "starts": scan().starts.tolist()})
        return scan()

    def seconds(self) -> int:
        """Its true length, which a header may misstate. A video is scanned for it only once."""
        self.check()
        return self.known_seconds() or self.open().seconds

    def known_seconds(self) -> int | None:
        """`seconds`, if that needs no scan."""
        return self.open().seconds if self.is_pictures else (recall("timing", self.files) or {}).get("seconds")

    def starts(self) -> list[float]:
        """The second of the case at which each file starts."""
        return self.known_starts() or cast("JoinedVideo", self.open()).starts.tolist()

    def known_starts(self) -> list[float] | None:
        """`starts`, if that needs no scan."""
        return [0.0] if len(self.files) == 1 else (recall("timing", self.files) or {}).get("starts")

    def identity(self, wait: bool = True) -> str:
        """See `storage.identity`."""
        return recording_identity(self.files, wait)

    def is_recording(self, identity: str, wait: bool = True) -> bool:
        """Whether something that was stored with that identity is about this very recording."""
        return same_recording(identity, sampled_identity(self.files)) and same_recording(identity, self.identity(wait))

    def file_samples(self) -> list[str]:
        """Cases that share one of these show the same operation, even if a copy was retouched. They name nobody."""
        return [sampled_identity(path) for path in self.files]


class Cases:
    """The cases that were found together. No two share a name or a file."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_name = {case.name: case for case in cases}

    def __iter__(self) -> Iterator[Case]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Case:
        return self._by_name[name]

    def match(self, spelling: str) -> Case | None:
        """The case that a label file, a table or a user means by that name. The closest kind of match decides."""
        exact, *loose = self._spellings
        for found in (exact.get(fold(spelling)), *(index.get(video_key(spelling)) for index in loose)):
            if found and len(found) > 1:
                raise InputError(f"{spelling} could be {found[0].name} or {found[1].name}; spell it as one of those")
            if found:
                return found[0]
        return None

    @cached_property
    def _spellings(self) -> list[dict[str, list[Case]]]:
        """From the closest match to the loosest: the name, its key, the key of its last part, and other aliases."""
        exact, keys, last_parts, aliases = indices = [defaultdict[str, list[Case]](list) for _ in range(4)]
        by_folder = defaultdict(list)
        for case in self:
            path = PurePosixPath(case.name)
            exact[fold(case.name)].append(case)
            keys[video_key(case.name)].append(case)
            last_parts[video_key(path.name)].append(case)
            if _CAPTURE.search(path.name):
                aliases[video_key(_CAPTURE.sub("", path.name))].append(case)
            by_folder[path.parent].append(case)
        for folder, (case, *others) in by_folder.items():
            if folder.name and not others:
                for key in {video_key(folder.as_posix()), video_key(folder.name)}:
                    aliases[key].append(case)
        return list(indices)
