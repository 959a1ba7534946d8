"""A case: one operation's recording, under the name that every command and table gives it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..errors import InputError
from ..labels.names import fold, video_key, without_label_words, without_video_suffix
from ..storage.files import digest
from ..storage.identity import recall, recording_identity, remember, same_recording, sampled_identity

if TYPE_CHECKING:
    from .joined_video import JoinedVideo
    from .pictures import PictureFolder

_CAPTURE = re.compile(r"[_-]capture\d$", re.IGNORECASE)  # JIGSAWS adds the camera to the trial's name.


class Length(NamedTuple):
    seconds: int
    is_cut_off: bool
    """Whether the recording stops before its file says that it does."""


@dataclass(frozen=True, order=True)
class Case:
    """
    Attributes:
        name: Its path below the folder that it was found in, without a suffix.
        files: Its videos in order, or one folder of its frames as pictures.
        problem: Why the files cannot be read as one operation, and what would settle it.
        frame_fps: The rate at which the names of pictures count, if the user gave it.
        video_fps: The rate of the data set's videos, at which sparse pictures count.
        is_pseudonymous: Whether its name stands in for those of its files, which nothing that is written may show.
    """

    name: str
    files: tuple[Path, ...]
    problem: str | None = field(default=None, compare=False)
    frame_fps: float | None = field(default=None, compare=False, repr=False)
    video_fps: float | None = field(default=None, compare=False, repr=False)
    is_pseudonymous: bool = field(default=False, compare=False, repr=False)

    @property
    def file_names(self) -> tuple[str, ...]:
        """The names under which its files may be written down."""
        if not self.is_pseudonymous:
            return tuple(path.name for path in self.files)
        stem = PurePosixPath(self.name).name
        parts = [f"_part{number}" for number in range(1, len(self.files) + 1)] if self.files[1:] else [""]
        return tuple(stem + part + path.suffix for part, path in zip(parts, self.files, strict=True))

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
        try:
            remember("length", self.files, lambda _: _timing_of(scan()))
            return scan()
        except InputError as error:
            self.note_damage(error, in_scan=True)
            raise

    def length(self) -> Length:
        """Its true length, which a header may misstate. A video is scanned for it only once."""
        self.check()
        if known := self.known_length():
            return known
        video = cast("JoinedVideo", self.open())
        return Length(video.seconds, bool(video.is_incomplete))

    def known_length(self) -> Length | None:
        """`length`, if that needs no scan."""
        if self.is_pictures:
            return Length(self.open().seconds, is_cut_off=False)
        timing = recall("length", self.files)
        return Length(timing["seconds"], timing["is_cut_off"]) if timing else None

    def seconds(self) -> int:
        return self.length().seconds

    def known_seconds(self) -> int | None:
        return length.seconds if (length := self.known_length()) else None

    def note_damage(self, error: InputError, in_scan: bool = False) -> None:
        """Remember that the recording cannot be read, for as long as its files are untouched."""
        with suppress(InputError, OSError):
            remember("damage", self.files, lambda _: {"cause": error.cause, "in_scan": in_scan})

    def known_damage(self) -> str | None:
        """Why it could not be read. A scan that has succeeded since shows that the cause lay elsewhere."""
        damage = recall("damage", self.files)
        return None if not damage or (damage["in_scan"] and self.known_length()) else damage["cause"]

    def starts(self) -> list[float]:
        """The second of the case at which each file starts."""
        return self.known_starts() or cast("JoinedVideo", self.open()).starts.tolist()

    def known_starts(self) -> list[float] | None:
        """`starts`, if that needs no scan."""
        return [0.0] if len(self.files) == 1 else (recall("length", self.files) or {}).get("starts")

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
    """The cases that were found together. No two share a name or a file.

    Args:
        other_names: Further names, such as those of links, each with the name of the case that it means.
        followed: By the `label_key` of a name, the case whose recording had that name when it was labelled.
    """

    def __init__(
        self,
        cases: Iterable[Case],
        other_names: Mapping[str, str] | None = None,
        followed: Mapping[str, str] | None = None,
    ) -> None:
        self._by_name = {case.name: case for case in cases}
        self.other_names, self.followed = dict(other_names or {}), dict(followed or {})

    def __iter__(self) -> Iterator[Case]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Case:
        return self._by_name[name]

    def match(self, spelling: str) -> Case | None:
        """The case that labels mean by that name: the recording that they were made for, whatever it is called now."""
        names_a_file = spelling in self and without_video_suffix(spelling) != spelling  # As `op5.mkv` beside `op5.mp4`.
        if self.followed and not names_a_file and (name := self.followed.get(label_key(spelling))):
            return self[name]
        return self.match_today(spelling)

    def match_today(self, spelling: str) -> Case | None:
        """The case that has that name now. The closest kind of match decides."""
        exact, *loose = self._spellings
        found = exact.get(fold(spelling))
        if not found:
            key = video_key(spelling)
            found = next((index[key] for index in loose if key in index), None)
        if not found:
            return None
        first, *others = dict.fromkeys(found)
        if others:
            raise InputError(f"{spelling} could be {first} or {others[0]}; spell it as one of those")
        return self[first]

    @cached_property
    def _spellings(self) -> list[dict[str, list[str]]]:
        """From the closest match to the loosest: the name, its key, the key of its last part, and other aliases."""
        exact, keys, last_parts, aliases = indices = [defaultdict[str, list[str]](list) for _ in range(4)]
        by_folder = defaultdict(list)
        for name, meant in (self.other_names | {name: name for name in self._by_name}).items():
            path = PurePosixPath(name)
            exact[fold(name)].append(meant)
            keys[video_key(name)].append(meant)
            last_parts[video_key(path.name)].append(meant)
            if _CAPTURE.search(path.name):
                aliases[video_key(_CAPTURE.sub("", path.name))].append(meant)
            by_folder[path.parent].append(meant)
        for folder, (meant, *others) in by_folder.items():
            if folder.name and not others:
                for key in {video_key(folder.as_posix()), video_key(folder.name)}:
                    aliases[key].append(meant)
        return list(indices)


def label_key(name: str) -> str:
    """A digest of the name that labels give their video, which `op1`, `OP1.mp4` and `op1_labels` share."""
    return digest(without_label_words(without_video_suffix(name)))


def _timing_of(video: "JoinedVideo") -> dict[str, Any]:
    return {"seconds": video.seconds, "starts": video.starts.tolist(), "is_cut_off": bool(video.is_incomplete)}
