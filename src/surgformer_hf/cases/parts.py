"""What the names of files say about their being parts of one operation."""

import re
from collections.abc import Sequence
from pathlib import Path

# `clip2` may skip what came after `clip1`, and `ch2` may be a second camera, so those words prove nothing.
_SURE_WORDS, _OTHER_WORDS = "part|pt|teil|chapter", "clip|segment|seg|ch"
_PART = re.compile(rf"[\s_./(-]+(?:(?P<sure>{_SURE_WORDS})|{_OTHER_WORDS})[\s_.-]*(?P<number>\d{{1,9}})\)?$", re.I)


def operation_of(name: str) -> str:
    """A video's name without its part number, if it has one."""
    return _PART.sub("", name)


def part_number(name: str) -> int | None:
    """The N of `NAME_partN`, for the words that surely mean one stretch after another."""
    found = _PART.search(name)
    return int(found["number"]) if found and found["sure"] else None


def flaw_in_numbering(numbers: Sequence[int]) -> str | None:
    """Why parts with these numbers are not a whole operation.

    >>> flaw_in_numbering([0, 1]), flaw_in_numbering([1, 3]), flaw_in_numbering([1, 1])
    (None, 'part 2 is missing', 'there are two of part 1')
    """
    for expected, number in enumerate(sorted(numbers), start=min(*numbers, 1)):
        if number != expected:
            return f"part {expected} is missing" if number > expected else f"there are two of part {number}"
    return None


def is_sequence(files: Sequence[Path]) -> bool:
    """Whether the names differ only in numbers or in a last single letter, as those that a recorder gives do."""
    return len({re.sub(r"\d+|(?<![a-z])[a-z]$", "#", path.stem.lower()) for path in files}) == 1


def natural_order(path: Path) -> list[int | str]:
    """So that part 2 comes before part 10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path).lower()))]
