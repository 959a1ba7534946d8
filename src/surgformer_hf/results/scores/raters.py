"""Several raters' labels of the same videos, and the report on their agreement."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ... import __version__
from ...cases.operations import stated_operations
from ...errors import InputError, setting_name
from ...evaluation.agreement import score_agreement
from ...evaluation.bootstrap import Bootstrap
from ...labels.annotations import Annotation, find_annotation_files, read_annotations, read_raters
from ...labels.options import ReadOptions
from ...labels.presets import Preset
from .grouping import operation_names
from .scoring import Caveats

RatersLabels = Mapping[str, Mapping[str, Annotation]]
"""By rater, and then by the video's name."""


def read_ratings(sources: Sequence[str], preset: Preset, options: ReadOptions) -> RatersLabels:
    """Each source is `PATH` or `NAME=PATH`, and is one rater's, unless its files name their raters."""
    named = [_name_and_path(source) for source in sources]
    paths = [path for _, path in named]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{setting_name('raters')} names the same labels twice")
    raters: dict[str, dict[str, Annotation]] = {}
    for (name, path), name_of_place in zip(named, _distinct_names(paths), strict=True):
        files = find_annotation_files(path)
        found = {} if name else read_raters(files, preset, options)
        found = found or {name or name_of_place: read_annotations(files, preset, options, skip_empty=path.is_dir())}
        for rater, videos in found.items():
            if twice := raters.setdefault(rater, {}).keys() & videos.keys():
                raise InputError(f"{rater} has labelled {videos[min(twice)].name} twice; name each as NAME=PATH", path)
            raters[rater] |= videos
    if len(raters) < 2:
        raise InputError(
            f"{setting_name('raters')} takes two or more folders or files, or a sheet with a `rater` column"
        )

    if (
        len(paths) == len(raters)
        and all(map(Path.is_file, paths))
        and all(len(videos) == 1 for videos in raters.values())
    ):
        # Single files are of one video, whatever they are called.
        raters = {rater: {"": next(iter(videos.values()))} for rater, videos in raters.items()}
    names = {key: annotation.name for videos in reversed(raters.values()) for key, annotation in videos.items()}
    return {rater: {names[key]: annotation for key, annotation in videos.items()} for rater, videos in raters.items()}


def agreement_report(ratings: RatersLabels, bootstrap: Bootstrap, operation: str | None) -> dict[str, Any]:
    """The object that `score --raters --json` prints."""
    names = sorted({name for videos in ratings.values() for name in videos})
    links = [link for videos in ratings.values() for link in stated_operations(videos)]
    timelines = {rater: {name: labels.timeline for name, labels in videos.items()} for rater, videos in ratings.items()}
    report = score_agreement(timelines, replace(bootstrap, operation_of=operation_names(names, operation, links)))
    report["trail"]["version"] = __version__
    caveats = Caveats(
        model_seconds=sum(labels.model_seconds for videos in ratings.values() for labels in videos.values())
    )
    return report | {"model_labelled_seconds": caveats.model_seconds, "warnings": list(caveats.remarks())}


def _name_and_path(source: str) -> tuple[str, Path]:
    name, _, path = source.partition("=")
    return (name, Path(path).expanduser()) if path and not Path(source).exists() else ("", Path(source))


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """The last part in which all differ: `anna/labels` and `ben/labels` are anna and ben."""
    parts = [Path(os.path.abspath(path.with_suffix("") if path.is_file() else path)).parts for path in paths]  # noqa: PTH100
    distinct = (list(level) for level in zip(*map(reversed, parts), strict=False) if len(set(level)) == len(paths))
    return next(distinct, [f"Rater {number}" for number in range(1, len(paths) + 1)])
