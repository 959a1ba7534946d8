"""A project's spot checks: the cases that a study drew at random for a person to label, and that no model learns."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec

from .errors import InputError, explain_writing
from .storage.files import digest, read_versioned_json, write_json
from .storage.identity import sample_of

FILE_NAME = "spot-checks.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class SpotChecks:
    """The draw. It knows recordings by their identities, so it follows a rename and names nobody.

    The seed puts all recordings, present and future, in one random order, and a draw takes the first of each group.
    The first of any other grouping are then a random sample too, and drawing again cannot give a more welcome one.

    Attributes:
        drawn: The sampled identities of the recordings that have been drawn.
    """

    seed: str = field(default_factory=lambda: secrets.token_hex(8))
    drawn: frozenset[str] = frozenset()

    @classmethod
    def read(cls, project_folder: Path) -> Self:
        """The project's draw, or an empty one."""
        if not (path := project_folder / FILE_NAME).exists():
            return cls()
        try:
            return msgspec.convert(read_versioned_json(path, FORMAT_VERSION), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"is damaged ({error}); restore it, or delete it to draw anew", path) from None

    def save(self, project_folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, "seed": self.seed, "drawn": sorted(self.drawn)}
        with explain_writing(project_folder):
            write_json(project_folder / FILE_NAME, content)

    def __contains__(self, identity: str) -> bool:
        return sample_of(identity) in self.drawn

    def turn(self, identity: str) -> str:
        """The key that sorts recordings into the random order."""
        return digest(self.seed, sample_of(identity))

    def adding(self, identities: Iterable[str]) -> Self:
        return replace(self, drawn=self.drawn | set(map(sample_of, identities)))


def forget_spot_checks(project_folder: Path, identities: Collection[str]) -> bool:
    """Take those recordings out of the draw, and say whether any was in it."""
    draw = SpotChecks.read(project_folder)
    remaining = draw.drawn - set(map(sample_of, identities))
    if remaining != draw.drawn:
        replace(draw, drawn=remaining).save(project_folder)
    return remaining != draw.drawn
