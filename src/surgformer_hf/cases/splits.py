"""Finding a data set's videos and labels on disk, and dividing them into splits."""

import re
import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, MissingInputError
from ..labels.annotations import Annotation, find_annotation_files, read_annotations
from ..labels.names import video_key
from ..labels.options import ReadOptions
from ..labels.pairing import trim_reference
from ..labels.presets import Preset
from ..storage.files import VIDEO_SUFFIXES, recording_identity
from ..timeline import Timeline
from .footage import Footage, find_footage, operation_of
from .joined_video import JoinedVideo

Selection = str | int | Sequence[str | int]

ALL = "all"
"""Selects every labelled video that no other split names."""

_VIDEO_FOLDERS = ("videos", "frames")
_LABEL_FOLDERS = ("phase_annotations", "labels", "annotations", "annotations.csv")


class LabelledVideo(NamedTuple):
    """A `Footage` with its labels."""

    name: str
    source: Path
    annotation: Annotation
    parts: tuple[Path, ...] = ()

    def labels_for(self, seconds: int, last_frame_second: int, max_difference: float) -> Timeline:
        """Its labels, cut to a recording of that length, which they must nearly agree with."""
        rate_flags = "--label_fps" if self.parts else "--label_fps and --frame_fps"
        unknown_end = seconds - last_frame_second - 1  # Sparse pictures do not show just where the video ends.
        return trim_reference(self.annotation, seconds, self.source, max_difference + unknown_end, rate_flags)


Splits = Mapping[str, Sequence[LabelledVideo]]


def find_splits(
    data_dir: Path,
    preset: Preset,
    splits: Mapping[str, Selection],
    options: ReadOptions,
    videos_dir: Path | None = None,
    labels_dir: Path | None = None,
    only: Container[str] | None = None,
) -> dict[str, list[LabelledVideo]]:
    """The videos of each split that names any, or `only` of some. No video, nor a copy of one, may be in two."""
    if not data_dir.is_dir():
        raise MissingInputError("no such folder", data_dir)
    videos_dir = videos_dir or _first_existing(data_dir, _VIDEO_FOLDERS, "--videos_dir")
    labels_dir = labels_dir or _first_existing(data_dir, _LABEL_FOLDERS, "--labels_dir")
    footage = find_footage(videos_dir)
    keys = {split: chosen for split, selection in splits.items() if (chosen := expand_selection(selection, footage))}
    named = {split: list(dict.fromkeys(footage[k] for k in chosen if k in footage)) for split, chosen in keys.items()}
    refuse_shared_videos(named)
    keys = {split: chosen for split, chosen in keys.items() if only is None or split in only}
    if not keys:
        raise InputError("no split has any videos: name them with --train_videos, --validation_videos or --test_videos")
    takes_all = [split for split, chosen in keys.items() if chosen == [ALL] and ALL not in footage]
    for split, chosen in keys.items():
        if split not in takes_all and (missing := [key for key in chosen if key not in footage]):
            raise InputError(f"has no video {_listed(missing)}; choose others with --{split}_videos", videos_dir)

    wanted = [found for split in keys for found in named[split]]
    labelled = _read_labels(labels_dir, footage, None if takes_all else wanted, preset, options)
    for found in wanted:
        if found not in labelled:
            raise InputError(f"has no labels in {labels_dir}", found.source)
    taken = {path for chosen in named.values() for found in chosen for path in _files(found)}
    for split in takes_all:
        named[split] = sorted(found for found in labelled if taken.isdisjoint(_files(found)))
        if not named[split]:
            raise InputError(f"has labels for no video in {videos_dir} that is left for the {split} split", labels_dir)
        refuse_shared_videos(named)
    return {split: [LabelledVideo(f.name, f.source, labelled[f], f.parts) for f in named[split]] for split in keys}


def expand_selection(selection: Selection, sources: Container[str] = ()) -> list[str]:
    """The keys of names, numbers and ranges, such as `1-3, 7, case_b`."""
    keys: list[str] = []
    for item in [selection] if isinstance(selection, str | int) else selection:
        for word in filter(None, map(str.strip, str(item).split(","))):
            key = video_key(
                word.removesuffix(Path(word).suffix) if Path(word).suffix.lower() in VIDEO_SUFFIXES else word
            )
            span = re.fullmatch(r"(\d{1,6})\s*[-–]\s*(\d{1,6})", word)
            if span and key not in sources and int(span[1]) <= int(span[2]):
                keys += map(str, range(int(span[1]), int(span[2]) + 1))
            else:
                keys.append(key)
    return list(dict.fromkeys(keys))


def refuse_shared_videos(splits: Mapping[str, Sequence[Footage | LabelledVideo]]) -> None:
    identities = {
        split: {recording_identity(path): path for video in videos for path in _files(video)}
        for split, videos in splits.items()
    }
    for one, other in combinations(splits, 2):
        for identity, path in identities[other].items():
            if identity in identities[one]:
                raise InputError(f"is in the {other} split, and it or a copy is in the {one} split too", path)
        operations = {operation_of(video.name) for video in splits[one]}
        if divided := [video.name for video in splits[other] if operation_of(video.name) in operations]:
            warnings.warn(
                f"{_listed(divided)}: another part of the same operation is in the {one} split, "
                f"so the {other} split's scores will flatter",
                stacklevel=2,
            )


def _read_labels(
    labels_dir: Path,
    footage: Mapping[str, Footage],
    wanted: Sequence[Footage] | None,
    preset: Preset,
    options: ReadOptions,
) -> dict[Footage, Annotation]:
    """Of the videos that are wanted, or of all."""

    def duration(key: str) -> float | None:
        return JoinedVideo(footage[key].parts).seconds if key in footage and footage[key].parts else None

    only = None if wanted is None else {key for key, found in footage.items() if found in wanted}
    annotations = read_annotations(find_annotation_files(labels_dir), preset, options, duration, only, wanted is None)
    if strays := [annotation.name for key, annotation in annotations.items() if key not in footage]:
        warnings.warn(f"{labels_dir}: no video was found for the labels of {_listed(strays)}", stacklevel=2)
    labelled: dict[Footage, Annotation] = {}
    for key, annotation in annotations.items():
        if key in footage and (other := labelled.setdefault(footage[key], annotation)) is not annotation:
            raise InputError(f"is for the same video as {other.path}; move one away", annotation.path)
    return labelled


def _files(video: Footage | LabelledVideo) -> Iterable[Path]:
    return video.parts or (video.source,)


def _first_existing(data_dir: Path, names: Sequence[str], flag: str) -> Path:
    for name in names:
        if (data_dir / name).exists():
            return data_dir / name
    raise MissingInputError(f"has none of {', '.join(names)}; name the folder with {flag}", data_dir)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
