"""Which phase each name or number in a label file stands for."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from ..errors import InputError
from ..timeline import UNLABELLED
from .formats.track import Track
from .names import name_key
from .options import ReadOptions
from .presets import Preset

_NO_LABEL = ("", "unlabelled", "unlabeled")
_ID = re.compile(r"(-?\d{1,9})(?:[.,]0+)?")


class Vocabulary:
    def __init__(self, preset: Preset, options: ReadOptions) -> None:
        self._preset, self._options = preset, options
        own = dict.fromkeys(_NO_LABEL, UNLABELLED) | {name_key(phase): i for i, phase in enumerate(preset.phases)}
        aliases = {**preset.spellings, **options.renames}
        for old, new in aliases.items():
            if name_key(new) not in own:
                raise InputError(f"--rename {old}={new}: {new!r} is not one of the phases {list(preset.phases)}")
        ids = own | {name_key(old): own[name_key(new)] for old, new in aliases.items()}
        self.id_of = cache(lambda label: UNLABELLED if number_in(label) == -1 else ids.get(name_key(label)))
        """The id of a name; None for an unknown name or a number."""

    def is_phase(self, label: str) -> bool:
        return self.id_of(label) not in (None, UNLABELLED)

    def share_of_phases(self, labels: Iterable[str]) -> float:
        """Of the labels that say anything, the share that name a phase."""
        ids = [phase_id for phase_id in map(self.id_of, labels) if phase_id != UNLABELLED]
        return 1 - ids.count(None) / len(ids) if ids else 0.0

    def settle_first_ids(self, tracks: Sequence[Track]) -> list[Track]:
        """Give a `first_id` to each track that numbers its phases. One that shows where ids start settles all."""
        preset, options = self._preset, self._options
        if options.first_id is not None:
            return [track.with_(first_id=options.first_id) for track in tracks]
        numbers = [set() if track.first_id is not None else self._numbers(track) for track in tracks]
        seen = set().union(*numbers)
        if not seen or 0 in seen or len(preset.phases) in seen:
            first_id = int(0 not in seen)
            return [track.with_(first_id=first_id) if track.first_id is None else track for track in tracks]

        lowest = next(track for track, own in zip(tracks, numbers, strict=True) if min(seen) in own)
        is_native = options.role != "prediction" and (lowest.first_frame == 1) == (preset.first_frame == 1)
        if preset.first_id is None or not is_native:
            raise lowest.error(
                f"its phase ids, {min(seen)} to {max(seen)}, could count from 0 or from 1; "
                f"say which with {options.flag('first_id')}"
            )
        note = f"phase ids are taken to count from {preset.first_id}, as {preset.title}'s do"
        return [
            track.noting(note, first_id=preset.first_id) if own else track
            for track, own in zip(tracks, numbers, strict=True)
        ]

    def phase_ids(self, track: Track) -> list[int]:
        """The id of each row's phase, from 0."""
        return [self._phase_id(track, row) for row in range(len(track.labels))]

    def _numbers(self, track: Track) -> set[int]:
        numbers = (number_in(label) for label in set(track.labels) if self.id_of(label) is None)
        return {number for number in numbers if number is not None}

    def _phase_id(self, track: Track, row: int) -> int:
        label, phases, first_id = track.labels[row], self._preset.phases, track.first_id or 0
        if (phase_id := self.id_of(label)) is not None:
            return phase_id
        leave_out = f"leave it out with --rename '{label[:80]}='"
        if (number := number_in(label)) is None:
            remedy = f"Map it with --rename '{label[:80]}=PHASE', or {leave_out}"
            raise track.error(f"unknown phase {label[:80]!r}; the phases are {', '.join(phases)}. {remedy}", row)
        if not 0 <= number - first_id < len(phases):
            remedy = f"check {self._options.flag('first_id')}, or {leave_out}"
            raise track.error(f"phase id {number} is outside {first_id}–{first_id + len(phases) - 1}; {remedy}", row)
        return number - first_id


def number_in(label: str) -> int | None:
    return int(number[1]) if (number := _ID.fullmatch(label.replace("−", "-"))) else None
