"""The recordings in some files and folders, each under a name of its own, before any are joined."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..labels.formats import SUFFIXES as LABEL_SUFFIXES
from ..model.dicom import is_still_picture
from ..storage.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, digest, visible_files
from .case import Case

UNREACHABLE = "is a link to something that is not there; plug in its drive, or remove the link"

_PLAINLY_NO_RECORDING = LABEL_SUFFIXES | {".db", ".docx", ".html", ".ini", ".log", ".md", ".pdf", ".yaml", ".yml"}
# Where Windows, macOS and network drives keep what was deleted, earlier states, and previews.
_SYSTEM_FOLDERS = frozenset(
    {"$recycle.bin", "recycler", "recycled", "system volume information", "__macosx", "lost+found"}
    | {"network trash folder", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "~snapshot"}
)
_RESERVED_ON_WINDOWS = re.compile(r"(^|/)(con|prn|aux|nul|com\d|lpt\d)(?=$|[./])", re.IGNORECASE)


@dataclass
class Recordings:
    """What some files and folders hold.

    Attributes:
        cases: One for each video or, in a folder without videos, for each subfolder of pictures.
        links: Those that lead to the same file as one of `cases`, each with that one.
        skipped: By the folder that was searched, the files in it that are of no known kind.
        unplugged: The links to folders that are not there, each with its name below the folder that was searched.
    """

    cases: list[Case] = field(default_factory=list)
    links: list[tuple[Case, Case]] = field(default_factory=list)
    skipped: dict[Path, list[Path]] = field(default_factory=dict)
    unplugged: dict[Path, str] = field(default_factory=dict)


def list_recordings(inputs: Sequence[Path], may_be_empty: bool = False) -> Recordings:
    """Links are followed. Of several ways to one file, the one without a link gives the case its name."""
    found = Recordings()
    by_file: dict[Path, dict[Path, Case]] = defaultdict(dict)
    for given in inputs:
        cases = _search_folder(given, found) if given.is_dir() else [Case(given.stem, (given,))]
        if not (cases or may_be_empty):
            raise InputError(f"holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})", given)
        for case in cases:
            by_file[case.files[0].resolve()].setdefault(case.files[0].absolute(), case)
    for ways in by_file.values():
        real, *links = sorted(ways.values(), key=is_reached_by_link) if len(ways) > 1 else ways.values()
        found.cases.append(real)
        found.links += [(link, real) for link in links]
    return found


def is_reached_by_link(case: Case) -> bool:
    """Tell whether one of its files is a link, or one of the folders that its name has."""
    depth = case.name.count("/")
    return any(step.is_symlink() for path in case.files for step in (path, *path.parents[:depth]))


def portable_name(name: str) -> str:
    """The name, changed if Windows would take a file that is called so for a device.

    >>> portable_name("2024/CON"), portable_name("aux/op1"), portable_name("control")
    ('2024/CON_', 'aux_/op1', 'control')
    """
    return _RESERVED_ON_WINDOWS.sub(r"\1\2_", name)


def with_distinct_names(cases: Sequence[Case], reserved: Iterable[str]) -> list[Case]:
    """Tell apart the cases that share a name, in any letter case: by their folders or, failing that, their suffixes."""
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


def _search_folder(folder: Path, found: Recordings) -> list[Case]:
    """Return the folder's cases, and add to `found` what else it holds."""
    names = {path: path.relative_to(folder) for path in visible_files(folder)}
    files = [path for path, name in names.items() if _SYSTEM_FOLDERS.isdisjoint(map(str.lower, name.parts[:-1]))]
    if videos := [path for path in files if _is_video(path)]:
        cases = [Case(names[path].with_suffix("").as_posix(), (path,), _unreachable(path)) for path in videos]
        used = set(videos)
    elif files and all(path.parent == folder for path in files) and len(used := _pictures_among(files)) > 1:
        cases = [Case(Path(os.path.normpath(folder.absolute())).name, (folder,))]
    else:
        used = {path for path in _pictures_among(files) if path.parent != folder}
        cases = [Case(path.relative_to(folder).as_posix(), (path,)) for path in sorted({p.parent for p in used})]
    for path in files:
        if path in used or path.suffix.lower() in _PLAINLY_NO_RECORDING:
            continue
        if _unreachable(path):
            found.unplugged[path] = names[path].as_posix()
        else:
            found.skipped.setdefault(folder, []).append(path)
    return cases


def _is_video(path: Path) -> bool:
    """A hospital's archive keeps snapshots and reports as DICOM files too."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES and not (suffix in (".dcm", ".dicom") and is_still_picture(path))


def _unreachable(path: Path) -> str | None:
    return None if path.exists() else UNREACHABLE
