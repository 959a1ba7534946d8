"""Finding a data set's videos and labels on disk, and dividing them into splits."""

import re
from collections.abc import Container, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ..files import VIDEO_SUFFIXES, content_digest, visible_files
from .annotations import Annotation, find_annotation_files, read_annotations
from .names import video_key
from .options import ReadOptions
from .presets import Preset

Selection = str | int | Sequence[str | int]

_VIDEO_FOLDERS = ("videos", "frames")
_LABEL_FOLDERS = ("phase_annotations", "labels", "annotations", "annotations.csv")


class LabelledVideo(NamedTuple):
    name: str
    source: Path
    """A video file or a folder of pictures."""
    annotation: Annotation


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
        raise FileNotFoundError(f"{data_dir}: no such folder")
    videos_dir = videos_dir or _first_existing(data_dir, _VIDEO_FOLDERS, "--videos_dir")
    labels_dir = labels_dir or _first_existing(data_dir, _LABEL_FOLDERS, "--labels_dir")
    sources = _find_sources(videos_dir)
    keys = {split: chosen for split, selection in splits.items() if (chosen := expand_selection(selection, sources))}
    _refuse_shared_videos({split: [sources[k] for k in chosen if k in sources] for split, chosen in keys.items()})
    keys = {split: chosen for split, chosen in keys.items() if only is None or split in only}
    if not keys:
        raise ValueError("no split has any videos: name them with --train_videos, --validation_videos or --test_videos")
    for split, chosen in keys.items():
        if missing := [key for key in chosen if key not in sources]:
            listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
            raise ValueError(f"{videos_dir}: has no video {listed}; choose others with --{split}_videos")

    wanted = [key for chosen in keys.values() for key in chosen]
    files = find_annotation_files(labels_dir)
    own_files = {path: name for path, name in files.items() if video_key(name) in wanted}
    annotations = read_annotations(own_files or files, preset, options)
    for key in wanted:
        if key not in annotations:
            raise ValueError(f"{sources[key]}: has no labels in {labels_dir}")

    def describe(key: str) -> LabelledVideo:
        return LabelledVideo(_name(sources[key], videos_dir), sources[key], annotations[key])

    return {split: [describe(key) for key in chosen] for split, chosen in keys.items()}


def _first_existing(data_dir: Path, names: Sequence[str], flag: str) -> Path:
    for name in names:
        if (data_dir / name).exists():
            return data_dir / name
    raise FileNotFoundError(f"{data_dir}: has none of {', '.join(names)}; name the folder with {flag}")


def _name(source: Path, videos_dir: Path) -> str:
    relative = source.relative_to(videos_dir)
    return (relative if source.is_dir() else relative.with_suffix("")).as_posix()


def _find_sources(videos_dir: Path) -> dict[str, Path]:
    paths = visible_files(videos_dir, VIDEO_SUFFIXES) or sorted(p for p in videos_dir.glob("[!.]*") if p.is_dir())
    sources: dict[str, Path] = {}
    for path in paths:
        if (other := sources.setdefault(video_key(_name(path, videos_dir)), path)) != path:
            raise ValueError(f"{path}: names the same video as {other}")
    return sources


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


def _refuse_shared_videos(splits: Mapping[str, Sequence[Path]]) -> None:
    identities = {
        split: {path.resolve() if path.is_dir() else content_digest(path): path for path in paths}
        for split, paths in splits.items()
    }
    for one, other in combinations(splits, 2):
        for identity, path in identities[other].items():
            if identity in identities[one]:
                raise ValueError(f"{path}: is in the {other} split, and it or a copy is in the {one} split too")
