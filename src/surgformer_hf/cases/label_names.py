"""The cases, as label files name them."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, NamedTuple, cast

from ..errors import InputError
from ..labels.names import file_name_in, fold, name_key, video_key, without_label_words, without_video_suffix
from ..labels.videos import Videos
from .case import Case, Cases

if TYPE_CHECKING:
    from .pictures import PictureFolder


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
    """Answers what the readers of label files ask about the recordings. A case's key is its name.

    Args:
        measured: The cases that may be scanned for their true lengths. For the others, a header may have to do.
    """

    def __init__(self, cases: Cases, measured: Container[str] = ()) -> None:
        super().__init__(cases)
        self.cases, self._measured = cases, measured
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
        """The case that has files of these names. Recorders use names again, so among several the folders decide."""
        parts = re.split(r"[/\\]", fold(locations[0]))[::-1]

        def shared_parts(case: Case) -> int:
            theirs = [fold(part) for part in reversed(case.files[0].parts)]
            return len(list(takewhile(bool, map(str.__eq__, theirs, parts))))

        found = sorted(self._by_files.get(_stems(map(file_name_in, locations)), ()), key=shared_parts, reverse=True)
        if found:
            return found[0].name if len(found) == 1 or shared_parts(found[0]) > shared_parts(found[1]) else None
        return self.known_key(file_name_in(locations[0])) if len(locations) == 1 else None

    def unknown_key(self, name: str) -> str:
        return f"/{video_key(name)}"  # No case's name starts so.

    def length(self, key: str) -> float | None:
        if key not in self.cases:
            return None
        case = self.cases[key]
        with suppress(InputError, OSError):  # Whoever uses the recording reports that, and for that case alone.
            if case.is_pictures and cast("PictureFolder", case.open()).is_rate_assumed:
                return None
            return (case.seconds() if key in self._measured else case.known_seconds()) or header_of(case).seconds
        return None

    def part_starts(self, key: str) -> list[float]:
        if key not in self.cases:
            return []
        case = self.cases[key]
        if starts := case.starts() if key in self._measured else case.known_starts():
            return starts
        lengths = [header_of(Case(key, (path,))).seconds or 0 for path in case.files[:-1]]
        return list(accumulate(lengths, initial=0.0)) if all(lengths) else []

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


def _stems(file_names: Iterable[str]) -> tuple[str, ...]:
    return tuple(fold(without_video_suffix(name)) for name in file_names)
