"""Keeping what a run replaces, in `earlier/1`, `earlier/2` and so on."""

import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ..storage.output_folder import OutputFolder

EARLIER = "earlier"


def copy_to_earlier(folder: OutputFolder, names: Iterable[str]) -> Path:
    """Copy those of the folder's files that exist, and return the new subfolder."""
    kept = next(name for number in count(1) if not (folder.path / (name := f"{EARLIER}/{number}")).exists())
    with folder.writing(kept) as draft:
        for name in (name for name in names if (folder.path / name).is_file()):
            (draft / kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder.path / name, draft / kept / name)
    return folder.path / kept


def files_matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    paths = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(folder).as_posix() for path in paths)
