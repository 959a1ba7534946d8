"""Which files make up each case, and which result belongs to it. Results name their files but not their folders."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..cases.footage import Footage, find_footage
from ..errors import InputError, MissingInputError
from ..labels.names import video_key
from ..storage.files import VIDEO_SUFFIXES, digest
from ..storage.identity import sampled_identity
from .folder import Result

Files = tuple[Path, ...]

_video_key = cache(video_key)


class Entry(NamedTuple):
    name: str
    """What `train` calls the case, and so the name of its labels."""
    files: Files
    result: Result | None = None

    @property
    def key(self) -> str:
        return _video_key(self.name)


class Catalogue:
    """The recordings in some files and folders, each named by its path below the folder, without a suffix."""

    def __init__(self, inputs: Sequence[Path]) -> None:
        self.names: dict[Path, str] = {}
        self._loose: dict[Path, str] = {}
        self._answers: list[tuple[str, Footage]] = []
        for given in map(Path.absolute, inputs):
            if not given.exists():
                raise MissingInputError("no such file or folder", given)
            if not given.is_dir():
                self.names.setdefault(given, given.stem)
                self._loose[given] = video_key(given.stem)
                continue
            if not (answers := [(key, found) for key, found in find_footage(given).items() if found.parts]):
                raise InputError(f"holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})", given)
            self._answers += answers
            for path, name in sorted((found.source, found.name) for _, found in answers if found.source in found.parts):
                self.names.setdefault(path, name)
        self._by_file_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.names:
            self._by_file_name[path.name].append(path)

    def paired_with(self, keys: Container[str]) -> list[tuple[str, Files]]:
        """The cases that `train` takes labels with these video keys to describe, by the names that they then have."""
        full, short = [], []
        for key, found in self._answers:
            if key in keys and key == video_key(found.name):
                full.append((found.name, found.parts))
            elif key in keys:
                short.append((PurePosixPath(found.name).name, found.parts))
        return sorted(full + short, key=lambda case: -len(case[1]))

    def named(self, key: str) -> Files | None:
        """The recording that answers to a video key."""
        given = [(path,) for path, name in self._loose.items() if name == key]
        found = {*given, *(found.parts for answer, found in self._answers if answer == key)}
        if len(found) > 1:
            one, other, *_ = sorted(found)
            raise InputError(f"names the same video as {one[0]}", other[0])
        return found.pop() if found else None

    def split_cases(self) -> list[tuple[str, Files]]:
        """Each `NAME_part1`, `NAME_part2`..., and then each subfolder, as one case."""
        cases = {found.name: found.parts for _, found in self._answers if found.source not in found.parts}
        return sorted(cases.items(), key=lambda case: -case[0].count("/"))

    def find(self, name: str, source: Mapping[str, Any] | None) -> Files | None:
        """The files that the `source` of a result called `name` describes. Their content is read only to choose."""
        if not source:  # A training run's predictions have only their names.
            return self.named(video_key(name))
        wanted = source["files"]
        options = [self._by_file_name.get(file, []) for file in wanted]
        if all(len(paths) == 1 for paths in options):
            return tuple(paths[0] for paths in options)
        beside = (tuple(first.with_name(file) for file in wanted) for first in options[0])
        candidates = [files for files in beside if all(path in self.names for path in files)]
        clues: list[Callable[[Files], bool]] = [
            lambda files: name in (self.names[files[0]], str(PurePosixPath(self.names[files[0]]).parent)),
            lambda files: digest([path.resolve() for path in files]) == source.get("location"),
            lambda files: sampled_identity(files) == source.get("content"),
        ]
        return next((files for fits in clues for files in candidates if fits(files)), None)

    def entries(self, joined: Iterable[tuple[str, Files]], results: Sequence[Result]) -> list[Entry]:
        """Every file in one case: the first of `joined` to claim it, else a result's that lists it, else its own."""
        found = [(self.find(result.name, result.record.get("source")), result) for result in results]
        listed = [(result.name, files) for files, result in found if files and len(files) > 1]
        cases: dict[str, Entry] = {}
        taken: set[Path] = set()
        for name, files in (*joined, *listed, *((name, (path,)) for path, name in self.names.items())):
            if taken.isdisjoint(files):
                taken.update(files)
                if (other := cases.setdefault(_video_key(name), Entry(name, files))).files != files:
                    raise InputError(f"would share its labels with {other.files[0]}; rename one of them", files[0])

        rivals: dict[Files | None, list[Result]] = defaultdict(list)
        for claimed, result in found:
            rivals[claimed].append(result)
        return [entry._replace(result=_choose(rivals[entry.files], entry.files)) for entry in cases.values()]


def _choose(results: list[Result], files: Files) -> Result | None:
    """Of several results for files of these names, the newest of this very recording."""
    if len(results) > 1:
        results = [result for result in results if result.is_of(files)]
    return max(results, key=lambda result: result.path.stat().st_mtime_ns, default=None)
