"""What a labels' folder remembers from one start of the app to the next."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...errors import InputError, explain_writing
from ...storage.files import read_versioned_json, write_json
from .versions import HIDDEN_FOLDER

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    phases: list[str] = field(default_factory=list)
    joined: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The labelled cases that have several files, each described as in a result's `source`."""

    @classmethod
    def read(cls, labels: Path) -> Self:
        if not (path := _path(labels)).is_file():
            return cls()
        record = read_versioned_json(path, FORMAT_VERSION)
        if not isinstance(record.get("phases"), list) or not isinstance(record.get("joined"), dict):
            raise InputError("is damaged; delete it, which loses no labels", path)
        return cls(record["phases"], record["joined"])

    def write(self, labels: Path) -> None:
        with explain_writing(labels):
            write_json(_path(labels), {"format_version": FORMAT_VERSION, **vars(self)})


def _path(labels: Path) -> Path:
    return labels / HIDDEN_FOLDER / "settings.json"
