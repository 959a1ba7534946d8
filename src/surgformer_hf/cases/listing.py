"""The recordings in some files and folders, each under a name of its own, before any are joined."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from .. import progress
from ..errors import InputError, listed
from ..labels.formats import SUFFIXES as LABEL_SUFFIXES
from ..storage.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, digest, visible_files
from .case import Case

_PLAINLY_NO_RECORDING = LABEL_SUFFIXES | {".db", ".docx", ".html", ".ini", ".log", ".md", ".pdf", ".yaml", ".yml"}


def list_recordings(inputs: Sequence[Path], may_be_empty: bool = False) -> list[Case]:
    """A case for each video or, in a folder without videos, for each subfolder of pictures. Links are followed."""
    by_file: dict[Path, Case] = {}
    repeats = []
    for given in inputs:
        found = _in_folder(given) if given.is_dir() else [Case(given.stem, (given,))]
        if not (found or may_be_empty):
            raise InputError(f"holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})", given)
        for case in found:
            first = by_file.setdefault(case.files[0].resolve(), case)
            if first.files[0].absolute() != case.files[0].absolute():
                repeats.append(f"{case.files[0]} (as {first.name})")
    if repeats:
        progress.note(f"counted once, being links to the same recording: {listed(repeats)}")
    return list(by_file.values())


def with_distinct_names(cases: Sequence[Case], reserved: Iterable[str]) -> list[Case]:
    """Cases that share a name are told apart by their folders and, failing that, by their suffixes."""
    places = defaultdict(set)
    for case in cases:
        places[case.name.casefold()].add(_place(case).parent)

    def with_folders(case: Case) -> str:
        if len(rivals := places[case.name.casefold()]) == 1:
            return case.name
        shared = len(set.intersection(*({rival, *rival.parents} for rival in rivals)))  # None, on two drives.
        return PurePosixPath(*_place(case).parts[max(shared, 1) :]).as_posix()

    def with_suffix(case: Case) -> str:
        return case.name + case.files[0].suffix

    def with_hash(case: Case) -> str:
        return f"{case.name}-{digest([path.resolve() for path in case.files])[:8]}"

    taken = Counter(name.casefold() for name in reserved)
    for rename in (with_folders, with_suffix, with_hash):
        counts = taken + Counter(case.name.casefold() for case in cases)
        cases = [replace(case, name=rename(case)) if counts[case.name.casefold()] > 1 else case for case in cases]
    return list(cases)


def _place(case: Case) -> Path:
    """The absolute path that the case's name is the end of."""
    file, last_part = Path(os.path.normpath(case.files[0].absolute())), PurePosixPath(case.name).name
    is_a_folder = len(case.files) > 1 and file.parent.name == last_part
    return file.parent if is_a_folder else file.with_name(last_part)


def _pictures_among(files: Sequence[Path]) -> set[Path]:
    return {path for path in files if path.suffix.lower() in PICTURE_SUFFIXES}


def _in_folder(folder: Path) -> list[Case]:
    files = visible_files(folder)
    if videos := [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]:
        cases = [Case(path.relative_to(folder).with_suffix("").as_posix(), (path,)) for path in videos]
        used = set(videos)
    elif files and all(path.parent == folder for path in files) and len(used := _pictures_among(files)) > 1:
        cases = [Case(Path(os.path.normpath(folder.absolute())).name, (folder,))]
    else:
        used = {path for path in _pictures_among(files) if path.parent != folder}
        cases = [Case(path.relative_to(folder).as_posix(), (path,)) for path in sorted({p.parent for p in used})]
    skipped = [path for path in files if path not in used and path.suffix.lower() not in _PLAINLY_NO_RECORDING]
    if skipped:
        names = listed([path.relative_to(folder).as_posix() for path in skipped])
        progress.note(f"{folder}: skipped {len(skipped)} that {'are' if skipped[1:] else 'is'} no video: {names}")
    return cases
