"""Which cases show one operation, so that none is both trained and tested on."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from ..errors import InputError, setting_name
from .parts import operation_of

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


def operation_keys(
    names: Sequence[str], pattern: str | None = None, linked: Mapping[str, str | None] | None = None
) -> dict[str, str]:
    """By case, a key that it shares with the other cases of its operation.

    Numbered parts are one operation. So are the videos of a subfolder, unless names show it to be a collection.

    Args:
        pattern: It overrules that: the cases in whose names it finds the same text are one operation.
        linked: By case, the name of the whole that its labels call it a part of.

    >>> list(operation_keys(["a_part1", "a_part2", "pat1/ceiling", "pat1/endoscope", "2024/x", "2024/y"]).values())
    ['a', 'a', 'pat1', 'pat1', '2024/x', '2024/y']
    """
    if pattern is not None:
        return {name: _matched(pattern, name) for name in names}
    by_folder = defaultdict(list)
    for name in names:
        by_folder[PurePosixPath(name.casefold()).parent].append(name)
    keys: dict[str, str] = {}
    for folder, own in by_folder.items():
        stems = [PurePosixPath(name.casefold()).name for name in own]
        is_one = _is_one_operation(folder.name, stems, holds_all=len(by_folder) == 1)
        keys |= {name: folder.as_posix() if is_one else operation_of(name).casefold() for name in own}

    first_of: dict[str, str] = {}
    for name, whole in (linked or {}).items():
        if whole and (key := first_of.setdefault(whole, keys[name])) != (old := keys[name]):
            keys = {each: key if other == old else other for each, other in keys.items()}
    return {name: keys[name] for name in names}


def _is_one_operation(folder: str, stems: Sequence[str], holds_all: bool) -> bool:
    """In doubt it is, since that mistake costs a flag and the other would flatter a score."""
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
