"""Comparing the folders that a call names with a project's own."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def is_same_place(path: PathLike, other: PathLike) -> bool:
    return Path(path).expanduser().resolve() == Path(other).expanduser().resolve()


def is_within(path: PathLike, folder: PathLike) -> bool:
    """A link in the folder is within it, wherever it leads."""
    return is_same_place(path, folder) or Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))  # noqa: PTH100
