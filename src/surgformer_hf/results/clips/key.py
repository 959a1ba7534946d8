"""What must be known of a folder of clips and must not travel with it. It lies beside the folder."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from ...errors import InputError
from ...labels.formats.grids import cell_at, text_grid
from ...labels.formats.own import as_table, as_text
from ...labels.formats.source import read_text
from ...storage.files import write_text
from ...storage.output_folder import OutputFolder
from .encoding import Mask

FORMAT_VERSION = 2
_HEADINGS = ("clips", "case", "format_version", "recording", "masks")
_OWNER = "clip key"


class KeyedCase(NamedTuple):
    name: str
    recording: str
    """Its identity; empty in a key from release 0.3."""


@dataclass
class ClipKey:
    """
    Attributes:
        cases: By their codes, which are the neutral names of their clips.
        masks: They hold for every clip of the folder, and for those that are cut later.
    """

    path: Path
    cases: dict[str, KeyedCase] = field(default_factory=dict)
    masks: tuple[Mask, ...] = ()

    @classmethod
    def beside(cls, clips: Path) -> Self:
        folder = clips if clips.name not in ("", "..") else Path(os.path.normpath(clips.absolute()))
        key = cls(folder.with_name(f"{folder.name}-key.csv"))
        for _, cells in text_grid(key.path, read_text(key.path)).rows[1:] if key.path.is_file() else ():
            code, name, version, recording, masks = (cell_at(cells, column) for column in range(len(_HEADINGS)))
            if version.isdecimal() and int(version) > FORMAT_VERSION:
                raise InputError("is from a later release: upgrade surgformer-hf", key.path)
            if code:
                key.cases[code] = KeyedCase(name.removeprefix("'"), recording)
            key.masks = tuple(sorted({*key.masks, *_parse_masks(masks, key.path)}))
        return key

    def new_code(self) -> str:
        """It is drawn at random, so that not even the cases' order shows."""
        while (code := f"case-{secrets.token_hex(3)}") in self.cases:
            pass
        return code

    def save(self) -> None:
        """Write the file if it says something else, or remove it if there is nothing to say."""
        if self == self.beside(self.path.with_name(self.path.name.removesuffix("-key.csv"))):
            return
        masks = " | ".join(" ".join(map(str, mask)) for mask in self.masks)
        cases = sorted(self.cases.items()) or [("", KeyedCase("", ""))]
        rows = ((code, as_text(case.name), FORMAT_VERSION, case.recording, masks) for code, case in cases)
        with OutputFolder(self.path.parent) as folder:
            if folder.owner_of(self.path.name) is None and _has_our_headings(self.path):  # It was copied or moved.
                folder.adopt([self.path.name], _OWNER)
            if self.cases or self.masks:
                with folder.writing(_OWNER) as draft:
                    write_text(draft / self.path.name, as_table(_HEADINGS, rows))
            else:
                folder.check([self.path.name], _OWNER)
                folder.remove([self.path.name], _OWNER)


def _has_our_headings(path: Path) -> bool:
    headings = (",".join(_HEADINGS), ",".join(_HEADINGS[:3]))
    return path.is_file() and read_text(path).partition("\n")[0].strip() in headings


def _parse_masks(cell: str, path: Path) -> list[Mask]:
    try:
        return [Mask(*map(int, mask.split())) for mask in cell.split("|") if mask.strip()]
    except (TypeError, ValueError):
        raise InputError(f"has the masks {cell!r}, and each must be four whole numbers", path) from None
