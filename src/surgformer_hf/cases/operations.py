"""Which videos show one operation, so that none is both trained and tested on, or counted twice.

Every split, fold and interval asks `group_by_operation`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import InputError, listed, setting_name
from ..labels.annotations import Annotation
from .case import Case

Link = tuple[str, object]
"""A video's name and a fact about it, such as its recording's identity. Videos that share a fact belong together."""

# `clip2` may skip what came after `clip1`, and `ch2` may be a second camera, so those words prove nothing.
_SURE_WORDS, _OTHER_WORDS = "part|pt|teil|chapter", "clip|segment|seg|ch"
_PART = re.compile(rf"[\s_./(-]+(?:(?P<sure>{_SURE_WORDS})|{_OTHER_WORDS})[\s_.-]*(?P<number>\d{{1,9}})\)?$", re.I)

_OPERATION = "op|operation|case|pat|patient|pt|p|mrn|surgery|procedure|proc|trial|subject"
_NAMES_AN_OPERATION = re.compile(rf"(?<![a-z])({_OPERATION})[\s_.#-]*\d")
# Recorders number their files as `video01` too, so this counts only outside a folder that is named as an operation.
_NAMES_A_VIDEO = re.compile(r"(?<![a-z])video[\s_-]*\d")
_NAMES_A_COLLECTION = re.compile(
    r"(19|20)\d\d([\s_.-]?(q[1-4]|[01]\d))?"
    r"|(site|cent(re|er)|hospital|clinic|ward|surgeon|batch|cohort|group|fold|set|year|month)([\s_-]*\w{1,2}|[\s_-].*)?"
    r"|train(ing)?|val(id(ation)?)?|test(ing)?|videos?|recordings|cases|operations|archive|new|old|(un)?labell?ed"
)
_MOST_FILES = 20  # Of one operation, in a folder whose name says nothing.


def group_by_operation(
    videos: Iterable[Case | str],
    pattern: str | None = None,
    links: Iterable[Link] = (),
    *,
    may_divide_parts: bool = False,
) -> list[list[str]]:
    """Group the names of videos by the operation that they show.

    Numbered parts are one operation, and so are cases that share a file's content. So are the videos of a subfolder,
    unless names show it to be a collection.

    Args:
        videos: Cases or, where the recordings are not at hand, their names.
        pattern: It overrules the subfolders: the videos in whose names it finds the same text are one operation.
        links: Further evidence, such as `stated_operations`.
        may_divide_parts: Whether the pattern overrules numbered parts too, as where a user names each split's videos.

    >>> group_by_operation(["a_part1", "a_part2", "pat1/ceiling", "pat1/endoscope", "2024/x", "2024/y"])
    [['2024/x'], ['2024/y'], ['a_part1', 'a_part2'], ['pat1/ceiling', 'pat1/endoscope']]
    >>> group_by_operation(["a", "b", "copy"], links=[("b", "x"), ("copy", "x")])
    [['a'], ['b', 'copy']]
    """
    videos = list(videos)
    names = [video if isinstance(video, str) else video.name for video in videos]
    by_name = [(name, ("name", key)) for name, key in _keys_in_names(names, pattern).items()]
    by_part = [(name, ("parts", operation_of(name).casefold())) for name in names if part_number(name) is not None]
    if pattern is not None and may_divide_parts:
        by_part = []
    cases = [video for video in videos if isinstance(video, Case)]
    by_content = [(case.name, ("file", sample)) for case in cases for sample in case.file_samples()]
    return _linked_groups(names, [*by_name, *by_part, *by_content, *links])


def stated_operations(annotations: Mapping[str, Annotation]) -> list[Link]:
    """The links where label files say which recordings are of one operation."""
    return [(name, ("stated", labels.operation)) for name, labels in annotations.items() if labels.operation]


def operation_keys(
    names: Sequence[str], pattern: str | None = None, linked: Mapping[str, str | None] | None = None
) -> dict[str, str]:
    """By video, the first name among those of its operation."""
    links = [(name, whole) for name, whole in (linked or {}).items() if whole]
    return {
        name: members[0]
        for members in group_by_operation(names, pattern, links, may_divide_parts=True)
        for name in members
    }


def subfolders(names: Sequence[str]) -> dict[str, PurePosixPath]:
    """Each video's folder, below the one that holds them all. Those that lie right in that one are left out."""
    folders = {name: PurePosixPath(name).parent.parts for name in names}
    depth = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071  It compares whole parts here.
    return {name: PurePosixPath(*parts[depth:]) for name, parts in folders.items() if parts[depth:]}


def group_k_fold(operations: Sequence[list[str]], count: int, seed: int) -> list[list[str]]:
    """Each fold's test videos. Folds differ in size by one operation at most."""
    if len(operations) < 2:
        raise InputError(
            f"cross-validation needs at least two operations, and there is only one: {listed(operations[0])}; "
            f"label another, or if these are several, tell them apart with {setting_name('operation')}"
        )
    if not 2 <= count <= len(operations):
        raise InputError(
            f"{setting_name('folds')} must be from 2 to the number of operations, {len(operations)}, not {count}. "
            f"The videos of one subfolder count as one operation, unless {setting_name('operation')} says otherwise"
        )
    order = np.random.default_rng(seed).permutation(len(operations))
    return sorted(sorted(name for index in order[fold::count] for name in operations[index]) for fold in range(count))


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


def _linked_groups(names: Sequence[str], links: Iterable[Link]) -> list[list[str]]:
    group_of, sharing = {name: frozenset({name}) for name in names}, defaultdict(list)
    for name, fact in links:
        if name in group_of:
            sharing[fact].append(name)
    for members in sharing.values():
        merged = frozenset[str]().union(*{group_of[name] for name in members})
        group_of |= dict.fromkeys(merged, merged)
    return sorted(map(sorted, set(group_of.values())))


def _keys_in_names(names: Sequence[str], pattern: str | None) -> dict[str, str]:
    """By video, the part of its name that it shares with the others of its operation."""
    if pattern is not None:
        return {name: _matched(pattern, name) for name in names}
    by_folder = defaultdict(list)
    for name in names:
        by_folder[PurePosixPath(name.casefold()).parent].append(name)
    keys: dict[str, str] = {}
    for folder, members in by_folder.items():
        stems = [PurePosixPath(name.casefold()).name for name in members]
        is_one = _is_one_operation(folder.name, stems, holds_all=len(by_folder) == 1)
        keys |= {name: folder.as_posix() if is_one else operation_of(name).casefold() for name in members}
    return keys


def _is_one_operation(folder: str, stems: Sequence[str], holds_all: bool) -> bool:
    """Tell whether a folder holds one operation, and not a collection of them.

    In doubt it says yes, since that mistake costs the user a flag and the other would flatter a score.
    """
    if not folder or _NAMES_A_COLLECTION.fullmatch(folder):
        return False
    if _NAMES_AN_OPERATION.search(folder):
        return True
    numbered = {found[0] + re.split(r"\D", stem[found.end() :])[0] for stem in stems if (found := _named(stem))}
    return not (holds_all or len(numbered) > 1 or len(stems) > _MOST_FILES)


def _named(stem: str) -> re.Match[str] | None:
    return _NAMES_AN_OPERATION.search(operation_of(f"_{stem}")[1:]) or _NAMES_A_VIDEO.search(stem)


def _matched(pattern: str, name: str) -> str:
    flag = setting_name("operation")
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise InputError(f"{flag} {pattern}: not a regular expression ({error})") from error
    if not found:
        raise InputError(f"{flag} {pattern}: finds nothing in the name {name}")
    return found[0]
