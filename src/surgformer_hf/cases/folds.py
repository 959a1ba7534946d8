"""Dealing videos into folds, so that no operation is on both sides of one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np

from ..errors import InputError, listed, setting_name
from .operations import operation_keys
from .parts import operation_of, part_number

Link = tuple[str, object]
"""A video's name and a fact about it, such as its recording's identity. Videos that share a fact belong together."""


def group_by_operation(names: Sequence[str], pattern: str | None = None, links: Iterable[Link] = ()) -> list[list[str]]:
    """The groups of `operation_keys`, joined further by `links`. Numbered parts stay together whatever the pattern.

    >>> group_by_operation(["a_part1", "a_part2", "b", "copy"], links=[("b", "x"), ("copy", "x")])
    [['a_part1', 'a_part2'], ['b', 'copy']]
    """
    keys = [(name, ("operation", key)) for name, key in operation_keys(names, pattern).items()]
    parts = [(name, ("parts", operation_of(name).casefold())) for name in names if part_number(name) is not None]
    return linked_groups(names, [*keys, *parts, *links])


def linked_groups(names: Sequence[str], links: Iterable[Link]) -> list[list[str]]:
    group_of, sharing = {name: frozenset({name}) for name in names}, defaultdict(list)
    for name, fact in links:
        if name in group_of:
            sharing[fact].append(name)
    for members in sharing.values():
        merged = frozenset[str]().union(*{group_of[name] for name in members})
        group_of |= dict.fromkeys(merged, merged)
    return sorted(map(sorted, set(group_of.values())))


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
