"""The flags with which `predict` and `features` are told of their cases."""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases, joined_cases
from ..cases.labelled import LabelSource
from ..errors import InputError
from . import reject_unused_flags
from .annotation_flags import add_annotation_flags

if TYPE_CHECKING:
    from ..project import Project


def add_case_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", type=Path, nargs="*", metavar="VIDEO_OR_DIR", help="folders are searched at any depth")
    add("--case", action="append", nargs="+", default=[], metavar=("NAME", "FILE"), help="the files of one operation")
    add("--join-parts", action="store_true", help="take NAME_part1, NAME_part2... for the case NAME")
    add("--frame-fps", type=float, metavar="R", help="the rate at which the names of extracted pictures count")


def project_for(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> "Project | None":
    """The project that is to supply the cases, the model or the output folder, if the flags leave one of them open."""
    missing = [f"--{name}" for name in ("model", "output") if getattr(arguments, name) is None]
    if not (arguments.videos or arguments.case):
        missing.insert(0, "a video, a folder or a --case")
    if not missing:
        return None
    from ..project import find_project

    if (project := find_project()) is None:
        parser.error(f"outside a project (`surgformer init`), name {' and '.join(missing)}")
    return project


def cases_from(arguments: argparse.Namespace, project: "Project | None", labels: LabelSource | None = None) -> Cases:
    """Recordings that lie among a project's keep the names and the joins that they have there."""
    joined = joined_cases(arguments.case)
    if project is None or not all(_is_within(path, project.videos) and path.exists() for path in arguments.videos):
        return find_cases(
            CaseSource(arguments.videos, labels, joined, arguments.join_parts, frame_fps=arguments.frame_fps)
        )
    source = project.source
    source = replace(source, joined={**source.joined, **joined}, frame_fps=arguments.frame_fps or source.frame_fps)
    cases = Cases(
        case
        for case in find_cases(source)
        if not (arguments.videos or joined)
        or case.name in joined
        or any(_is_within(file, path) for file in case.files for path in arguments.videos)
    )
    if not cases:
        raise InputError("holds no recordings", (arguments.videos or [project.videos])[0])
    return cases


def reject_reading_flags(arguments: argparse.Namespace, role: str, circumstance: str) -> None:
    """Refuse the flags on how labels are read, where there are none to read."""
    add_annotation_flags(reading := argparse.ArgumentParser(), role)
    reject_unused_flags(arguments, vars(reading.parse_args([])), circumstance)


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.normpath(path.absolute())).is_relative_to(os.path.normpath(folder.absolute()))
