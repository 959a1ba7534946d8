"""Finding a data set's videos and labels on disk, and dividing them into splits."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath

from .. import progress
from ..errors import InputError, MissingInputError, listed, setting_name
from ..labels.annotations import errors_together
from ..labels.names import fold, video_key
from ..storage.identity import sampled_identity
from .case import Case, Cases
from .finding import CaseSource, find_cases
from .labelled import CaseLabels, LabelledCase, read_case_labels
from .operations import Link, group_by_operation, stated_operations

Selection = str | int | Sequence[str | int]

ALL = "all"
"""Selects every labelled video that no other split names."""

VIDEO_FOLDERS = ("videos", "frames")
LABEL_FOLDERS = ("phase_annotations", "labels", "annotations", "annotations.csv")


Splits = Mapping[str, Sequence[LabelledCase]]


def data_set_folders(data_dir: Path | None, videos_dir: Path | None, labels_dir: Path | None) -> tuple[Path, Path]:
    """Where the recordings and the labels are: as given, or else where a data set has them."""

    def within(names: Sequence[str], setting: str) -> Path:
        if data_dir is None:
            raise InputError(f"give the data set's folder with {setting_name('data_dir')}, or start a project")
        if not data_dir.is_dir():
            raise MissingInputError("no such folder", data_dir)
        if found := next((data_dir / name for name in names if (data_dir / name).exists()), None):
            return found
        raise MissingInputError(
            f"has none of {', '.join(names)}; name the folder with {setting_name(setting)}", data_dir
        )

    return videos_dir or within(VIDEO_FOLDERS, "videos_dir"), labels_dir or within(LABEL_FOLDERS, "labels_dir")


def find_splits(
    source: CaseSource,
    splits: Mapping[str, Selection],
    only: Container[str] | None = None,
    operation: str | None = None,
) -> dict[str, list[LabelledCase]]:
    """The cases of each split that names any, or `only` of some. One error lists all that is wrong with them.

    Args:
        operation: A pattern for what the names of one operation's cases share; see `operation_keys`.
    """
    assert source.labels is not None
    cases, videos_dir, labels_dir = find_cases(source), source.videos[0], source.labels.path
    words = {split: chosen for split, selection in splits.items() if (chosen := expand_selection(selection, cases))}
    if not (used := [split for split in words if only is None or split in only]):
        flags = [setting_name(f"{split}_videos") for split in ("train", "validation", "test")]
        raise InputError(f"no split has any videos: name them with {flags[0]}, {flags[1]} or {flags[2]}")
    errors: list[InputError] = []
    takes_all = [split for split in used if words[split] == [ALL] and not select_cases(cases, ALL)]
    named: dict[str, list[Case]] = {}
    for split, chosen in words.items():
        found = {word: select_cases(cases, word) for word in chosen}
        named[split] = list(dict.fromkeys(chain.from_iterable(found.values())))
        if split in used and split not in takes_all and (missing := [word for word in chosen if not found[word]]):
            remedy = f"choose others with {setting_name(f'{split}_videos')}"
            errors.append(InputError(f"has no video {listed(missing)}; {remedy}", videos_dir))

    wanted = {case.name for split in used for case in named[split]}
    if takes_all:
        held_back = {case.name for chosen in named.values() for case in chosen} - wanted
        labels = read_case_labels(cases, source.labels)
        labelled = {*labels.annotations, *labels.problems} - held_back - wanted
        for split in takes_all:
            named[split] = sorted(case for case in cases if case.name in labelled)
            if not (named[split] or labels.problems):
                errors.append(
                    InputError(
                        f"has labels for no video in {videos_dir} that is left for the {split} split", labels_dir
                    )
                )
    else:
        labels = read_case_labels(cases, source.labels, wanted)
    errors += _problems(cases, [case for split in used for case in named[split]], labels, labels_dir, bool(takes_all))
    errors += shared_between(named, operation, stated_operations(labels.annotations))
    if errors:
        raise errors_together(errors)
    if labels.strays:
        progress.note(f"{labels_dir}: no video was found for the labels of {listed(labels.strays)}")
    if takes_all and (unlabelled := [case.name for case in cases if case.name not in labelled | held_back | wanted]):
        progress.note(f"{videos_dir}: {len(unlabelled)} without labels, and so left out: {listed(unlabelled)}")
    return {split: [LabelledCase(case, labels.annotations[case.name]) for case in named[split]] for split in used}


def expand_selection(selection: Selection, cases: Cases | None = None) -> list[str]:
    """Names, numbers and ranges, such as `1-3, 7, case_b`, one by one. Without `cases`, as video keys."""
    words: list[str] = []
    for item in [selection] if isinstance(selection, str | int) else selection:
        is_one_name = cases is not None and str(item) in cases  # It may have a comma.
        for word in [str(item)] if is_one_name else filter(None, map(str.strip, str(item).split(","))):
            span = re.fullmatch(r"(\d{1,6})\s*[-–]\s*(\d{1,6})", word)
            if span and int(span[1]) <= int(span[2]) and not (cases and select_cases(cases, word)):
                words += map(str, range(int(span[1]), int(span[2]) + 1))
            else:
                words.append(video_key(word) if cases is None else word)
    return list(dict.fromkeys(words))


def cases_of_splits(cases: Cases, splits: Mapping[str, Selection]) -> dict[str, set[Case]]:
    """The cases that each split takes if they have labels. Where none is named for training, it takes the rest."""
    words = {split: expand_selection(selection, cases) for split, selection in splits.items()}
    named = {split: {case for word in chosen for case in select_cases(cases, word)} for split, chosen in words.items()}
    rest = set(cases).difference(*named.values())
    takes_rest = {split for split, chosen in words.items() if chosen == [ALL] or (split == "train" and not chosen)}
    return {split: named[split] or (rest if split in takes_rest else set()) for split in splits}


def refuse_shared_videos(splits: Mapping[str, Sequence[Case]], operation: str | None = None) -> None:
    """No video, nor a copy of one, nor another part of its operation, may be in two splits."""
    if errors := shared_between(splits, operation):
        raise errors_together(errors)


def select_cases(cases: Cases, word: str) -> list[Case]:
    """The case with that name, or else those in the subfolder with it."""
    if word in cases:
        return [cases[word]]
    folder = fold(word).replace("\\", "/").rstrip("/")
    if inside := _by_folder(cases).get(folder):
        return inside
    return [case] if (case := cases.match(word)) else []


@lru_cache(maxsize=1)
def _by_folder(cases: Cases) -> dict[str, list[Case]]:
    inside = defaultdict(list)
    for case in cases:
        for folder in PurePosixPath(fold(case.name)).parents[:-1]:
            inside[folder.as_posix()].append(case)
    return dict(inside)


def _problems(
    cases: Cases, wanted: Sequence[Case], labels: CaseLabels, folder: Path, takes_all: bool
) -> Iterator[InputError]:
    unlabelled = []
    for case in wanted:
        if case.problem:
            yield InputError(case.problem, case.files[0])
        elif case.name in labels.problems:
            yield labels.problems[case.name]
        elif case.name not in labels.annotations:
            unlabelled.append(case)
    if len(unlabelled) == 1:
        yield InputError(f"has no labels in {folder}", unlabelled[0].files[0])
    elif unlabelled:
        yield InputError(f"has no labels for {listed([case.name for case in unlabelled], most=20)}", folder)
    # A file that is named after no case matters if it may hold the labels that are looked for.
    strays = set(labels.strays)
    for error in (error for name, error in labels.problems.items() if name not in cases and name not in strays):
        if takes_all or unlabelled:
            yield error
        else:
            progress.note(f"passed over, as it is named after no video in use: {error}")


def shared_between(
    splits: Mapping[str, Sequence[Case]], pattern: str | None, links: Iterable[Link] = ()
) -> list[InputError]:
    """An error for each case whose recording or operation is in an earlier split too."""
    if len(splits := {split: chosen for split, chosen in splits.items() if chosen}) < 2:
        return []
    names = list(dict.fromkeys(case.name for chosen in splits.values() for case in chosen))
    operations = group_by_operation(names, pattern, links, may_divide_parts=True)
    operation_of = {name: members[0] for members in operations for name in members}
    errors = []
    split_of_file: dict[str, str] = {}
    first_of_operation: dict[str, tuple[str, Case]] = {}
    for split, case in ((split, case) for split, chosen in splits.items() for case in chosen if not case.problem):
        homes = {path: split_of_file.setdefault(sampled_identity(path), split) for path in case.files}
        other_split, other = first_of_operation.setdefault(operation_of[case.name], (split, case))
        if path := next((path for path, home in homes.items() if home != split), None):
            cause = f"is in the {split} split, and it or a copy is in the {homes[path]} split too"
            errors.append(InputError(cause, path))
        elif other_split != split:
            errors.append(
                InputError(
                    f"{case.name} is in the {split} split, and {other.name}, of the same operation, in the "
                    f"{other_split} split; put them in one or, if they are two, give {setting_name('operation')} '.+'"
                )
            )
    return errors
