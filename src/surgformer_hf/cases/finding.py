"""The one place where recordings become cases. Every command, the app and `Project` find theirs here.

Files are joined end to end only on evidence, and the first of these to claim a file gets it:

1. the user, or something stored earlier, lists them as one case;
2. they are numbered parts, and are labelled as one or are to be joined anyway;
3. they fill a subfolder that is labelled as one, and the labels are as long as they are together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from .. import progress
from ..errors import InputError, listed, setting_name
from ..labels.names import fold
from ..labels.saved.folder_settings import Settings
from ..storage.files import VIDEO_SUFFIXES
from .case import Case, Cases
from .labelled import LabelSource, read_case_labels
from .listing import UNREACHABLE, Recordings, list_recordings, portable_name, with_distinct_names
from .operations import flaw_in_numbering, is_sequence, natural_order, operation_of, part_number

_LENGTH_SLACK = 2
_NO_SUCH_NAMED_FILE = "no such recording; put it back, or correct its line under `names`"


@dataclass(frozen=True)
class CaseSource:
    """Where cases are, and all that decides which files belong together.

    Attributes:
        videos: Files, and folders to search at any depth.
        joined: The cases that the user listed, each with its files in order.
        join_parts: Whether `NAME_partN` files are the case `NAME` even without labels.
        join_folders: Whether the numbered files of a subfolder are one case even without labels.
        recorded: Joins that results record, each as its `files`' names and its `content`, an identity.
        frame_fps: The rate at which the names of extracted pictures count.
        may_be_empty: Whether a folder without recordings is in order, as in a new project.
        names: Pseudonyms, each with the file that it stands for, by its path below the first of `videos`.
        project: The project's folder, if these are its cases.
    """

    videos: Sequence[Path]
    labels: LabelSource | None = None
    joined: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    join_parts: bool = False
    join_folders: bool = False
    recorded: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    frame_fps: float | None = None
    may_be_empty: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    project: Path | None = None


class Search(NamedTuple):
    """
    Attributes:
        cases: They answer to the names of the links too.
        links: The further ways to a file of theirs, each under a name of its own.
        recordings: All that was found, before any files were joined.
    """

    cases: Cases
    links: list[Case]
    recordings: Recordings


def find_cases(source: CaseSource) -> Cases:
    """Find the cases, and report what was passed over."""
    search = search_cases(source)
    report_passed_over(search.recordings)
    return search.cases


def report_passed_over(recordings: Recordings) -> None:
    for folder, paths in recordings.skipped.items():
        names = listed([path.relative_to(folder).as_posix() for path in paths])
        progress.note(f"{folder}: skipped {len(paths)} that {'are' if paths[1:] else 'is'} no video: {names}")
    for path in recordings.unplugged:
        progress.note(f"{path}: {UNREACHABLE}")
    if repeats := [f"{link.files[0]} (as {real.name})" for link, real in recordings.links]:
        progress.note(f"counted once, being links to the same recording: {listed(repeats)}")


def search_cases(source: CaseSource) -> Search:
    """Find the cases in silence. It reads no recording, unless labels for a subfolder must be measured against it."""
    recordings = list_recordings(source.videos, source.may_be_empty)
    video_fps = source.labels.preset.video_fps if source.labels and source.labels.preset else None
    singles = recordings.cases
    if source.frame_fps is not None or video_fps is not None:
        singles = [replace(case, frame_fps=source.frame_fps, video_fps=video_fps) for case in singles]
    cases, other_names = _renamed(_with_files_joined(singles, source), source)

    taken = {name.casefold() for name in (*other_names, *(case.name for case in cases))}
    case_of_file = {path: case for case in cases for path in case.files}
    links = []
    for link, real in recordings.links:
        case = case_of_file.get(real.files[0])
        if case and len(case.files) == 1 and link.name.casefold() not in taken:
            taken.add(link.name.casefold())
            other_names[link.name] = case.name
            links.append(replace(case, name=link.name, files=link.files, is_pseudonymous=False))
    return Search(Cases(cases, other_names), links, recordings)


def _with_files_joined(singles: Sequence[Case], source: CaseSource) -> list[Case]:
    named = [_named_case(name, files) for name, files in source.joined.items()]
    free = {case.files[0]: case for case in singles}
    if named:
        taken = {path.resolve() for case in named for path in case.files}
        free = {path: case for path, case in free.items() if path.resolve() not in taken}

    joins: dict[str, Case] = {}
    for case in _joins(list(free.values()), source):
        if case.name not in joins and all(path in free for path in case.files):
            joins[case.name] = case
            for path in case.files:
                del free[path]
    found = with_distinct_names([*joins.values(), *free.values()], reserved=source.joined)
    order = {case.files[0]: position for position, case in enumerate(singles)}
    return [*named, *sorted(found, key=lambda case: order[case.files[0]])]


def _renamed(cases: Sequence[Case], source: CaseSource) -> tuple[list[Case], dict[str, str]]:
    """The cases under their pseudonyms and in words that Windows allows, and by each name that went, the new one."""
    pseudonyms = _pseudonyms(cases, source)
    names = {case.name: pseudonyms.get(case.name, case.name) for case in cases}
    counts = Counter(name.casefold() for name in names.values())
    if twice := next((name for name in names.values() if counts[name.casefold()] > 1), None):
        raise InputError(f"two cases would be called {twice}; give each a name that differs in more than letter case")
    for old, name in names.items():
        if (portable := portable_name(name)).casefold() not in counts:
            names[old] = portable
    renamed = [
        case
        if names[case.name] == case.name
        else replace(case, name=names[case.name], is_pseudonymous=case.name in pseudonyms)
        for case in cases
    ]
    missing = [
        Case(name, (source.videos[0] / file,), _NO_SUCH_NAMED_FILE, is_pseudonymous=True)
        for name, file in source.names.items()
        if name not in pseudonyms.values() and name.casefold() not in counts
    ]
    return [*renamed, *missing], {old: new for old, new in names.items() if old != new}


def _pseudonyms(cases: Sequence[Case], source: CaseSource) -> dict[str, str]:
    """By the name that a case has from its files, its pseudonym. Naming one of its files names a joined case."""
    if not source.names:
        return {}
    root = source.videos[0]
    meant = {fold(case.name): case.name for case in cases}
    meant |= {
        fold(path.relative_to(root).as_posix()): case.name
        for case in cases
        for path in case.files
        if path.is_relative_to(root)
    }
    pseudonyms: dict[str, str] = {}
    for pseudonym, file in source.names.items():
        if not _is_plain_name(pseudonym):
            raise InputError(f"{setting_name('names')} takes a plain name and then its file, not {pseudonym!r}")
        name = meant.get(fold(file.replace("\\", "/")))
        if name and pseudonyms.setdefault(name, pseudonym) != pseudonym:
            raise InputError(f"{setting_name('names')} gives one case two names, {pseudonyms[name]} and {pseudonym}")
    return pseudonyms


def joined_cases(lists: Iterable[Sequence[str]]) -> dict[str, list[Path]]:
    """From what each `--case NAME FILE...` gave."""
    joined: dict[str, list[Path]] = {}
    for name, *files in lists:
        if name.casefold() in map(str.casefold, joined):
            raise InputError(f"each {setting_name('case')} needs a name of its own")
        joined[name] = list(map(Path, files))
    return joined


def _is_plain_name(name: str) -> bool:
    """Tell whether files may be named after it: it stays below their folder, and is no video's file name."""
    is_astray = any(part[:1] in "." or "\\" in part for part in name.split("/"))
    return not is_astray and Path(name).suffix.lower() not in VIDEO_SUFFIXES


def _named_case(name: str, files: Sequence[Path]) -> Case:
    if not (files and _is_plain_name(name)):
        raise InputError(
            f"a joined case takes a plain name and then its files in order, not {[name, *map(str, files)]}"
        )
    if len({path.resolve() for path in files}) < len(files):
        raise InputError(f"the case {name} names one file twice")
    if folder := next((path for path in files if path.is_dir()), None):
        raise InputError("is a folder, and a joined case takes the files of one operation, in order", folder)
    if missing := next((path for path in files if not path.exists()), None):
        problem = f"there is no {missing.name}; put it back, or correct the files that are listed for {name}"
        return Case(name, tuple(files), problem)
    return Case(name, tuple(files))


def _joins(singles: Sequence[Case], source: CaseSource) -> Iterator[Case]:
    saved = Settings.read(source.labels.path).joined if source.labels else {}
    by_file_name = defaultdict(list)
    for path in (single.files[0] for single in singles):
        by_file_name[path.name].append(path)
    for name, record in (*saved.items(), *source.recorded.items()):
        if len(record["files"]) > 1 and (case := _recorded_case(name, record, by_file_name)):
            yield case

    if not (groups := _groups(singles)):
        return
    candidates = Cases([*singles, *(_joined(name, members) for name, members in groups.items())])
    labelled = source.labels.cases_named(candidates) if source.labels else set()
    # The deepest come first: `2024/op1_part1` belongs to `2024/op1` before it belongs to `2024`.
    for name, members in sorted(groups.items(), key=lambda group: -group[0].count("/")):
        if name not in labelled and any(member.name in labelled for member in members):
            continue  # Joined, they would lose the labels that they have one by one.
        if case := _join_on_evidence(candidates[name], members, name in labelled, source):
            yield case


def _recorded_case(name: str, record: Mapping[str, Any], by_file_name: Mapping[str, list[Path]]) -> Case | None:
    """A record names its files but not their folders, and recorders use their names again, so the content decides."""
    options = [by_file_name.get(file, []) for file in record["files"]]
    side_by_side = [tuple(first.with_name(file) for file in record["files"]) for first in options[0]]
    scattered = [tuple(paths[0] for paths in options)] if all(len(paths) == 1 for paths in options) else []
    for files in (*side_by_side, *scattered):
        with suppress(InputError, OSError):
            if (case := Case(name, files)).is_recording(record["content"], wait=False):
                return case
    return None


def _groups(singles: Sequence[Case]) -> dict[str, list[Case]]:
    """The videos that might be one operation, by the name that it would have."""
    groups = defaultdict(list)
    for case in singles:
        if case.files[0].suffix.lower() in VIDEO_SUFFIXES:
            for name in {operation_of(case.name), PurePosixPath(case.name).parent.as_posix()} - {case.name, "."}:
                groups[name].append(case)
    taken = {case.name.casefold() for case in singles}
    return {
        name: members
        for name, members in groups.items()
        if name.casefold() not in taken and (len(members) > 1 or operation_of(members[0].name) == name)
    }


def _joined(name: str, members: Sequence[Case]) -> Case:
    def order(case: Case) -> tuple[int, list[int | str]]:
        return (part_number(case.name) or 0) if _are_parts(name, members) else 0, natural_order(case.files[0])

    problem = next((case.problem for case in members if case.problem), None)
    return Case(name, tuple(case.files[0] for case in sorted(members, key=order)), problem)


def _are_parts(name: str, members: Sequence[Case]) -> bool:
    return all(operation_of(case.name) == name and part_number(case.name) is not None for case in members)


def _join_on_evidence(case: Case, members: Sequence[Case], is_labelled: bool, source: CaseSource) -> Case | None:
    """The case, with a problem if something asks for the join and the files speak against it; None if nothing asks."""
    if _are_parts(case.name, members):
        if not (is_labelled or source.join_parts):
            return None
        flaw = flaw_in_numbering([part_number(member.name) or 0 for member in members])
    elif source.join_folders and members[0].name.startswith(f"{case.name}/") and is_sequence(case.files):
        return case
    elif is_labelled and source.labels:
        flaw = None if _labels_span(case, source.labels) else "its labels are not as long as they are together"
    else:
        return None
    if not flaw:
        return case
    files = listed([path.name for path in case.files])
    remedy = f"if they do follow each other, list them with {setting_name('case')}, or under `joined` in a project"
    return replace(case, problem=f"{files} cannot be joined as {case.name}, since {flaw}; {remedy}")


def _labels_span(case: Case, labels: LabelSource) -> bool:
    """Two cameras' films of one operation are each as long as its labels. Parts are so only together."""
    with suppress(InputError, OSError):
        if annotation := read_case_labels(Cases([case]), labels, only={case.name}).annotations.get(case.name):
            lengths = [Case(case.name, (path,)).seconds() for path in case.files]
            written = annotation.timeline if annotation.as_written is None else annotation.as_written
            return written.duration > max(sum(lengths[:-1]), *lengths) + _LENGTH_SLACK
    return False
