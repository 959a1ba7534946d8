"""Which phase each name or number in a label file stands for."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from ..errors import InputError, setting_name
from ..timeline import UNLABELLED
from .formats.source import SAVE_AS_UTF8
from .formats.track import Track
from .names import NO_LABEL, name_key, number_in, video_key
from .options import ReadOptions
from .presets import FOUND, PRESETS, Preset

MOST_PHASES = 500


class Vocabulary:
    def __init__(self, preset: Preset, options: ReadOptions) -> None:
        self._preset, self._options, self.phases = preset, options, preset.phases
        ids = dict.fromkeys(NO_LABEL, UNLABELLED) | {name_key(phase): i for i, phase in enumerate(preset.phases)}
        aliases = {**preset.spellings, **options.renames}
        for old, new in aliases.items():
            if name_key(new) not in ids:
                cause = f"{new!r} is not one of the phases {list(preset.phases)}"
                raise InputError(f"{setting_name('rename')} {old}={new}: {cause}")
        self._renamed = {name_key(old) for old in aliases}
        self._ids = ids | {name_key(old): ids[name_key(new)] for old, new in aliases.items()}
        self.id_of = cache(self._look_up)
        """The id of a name; None for an unknown name, and for a number that is no phase's name."""

    def _look_up(self, label: str) -> int | None:
        number = number_in(label)
        if number == -1:
            return UNLABELLED
        return self._ids.get(name_key(label), None if number is None else self._ids.get(str(number)))

    def is_phase(self, label: str) -> bool:
        return self.id_of(label) not in (None, UNLABELLED)

    def share_of_phases(self, labels: Iterable[str]) -> float:
        """Of the labels that say anything, the share that name a phase."""
        ids = [phase_id for phase_id in map(self.id_of, labels) if phase_id != UNLABELLED]
        return 1 - ids.count(None) / len(ids) if ids else 0.0

    def numbers_in(self, track: Track) -> set[int]:
        """Its numbers that may be ids or names, where neither the format nor the user has said which."""
        if track.is_ours or track.first_id is not None or self._options.first_id is not None:
            return set()
        return {number for number in map(self._number, set(track.labels)) if number is not None}

    def show_first_id(self, numbers: set[int]) -> bool:
        """Whether there is no need to look at further files."""
        return self._are_names(numbers) or not numbers.isdisjoint((0, len(self._preset.phases)))

    def phase_ids(self, track: Track, numbers: set[int]) -> list[int]:
        """The id of each row's phase, from 0. `numbers` are those of the other files in its set."""
        first_id = self._first_id(track, numbers)
        return [self._phase_id(track, row, first_id) for row in range(len(track.labels))]

    def _number(self, label: str) -> int | None:
        number = number_in(label)
        return None if number == -1 or name_key(label) in self._renamed else number

    def _are_names(self, numbers: set[int]) -> bool:
        return all(self.id_of(str(number)) is not None for number in numbers)

    def _first_id(self, track: Track, numbers: set[int]) -> int | None:
        """None where numbers are names, as with the phases `1 2 3`. In one set they are never both."""
        preset, options = self._preset, self._options
        if track.is_ours:
            return None
        if options.first_id is not None or track.first_id is not None:
            return track.first_id if options.first_id is None else options.first_id
        in_track = self.numbers_in(track)
        numbers = numbers | in_track
        if not in_track or self._are_names(numbers):
            return None
        if any(self.id_of(str(number)) is not None for number in numbers):
            raise track.error(
                f"of the numbers {min(numbers)} to {max(numbers)} some are names of phases and some are not; if they "
                f"are ids, give the first with {options.flag('first_id')}"
            )
        if self.show_first_id(numbers):
            return 0 if 0 in numbers else 1
        # AutoLaparo's own files are told by their frames, which count from 1 as their ids do.
        counts_as_the_data_set = track.is_sampled and track.first_frame == 1 and preset.first_frame == 1
        if counts_as_the_data_set and options.role != "prediction":
            return preset.first_id
        raise track.error(
            f"its phase ids, {min(numbers)} to {max(numbers)}, could count from 0 or from 1; "
            f"say which with {options.flag('first_id')}"
        )

    def _phase_id(self, track: Track, row: int, first_id: int | None) -> int:
        label, phases, rename = track.labels[row], self._preset.phases, setting_name("rename")
        leave_out = f"leave it out with {rename} '{label[:80]}='"
        if first_id is not None and (number := self._number(label)) is not None:
            if not 0 <= number - first_id < len(phases):
                remedy = f"check {self._options.flag('first_id')}, or {leave_out}"
                last_id = first_id + len(phases) - 1
                raise track.error(f"phase id {number} is outside {first_id}–{last_id}; {remedy}", row)
            return number - first_id
        if (phase_id := self.id_of(label)) is not None:
            return phase_id
        remedy = f"Map it with {rename} '{label[:80]}=PHASE', or {leave_out}"
        if track.is_in_code_page and not label.isascii():
            remedy = SAVE_AS_UTF8
        raise track.error(f"unknown phase {label[:80]!r}; the phases are {', '.join(phases)}. {remedy}", row)


def preset_from_labels(labels: Iterable[str], video_names: Iterable[str], options: ReadOptions) -> Preset:
    """A public data set's phases, if the labels name most of them and no others; else the names as they come."""
    no_phases = Vocabulary(Preset(FOUND, ()), ReadOptions())
    renames = {name_key(old): new for old, new in options.renames.items()}
    spellings: dict[str, str] = {}
    for label in [*dict.fromkeys(labels), *renames.values()]:
        if no_phases.id_of(name := renames.get(name_key(label), label)) is None:
            spellings.setdefault(name_key(name), name.removeprefix("'"))
    names = list(spellings.values())
    if len(names) > MOST_PHASES:
        remedy = f"check {options.flag('column')}, or give {setting_name('phases')}"
        raise InputError(f"the files name {len(names)} phases; {remedy}")

    for preset in PRESETS.values():
        is_known = Vocabulary(replace(preset, spellings={}), ReadOptions()).is_phase
        if 2 * len(names) > len(preset.phases) and all(map(is_known, names)):
            # A team may use those phases for its own videos, at its own rate. The data sets number theirs.
            is_that_data_set = all(video_key(name).isdecimal() for name in video_names)
            return preset if is_that_data_set else replace(preset, label_fps=None, label_fps_by_video={})
    if all(number_in(name) is not None for name in names):
        names.sort(key=lambda name: number_in(name) or 0)
    return Preset(FOUND, tuple(names), title="these phases")
