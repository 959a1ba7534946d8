"""Label files that belong together, read as far as they can be without knowing the recordings."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from .formats import TABLE_SUFFIXES, TEXT_SUFFIXES, read_tracks
from .formats.source import LabelFile
from .formats.track import NoLabelsError, Track
from .intervals import to_segments
from .listing import Notes
from .names import number_in, video_key
from .options import ReadOptions
from .presets import Preset
from .tiers import choose_tier
from .videos import Videos, VideoTrack, joined_parts, names_of, place
from .vocabulary import Vocabulary

_NAMES_VIDEOS = re.compile(r"video|case|observation|recording|file|\.eaf|\.jpe?g|\.png|\[", re.IGNORECASE)
_COPYING_SECONDS = 2  # Files that were copied together have dates this close, whatever their age.


class LabelSet:
    """Each video's track. A file that cannot be read costs only the videos that it is for.

    Attributes:
        tracks: By video key, segments whose unit, rate and phase ids may still be open.
        rivals: By video key, other files' tracks, which must turn out to say the same.
        names: By video key, the video's name as its file or table gives it.
        problems: By video key, why its labels cannot be used.
        unreadable: Files that cannot be used, and that may be for any video.
        raters: The people whom the files name as having labelled, in order.
    """

    def __init__(
        self,
        files: Mapping[Path, str],
        preset: Preset,
        options: ReadOptions,
        videos: Videos,
        only: Container[str] | None = None,
        skip_empty: bool = True,
    ) -> None:
        self.preset, self.options, self.videos, self.only, self.skip_empty = preset, options, videos, only, skip_empty
        self.vocabulary = Vocabulary(preset, options)
        self.tracks: dict[str, Track] = {}
        self.rivals: dict[str, list[Track]] = defaultdict(list)
        self.names: dict[str, str] = {}
        self.problems: dict[str, InputError] = {}
        self.unreadable: dict[Path, InputError] = {}
        self.notes = Notes()
        self.raters: dict[str, None] = {}
        self._files = files
        self._heeded: set[str] = set()
        self._found: dict[str, list[VideoTrack]] = defaultdict(list)
        self._failed: dict[str, dict[Path, InputError]] = defaultdict(dict)
        self._of_numbers: dict[Path, InputError] = {}
        for path in files:
            self._read(LabelFile(path, options, self.vocabulary, self._wants, self.videos.key_of, files, self._heeded))
        self._sort_out_side_files()
        for key in dict.fromkeys([*self._found, *self._failed]):
            self._choose_file(key)
        self._reject_unused_options()

    @cached_property
    def whole(self) -> "LabelSet":
        """With the videos that `only` leaves out, whose files may show what the wanted ones leave open."""
        if self.only is None:
            return self
        return LabelSet(self._files, self.preset, self.options, self.videos)

    def phase_ids(self, track: Track) -> list[int]:
        """The id of each row's phase, from 0. Any one file of the set may show how phases are numbered."""
        numbers = self._numbers if self.vocabulary.show_first_id(self._numbers) else self.whole._numbers
        return self.vocabulary.phase_ids(track, numbers)

    def leave_out(self, key: str, error: NoLabelsError, path: Path, is_shared: bool = False) -> None:
        if is_shared:
            self.notes.add(path, "holds videos with no labels, which are left out")
        elif self.skip_empty:
            self.notes.add(path, "labels nothing; left out")
        else:
            self.problems[key] = error

    @cached_property
    def _numbers(self) -> set[int]:
        return set().union(*map(self.vocabulary.numbers_in, self.tracks.values()))

    def _wants(self, name: str) -> bool:
        return self.only is None or self._wants_key(self.videos.key_of(name))

    def _wants_key(self, key: str) -> bool:
        return self.only is None or any(each in self.only for each in (key, *self.videos.meanings.get(key, ())))

    def _read(self, file: LabelFile) -> None:
        path, file_name = file.path, self._files[file.path]
        try:
            if not self._wants(file_name) and not _may_name_videos(file, file_name):
                return
            tracks = read_tracks(file)
            is_empty_export = not (tracks or file.failures) and path.suffix.lower() not in TABLE_SUFFIXES
            if is_empty_export and self._wants(file_name):
                raise NoLabelsError("labels nothing", path)
        except InputError as error:
            return self._refuse_file(file, file.with_advice(error))
        except OSError as error:
            return self._refuse_file(file, InputError(f"cannot be read ({error.strerror})", path))

        for meant, failure in file.failures:
            self._fail(meant, path, file.with_advice(failure))
        is_alone = len({(track.video, track.media) for track in tracks}) == 1 and not file.failures
        tiers: dict[str, list[VideoTrack]] = defaultdict(list)
        self.raters |= file.raters | dict.fromkeys(track.rater for track in tracks if track.rater)
        for track in (track for track in tracks if self.options.rater in (None, track.rater)):
            names = names_of(track, file_name, is_alone)
            try:
                for placed in place(track, names, self.videos):
                    tiers[placed.key].append(placed)
            except InputError as error:
                self._fail(names, path, error)
        for key, of_video in tiers.items():
            if self._wants_key(key):
                self._add(file, of_video, is_shared=len(tiers) > 1 or not is_alone)

    def _add(self, file: LabelFile, tiers: list[VideoTrack], is_shared: bool) -> None:
        key = tiers[0].key
        try:
            track = choose_tier(file, [joined_parts(placed, self.videos) for placed in tiers])
            if not (any(track.labels) or track.is_reviewed):
                return self.leave_out(key, NoLabelsError("labels nothing", file.path), file.path, is_shared)
            track = to_segments(track, self.vocabulary, self.options)
            self._found[key].append(tiers[0]._replace(track=track.with_(is_shared=is_shared)))
        except InputError as error:
            self.names.setdefault(key, tiers[0].name)
            self._failed[key][file.path] = error

    def _fail(self, names: Iterable[str], path: Path, error: InputError) -> None:
        first, *others = names
        key = next(filter(None, map(self.videos.known_key, (first, *others))), self.videos.unknown_key(first))
        self.names.setdefault(key, first)
        if self._wants_key(key):
            self._failed[key].setdefault(path, error)

    def _refuse_file(self, file: LabelFile, error: InputError) -> None:
        path, name = file.path, self._files[file.path].removesuffix("-phase")
        if file.looks_like == "prose" and len(self._files) > 1:
            self.notes.skipped.append(path)
        elif file.looks_like == "numbers":
            self._of_numbers[path] = error
        elif isinstance(error, NoLabelsError):
            if self._wants(name):
                self.leave_out(self.videos.key_of(name), error, path)
        elif self.videos.known_key(name):
            self._fail([name], path, error)
        else:
            self.unreadable[path] = error

    def _sort_out_side_files(self) -> None:
        """A table that names no phase is taken for faulty labels only if it is named as the label files are."""
        found = [placed for rivals in self._found.values() for placed in rivals]
        shapes = {_shape(self._files[each.track.path]) for each in found if self._has_phases(each.track)}
        for path, error in self._of_numbers.items():
            key = self.videos.known_key(name := self._files[path].removesuffix("-phase"))
            is_named_like_labels = _shape(name) in shapes if shapes else self.only is None
            if key and key not in self._found:
                self._fail([name], path, error)
            elif not key and is_named_like_labels:
                self.unreadable[path] = error
            else:
                self.notes.skipped.append(path)
        for key, name, track in found if shapes else ():
            is_nobodys = not (track.headings or self.videos.known_key(name) or track.is_shared)
            if is_nobodys and not self._has_phases(track) and _shape(self._files[track.path]) not in shapes:
                self._found[key] = [each for each in self._found[key] if each.track is not track]
                self.notes.skipped.append(track.path)

    def _choose_file(self, key: str) -> None:
        """Choose among a video's files. The app's counts, and a person's before a model's. The rest must agree."""

        def rank(placed: VideoTrack) -> tuple[bool, ...]:
            track, wants_predictions = placed.track, self.options.role == "prediction"
            is_table = track.path.suffix.lower() in TABLE_SUFFIXES
            return track.is_prediction == wants_predictions, track.is_reviewed, not track.is_shared, is_table

        ranked = sorted(self._found.get(key, ()), key=rank, reverse=True)
        with_phases = [each for each in ranked if self._has_phases(each.track)]
        if with_phases:  # The others may be real subtitles.
            self.notes.skipped += [each.track.path for each in ranked if each not in with_phases]
            ranked = with_phases
        failed = self._failed.get(key, {})
        if failed and not (ranked and ranked[0].track.is_reviewed):
            self.problems[key] = next(iter(failed.values()))
            return
        if not ranked:
            return
        self.problems.pop(key, None)  # An empty file beside one with labels.
        (_, self.names[key], best), *others = ranked
        self.tracks[key], superseded = best, list(failed)
        for _, _, track in others:
            is_outdated = best.is_reviewed and (track.is_shared or not _is_newer(track.path, best.path))
            if track.is_prediction != best.is_prediction or (is_outdated and not track.is_reviewed):
                superseded.append(track.path)
            else:
                self.rivals[key].append(track)
        winner = "what was saved in review" if best.is_reviewed else best.path.name
        for path in superseded:
            self.notes.add(path, f"gives way to {winner}")

    def _has_phases(self, track: Track) -> bool:
        labels = set(track.labels)
        return track.is_ours or any(self.vocabulary.is_phase(label) or number_in(label) is not None for label in labels)

    def _reject_unused_options(self) -> None:
        if self.only is not None or self.problems or self.unreadable:
            return  # An option may be meant for a file that was not read.
        foreign = next((track.path for track in self.tracks.values() if not track.is_ours), None)
        for option in ("column", "tier", "unit"):
            is_unused = getattr(self.options, option) is not None and option not in self._heeded
            if is_unused and foreign:
                cause = f"{self.options.flag(option)} has no use, as the files leave no {option} to choose"
                self.unreadable[foreign] = InputError(cause, foreign)


def _may_name_videos(file: LabelFile, file_name: str) -> bool:
    """A look at its head spares reading a long table that can only be for the video in its name."""
    if file.path.suffix.lower() not in TEXT_SUFFIXES or "/" in file_name:
        return True
    return bool(_NAMES_VIDEOS.search(file.text[:20_000]))


def _shape(file_name: str) -> str:
    """`video01-tool` and `video02-tool` have one, and `video01-phase` another."""
    return re.sub(r"\d+", "0", video_key(file_name.rpartition("/")[2]))


def _is_newer(one: Path, other: Path) -> bool:
    return one.stat().st_mtime > other.stat().st_mtime + _COPYING_SECONDS
