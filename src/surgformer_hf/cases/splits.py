"""Finding a data set's videos and labels on disk, and dividing them into splits."""

import re
import warnings
from collections.abc import Container, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from .. import progress
from ..errors import InputError, MissingInputError, listed, setting_name
from ..labels.names import video_key
from ..storage.files import VIDEO_SUFFIXES
from ..storage.identity import sampled_identity
from .case import Case, Cases
from .finding import CaseSource, find_cases
from .labelled import LabelledCase, read_case_labels
from .parts import operation_of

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
    source: CaseSource, splits: Mapping[str, Selection], only: Container[str] | None = None
) -> dict[str, list[LabelledCase]]:
    """The cases of each split that names any, or `only` of some. No video, nor a copy of one, may be in two."""
    assert source.labels is not None
    cases, videos_dir, labels_dir = find_cases(source), source.videos[0], source.labels.path
    keys = {split: chosen for split, selection in splits.items() if (chosen := expand_selection(selection, cases))}
    named = {split: list(dict.fromkeys(filter(None, map(cases.match, chosen)))) for split, chosen in keys.items()}
    refuse_shared_videos(named)
    keys = {split: chosen for split, chosen in keys.items() if only is None or split in only}
    if not keys:
        raise InputError("no split has any videos: name them with --train_videos, --validation_videos or --test_videos")
    takes_all = [split for split, chosen in keys.items() if chosen == [ALL] and not cases.match(ALL)]
    for split, chosen in keys.items():
        if split not in takes_all and (missing := [key for key in chosen if not cases.match(key)]):
            raise InputError(f"has no video {listed(missing)}; choose others with --{split}_videos", videos_dir)

    wanted = [case for split in keys for case in named[split]]
    labels = read_case_labels(cases, source.labels, None if takes_all else {case.name for case in wanted})
    if labels.strays:
        progress.note(f"{labels_dir}: no video was found for the labels of {listed(labels.strays)}")
    for case in wanted:
        if case.name not in labels.annotations:
            raise InputError(f"has no labels in {labels_dir}", case.files[0])
    taken = {case for chosen in named.values() for case in chosen}
    for split in takes_all:
        named[split] = sorted(case for case in cases if case.name in labels.annotations and case not in taken)
        if not named[split]:
            raise InputError(f"has labels for no video in {videos_dir} that is left for the {split} split", labels_dir)
        refuse_shared_videos(named)
    return {split: [LabelledCase(case, labels.annotations[case.name]) for case in named[split]] for split in keys}


def expand_selection(selection: Selection, cases: Cases | None = None) -> list[str]:
    """The keys of names, numbers and ranges, such as `1-3, 7, case_b`."""
    keys: list[str] = []
    for item in [selection] if isinstance(selection, str | int) else selection:
        for word in filter(None, map(str.strip, str(item).split(","))):
            key = video_key(
                word.removesuffix(Path(word).suffix) if Path(word).suffix.lower() in VIDEO_SUFFIXES else word
            )
            span = re.fullmatch(r"(\d{1,6})\s*[-–]\s*(\d{1,6})", word)
            if span and not (cases and cases.match(word)) and int(span[1]) <= int(span[2]):
                keys += map(str, range(int(span[1]), int(span[2]) + 1))
            else:
                keys.append(word if cases and word in cases else key)
    return list(dict.fromkeys(keys))


def refuse_shared_videos(splits: Mapping[str, Sequence[Case]]) -> None:
    identities = {
        split: {sampled_identity(path): path for video in videos for path in video.files}
        for split, videos in splits.items()
    }
    for one, other in combinations(splits, 2):
        for identity, path in identities[other].items():
            if identity in identities[one]:
                raise InputError(f"is in the {other} split, and it or a copy is in the {one} split too", path)
        operations = {operation_of(video.name) for video in splits[one]}
        if divided := [video.name for video in splits[other] if operation_of(video.name) in operations]:
            warnings.warn(
                f"{listed(divided)}: another part of the same operation is in the {one} split, "
                f"so the {other} split's scores will flatter",
                stacklevel=2,
            )
