"""Label files that belong together, read as far as they can be without knowing the recordings."""

import warnings
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from .formats.source import Source
from .formats.track import NoLabelsError, Track, Unit
from .intervals import to_segments
from .label_files import read_videos
from .names import video_key
from .options import ReadOptions
from .presets import Preset
from .tiers import choose_tier
from .units import Duration, in_seconds
from .vocabulary import Vocabulary


class LabelSet:
    """The arguments are `read_annotations`'s.

    Attributes:
        tracks: By video key, segments whose unit, rate and phase ids may still be open.
        names: By video key, the video's name as its file or table gives it.
    """

    def __init__(
        self,
        files: Mapping[Path, str],
        preset: Preset,
        options: ReadOptions,
        only: Container[str] | None = None,
        skip_empty: bool = False,
    ) -> None:
        self.preset, self.options, self.skip_empty = preset, options, skip_empty
        self.vocabulary = Vocabulary(preset, options)
        self.tracks: dict[str, Track] = {}
        self.names: dict[str, str] = {}
        self._files, self._only = files, only
        self._notes: dict[str, dict[Path, None]] = defaultdict(dict)
        self._heeded: set[str] = set()
        self._superseded: dict[Path, list[Path]] = {}
        for path, name in files.items():
            self._read(path, name)
        for path, (first, *others) in self._superseded.items():
            self.note(path, [f"gives way to {first.name}{_and_more(others)}, for the same video"])
        self._counts_frames = any(track.unit is Unit.FRAMES and not track.fps for track in self.tracks.values())
        self._reject_unused_options()

    def in_seconds(self, key: str, track: Track, duration: Duration) -> Track:
        return in_seconds(track, key, self.preset, self.options, duration, self._counts_frames)

    def length_for(self, key: str, other: "LabelSet") -> float | None:
        """A video's length by these labels alone, if they are surer of it than the `other` side's are."""
        if (track := self.tracks.get(key)) is None:
            return None
        if track.unit is Unit.FRAMES and not (track.fps or self.options.fps):
            return None
        if track.unit is Unit.UNSTATED:  # Two files of plain numbers could both count frames.
            theirs = other.tracks[key]
            is_as_open = theirs.unit is Unit.UNSTATED and not theirs.lists_changes and other.options.fps is None
            if is_as_open or self.options.fps is not None:
                return None
        try:
            track = self.in_seconds(key, track, lambda: None)
        except InputError:
            return None
        return max(track.end, track.length or 0)

    def leave_out(self, error: NoLabelsError, path: Path, is_shared: bool = False) -> None:
        if not (self.skip_empty or is_shared):
            raise error
        self.note(
            path, ["holds videos with no labels, which are left out" if is_shared else "labels nothing; left out"]
        )

    def note(self, path: Path, notes: Iterable[str]) -> None:
        for note in notes:
            self._notes[note][path] = None

    def warn(self) -> None:
        """Say each thing once, however many files it holds for."""
        for note, (first, *others) in self._notes.items():
            warnings.warn(f"{first}{_and_more(others)}: {note}", stacklevel=3)
        self._notes.clear()

    def _read(self, path: Path, file_name: str) -> None:
        only = self._only
        is_needed = only is None or video_key(file_name) in only

        def wants(video: str) -> bool:
            nonlocal is_needed
            is_wanted = only is None or video_key(video) in only
            is_needed |= is_wanted
            return is_wanted

        source = Source(path, self.options, self.vocabulary, wants, self._files, self._heeded)
        try:
            videos = list(read_videos(source, file_name, only))
        except NoLabelsError as error:
            return self.leave_out(error, path) if is_needed else None
        except InputError as error:
            if is_needed:
                raise
            return self.note(path, [f"is passed over, as it is named after no video in use: {error.cause}"])
        for name, tracks in videos:
            if any((track := choose_tier(source, tracks)).labels):
                self._add(name, track)
            else:
                self.leave_out(NoLabelsError("labels nothing", path), path, is_shared=len(videos) > 1)

    def _add(self, name: str, track: Track) -> None:
        """Of two files for one video, the one saved in review counts, and then the one named after the video."""

        def rank(each: Track) -> tuple[bool, bool]:
            return each.is_reviewed, video_key(self._files[each.path]) == key

        key = video_key(name)
        if (other := self.tracks.get(key)) is not None:
            if rank(other) == rank(track):
                raise InputError(f"is for the same video as {other.path}; move one away", track.path)
            loser, winner = sorted((track, other), key=rank)
            self._superseded.setdefault(loser.path, []).append(winner.path)
            if loser is track:
                return
        self.names[key], self.tracks[key] = name, to_segments(track, self.vocabulary, self.options)

    def _reject_unused_options(self) -> None:
        """With `only`, an option may be meant for the files that were not read."""
        for option in ("column", "tier", "unit"):
            if self.tracks and getattr(self.options, option) is not None and option not in self._heeded:
                path = next(iter(self.tracks.values())).path
                cause = f"{self.options.flag(option)} has no use, as the files leave no {option} to choose"
                if self._only is None:
                    raise InputError(cause, path)
                self.note(path, [cause])


def _and_more(others: Sequence[Path]) -> str:
    return f" and {len(others)} more" if others else ""
