"""The settings that say which files make which cases."""

from dataclasses import dataclass
from pathlib import Path

from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class CaseReading(Settings):
    case: list[list[str]] | None = setting(
        None, "A name, and the files of one operation in order.", "NAME FILE", one_call=True
    )
    join_parts: bool = setting(False, "Take NAME_part1, NAME_part2... for the case NAME.")
    frame_fps: float | None = setting(
        None, "The rate at which the names of extracted pictures count.", "R", above=0, rare=True
    )


@dataclass(frozen=True, kw_only=True)
class Recordings(CaseReading):
    videos: list[Path] = setting(
        [], "Folders are searched at any depth; a project's by default.", "VIDEO_OR_DIR", positional=True, one_call=True
    )
