"""The cases, as label files name them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..errors import InputError
from ..labels.names import file_name_in, fold, name_key, video_key, without_label_words, without_video_suffix
from ..labels.videos import Videos
from .case import Case, Cases

NO_CASE = "/"
"""Starts the key of a video that is not among the cases, as no case's name does."""


class Header(NamedTuple):
    seconds: float | None
    fps: float | None


def header_of(case: Case) -> Header:
    """What the files declare. That takes a moment where a scan may take a minute, but it can be wrong."""
    if case.is_pictures:
        return Header(None, None)
    from ..model.video_index import open_video  # Most labels need no video library.

    lengths, rates = [], set()
    for path in case.files:
        with open_video(path) as stream:
            lengths.append((stream.container.duration or 0) / 1e6)
            rates.add(round(float(stream.average_rate or 0), 3))
    return Header(sum(lengths) if all(lengths) else None, (rates.pop() or None) if len(rates) == 1 else None)


class CaseVideos(Videos):
    """A case's key is its name.

    Attributes:
        meanings: By the key of each name that was met and could mean several cases, those cases' names.
    """

    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.meanings: dict[str, list[str]] = {}
        self._rates: dict[str, float | None] = {}

    def find(self, name: str) -> str | None:
        try:
            case = self.cases.match(name)
        except InputError:
            meant = [case.name for case in self.cases if Cases([case]).match(name)]
            spelling = name_key(without_label_words(without_video_suffix(name)))
            if len(close := [each for each in meant if name_key(each) == spelling]) == 1:
                return close[0]
            self.meanings[self.unknown_key(name)] = meant
            raise
        return case.name if case else None

    def made_of(self, locations: Sequence[str]) -> str | None:
        """Recorders use their names again, so among cases with files of those names the folders decide."""
        parts = re.split(r"[/\\]", fold(locations[0]))[::-1]

        def shared_parts(case: Case) -> int:
            own = [fold(part) for part in reversed(case.files[0].parts)]
            return next(
                (n for n, (a, b) in enumerate(zip(own, parts, strict=False)) if a != b), min(len(own), len(parts))
            )

        found = sorted(self._by_files.get(_stems(map(file_name_in, locations)), ()), key=shared_parts, reverse=True)
        if found:
            return found[0].name if len(found) == 1 or shared_parts(found[0]) > shared_parts(found[1]) else None
        return self.known_key(file_name_in(locations[0])) if len(locations) == 1 else None

    def unknown_key(self, name: str) -> str:
        return NO_CASE + video_key(name)

    def frame_rate(self, key: str) -> float | None:
        if key in self.cases and key not in self._rates:
            self._rates[key] = None
            with suppress(InputError, OSError):
                self._rates[key] = header_of(self.cases[key]).fps
        return self._rates.get(key)

    @cached_property
    def _by_files(self) -> dict[tuple[str, ...], list[Case]]:
        by_files = defaultdict(list)
        for case in self.cases:
            by_files[_stems(path.name for path in case.files)].append(case)
        return by_files


@dataclass(frozen=True)
class Wanted:
    """The keys of some cases, and of the names that could mean one of them."""

    names: set[str]
    videos: CaseVideos

    def __contains__(self, key: object) -> bool:
        return key in self.names or not self.names.isdisjoint(self.videos.meanings.get(str(key), ()))


def _stems(file_names: Iterable[str]) -> tuple[str, ...]:
    return tuple(fold(without_video_suffix(name)) for name in file_names)
