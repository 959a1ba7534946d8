"""Finding a data set's videos and labels on disk, and dividing them into splits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from ..errors import InputError, MissingInputError, setting_name
from ..labels.names import fold, video_key
from ..storage.identity import sampled_identity
from .case import Case, Cases
from .labelled import LabelledCase
from .operations import Link, group_by_operation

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
