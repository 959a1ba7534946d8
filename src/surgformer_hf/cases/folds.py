"""Dealing videos into folds, so that no operation is on both sides of one."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from ..errors import InputError
from .parts import operation_of


def group_by_operation(names: Sequence[str], pattern: str | None = None) -> list[list[str]]:
    """The videos that may be of one operation: those in one subfolder, and those that differ only in a part number.

    With a `pattern`, they are those in whose names it finds the same text.
    """
    groups = defaultdict(list)
    top = os.path.commonpath([PurePosixPath(name).parent for name in names])
    for name in sorted(names):
        folder = PurePosixPath(name).parent
        by_place = operation_of(name) if folder == PurePosixPath(top) else folder.as_posix()
        groups[by_place.casefold() if pattern is None else _matched(pattern, name)].append(name)
    return list(groups.values())


def group_k_fold(operations: Sequence[list[str]], count: int, seed: int) -> list[list[str]]:
    """Each fold's test videos. Folds differ in size by one operation at most."""
    if len(operations) < 2:
        raise InputError(
            f"cross-validation needs at least two operations, and there is only {' + '.join(operations[0])}; "
            "label another, or if these are several, tell them apart with --operation"
        )
    if not 2 <= count <= len(operations):
        raise InputError(
            f"--folds must be from 2 to the number of operations, {len(operations)}, not {count}. The videos of one "
            "subfolder count as one operation, unless --operation says otherwise"
        )
    order = np.random.default_rng(seed).permutation(len(operations))
    return sorted(sorted(name for index in order[fold::count] for name in operations[index]) for fold in range(count))


def _matched(pattern: str, name: str) -> str:
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise InputError(f"--operation {pattern}: not a regular expression ({error})") from error
    if not found:
        raise InputError(f"--operation {pattern}: finds nothing in the name {name}")
    return found[0]
