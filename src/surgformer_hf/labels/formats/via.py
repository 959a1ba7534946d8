"""VGG Image Annotator 3: a video project, or its export of temporal segments."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from ..names import file_name_in
from .grids import HEADER_ROWS, Grid, cell_at
from .source import LabelFile
from .times import parse_times
from .track import Medium, Span, Track

MARKS = (r'"metadata"\s*:', r'"attribute"\s*:', r'"vid"\s*:|"vid_list"\s*:')

_EXPORTED = ["file_list", "temporal_segment_start", "temporal_segment_end", "metadata"]


class _Attribute(msgspec.Struct):
    aname: str = ""
    options: dict[str, str] = {}


class _File(msgspec.Struct):
    fname: str


class _View(msgspec.Struct):
    fid_list: list[str | int]


class _Mark(msgspec.Struct):
    vid: str | int
    z: list[float] = []
    """Its times in seconds: two for a segment, one for a frame."""
    xy: list[Any] = []
    av: dict[str, str | int] = {}


class _Project(msgspec.Struct):
    attribute: dict[str, _Attribute]
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Mark]


def read_project(source: LabelFile) -> list[Track]:
    project = source.json(_Project)
    spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for name, mark in project.metadata.items():
        if len(mark.z) != 2 or mark.xy:
            continue
        try:
            video = project.file[str(project.view[str(mark.vid)].fid_list[0])].fname
            values = [(project.attribute[attribute], str(value)) for attribute, value in mark.av.items()]
        except LookupError:
            raise source.error(f"its segment {name[:80]} refers to a file or an attribute that is not there") from None
        for attribute, value in values:
            spans[video, attribute.aname].append((mark.z[0], mark.z[1], attribute.options.get(value, value)))
    return _tracks(source, spans)


def read_export(source: LabelFile, grid: Grid) -> list[Track] | None:
    headers = (
        p for p, (_, cells) in enumerate(grid.rows[:HEADER_ROWS]) if [c.strip() for c in cells[1:5]] == _EXPORTED
    )
    if (position := next(headers, None)) is None:
        return None
    spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for line, cells in grid.rows[position + 1 :]:
        try:
            files = msgspec.convert(json.loads(cell_at(cells, 1)), tuple[str])
            values = msgspec.convert(json.loads(cell_at(cells, 4)), dict[str, str])
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise source.error(f"does not list one file and the segment's attributes ({error})", line) from None
        times = [cell_at(cells, 2), cell_at(cells, 3)]
        (start, end), _ = parse_times(times, "s", source.options, lambda cause, _, line=line: source.error(cause, line))  # type: ignore[misc]
        for attribute, value in values.items():
            spans[files[0], attribute].append((start, end, value))
    return _tracks(source, spans)


def _tracks(source: LabelFile, spans: Mapping[tuple[str, str], list[Span]]) -> list[Track]:
    return [
        Track.of(source.path, of_tier, video=file_name_in(file), media=(Medium((file,)),), tier=(tier,))
        for (file, tier), of_tier in spans.items()
    ]
