"""Which case each neutral name of clips stands for. It lies beside the clips' folder, which is passed on without it."""

import os
from collections.abc import Mapping
from pathlib import Path

from ...errors import InputError
from ...labels.formats.grids import cell_at, text_grid
from ...labels.formats.own import as_table, as_text
from ...labels.formats.source import read_text
from ...storage.files import write_text
from ...storage.output_folder import OutputFolder

FORMAT_VERSION = 1
_OWNER = "clip key"


def key_path(clips: Path) -> Path:
    folder = clips if clips.name not in ("", "..") else Path(os.path.normpath(clips.absolute()))
    return folder.with_name(f"{folder.name}-key.csv")


def read_key(clips: Path) -> dict[str, str]:
    """The cases' names, by the neutral ones."""
    if not (path := key_path(clips)).is_file():
        return {}
    rows = [cells for _, cells in text_grid(path, read_text(path)).rows[1:]]
    if any(cell_at(cells, 2).isdecimal() and int(cells[2]) > FORMAT_VERSION for cells in rows):
        raise InputError("is from a later release: upgrade surgformer-hf", path)
    return {cells[0]: cell_at(cells, 1).removeprefix("'") for cells in rows}


def write_key(clips: Path, key: Mapping[str, str]) -> None:
    path = key_path(clips)
    with OutputFolder(path.parent) as folder:
        if not key:
            folder.remove([path.name], _OWNER)
            return
        rows = ((code, as_text(name), FORMAT_VERSION) for code, name in sorted(key.items()))
        with folder.writing(_OWNER) as draft:
            write_text(draft / path.name, as_table(("clips", "case", "format_version"), rows))
