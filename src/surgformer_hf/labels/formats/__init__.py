"""The formats of label files, and the one place that chooses among them.

A reader turns a file into `Track`s and settles nothing that the file leaves open: units, rates, tiers and phase names
are settled afterwards, in the same way for all.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ... import stored_prediction
from ...errors import InputError
from ..names import name_key
from . import (
    boris,
    cvat,
    data_sets,
    dumps,
    elan,
    elan_text,
    label_list,
    label_studio,
    own,
    sheet,
    subtitles,
    via,
    workbooks,
)
from .grids import HEADER_ROWS, Grid, is_numeric, text_grid
from .headings import MAX_COLUMNS
from .layout import header_position, refuse_wide_header
from .source import LabelFile, read_text
from .track import NoLabelsError, NoTableError, Track, Unit, check_length


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    marks: tuple[str, ...]
    """Patterns that are all found in its text, and so tell it from others with its suffix."""
    read: Callable[[LabelFile], list[Track]]


FORMATS = (
    Format((".json",), (stored_prediction.MARK,), own.read_record),
    Format((".json",), label_studio.MARKS, label_studio.read),
    Format((".json",), via.MARKS, via.read_project),
    Format((".json",), data_sets.CHOLECT50_MARKS, data_sets.read_cholect50),
    Format((".json",), data_sets.MULTIBYPASS140_MARKS, data_sets.read_multibypass140),
    Format((".json",), data_sets.COCO_MARKS, data_sets.read_coco),
    Format((".boris",), (), boris.read_project),
    Format((".eaf",), (), elan.read),
    Format((".xml",), (elan.MARK,), elan.read),
    Format((".xml",), (cvat.MARK,), cvat.read),
    Format((".srt", ".vtt"), (), subtitles.read),
    Format((".ffmetadata",), (), own.read_chapters),
    Format((".txt",), (dumps.MARK,), dumps.read),
    Format((".txt", ""), (label_list.RESULTS_MARK,), label_list.read_results),
)

DIALECTS: tuple[Callable[[LabelFile, Grid], list[Track] | None], ...] = (
    own.read_table,
    boris.read_export,
    via.read_export,
    elan_text.read,
    data_sets.read_table,
    data_sets.read_cataract101,
    label_list.read,
)
"""The kinds of table that are not read as plain sheets. Each returns None for a table that is not of its kind."""

TEXT_SUFFIXES = frozenset({".txt", ".csv", ".tsv"})
TABLE_SUFFIXES = TEXT_SUFFIXES.union(workbooks.READERS)
SUFFIXES = TABLE_SUFFIXES.union(*(each.suffixes for each in FORMATS)) - {""}

_HUGE_TABLE, _SAMPLE = 5_000_000, 50_000  # In characters.
_FASTEST_RATE = 60  # Of those that are ever inferred.
_NEVER_TABLES = SUFFIXES - TABLE_SUFFIXES
_GARBLED = re.compile(r"[^\x00-\x7f]{4}")  # No Western word has four such letters in a row.
_SHEET_OF_A_VIDEO = re.compile(r"(?!(sheet|table|tabelle|feuil|hoja|rater|annotator|reader|version)\w?\d+$).*\d.*")


def may_hold_labels(path: Path) -> bool:
    """Whether to read a file that lies among label files. Other programs' JSON and XML files often do."""
    suffix = path.suffix.lower()
    if not suffix and path.is_file():  # It may be anything, and of any size.
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            return _format_of(path, partial(file.read, 100)) is not None
    if suffix not in (".json", ".xml"):
        return suffix in SUFFIXES
    try:
        return _format_of(path, lambda: read_text(path)) is not None
    except InputError:  # Too large to look into. Reading it will say so.
        return True


def read_tracks(source: LabelFile) -> list[Track]:
    """The file's tracks, of any number of videos and tiers."""
    suffix = source.path.suffix.lower()
    if chosen := _format_of(source.path, lambda: source.text):
        tracks = chosen.read(source)
    elif suffix in _NEVER_TABLES:
        source.xml() if suffix == ".xml" else source.json(object)  # A damaged file gets the more exact message.
        raise source.error("is in none of the formats that `surgformer labels --help` lists")
    elif suffix in workbooks.READERS:
        tracks = _read_sheets(source, workbooks.workbook_grids(source.path))
    else:
        _check_limits_early(source)
        tracks = _read_grid(source, text_grid(source.path, source.text))
    labels = (label for track in tracks for label in track.labels if source.is_in_code_page)
    if garbled := next(filter(_GARBLED.search, labels), None):
        raise source.error(f"has the phase {garbled[:80]!r}")
    notes = tuple(dict.fromkeys(source.notes))
    is_prediction = source.options.column is None and own.is_output_of_a_model(source.path)
    return [
        track.with_(
            notes=notes + track.notes,
            is_prediction=track.is_prediction or (is_prediction and not track.is_reviewed),
            is_in_code_page=source.is_in_code_page,
        )
        for track in tracks
    ]


def _check_limits_early(source: LabelFile) -> None:
    """A huge table takes a minute to read, but its two ends show whether it is too wide or lasts too long."""
    if len(text := source.text) < _HUGE_TABLE:
        return
    ends = text[: text.find("\n", _SAMPLE)] + text[text.find("\n", len(text) - _SAMPLE) :]
    grid = text_grid(source.path, ends.replace('"', ""))
    if (position := header_position(grid)) is not None:
        refuse_wide_header(source, *grid.rows[position])
    try:
        tracks = _read_grid(replace(source, notes=[], failures=[], raters={}), grid)
    except InputError:  # Reading the whole will say what is wrong, and where.
        return
    for track in tracks if source.options.origin is None else ():
        if track.unit is not Unit.UNSTATED:
            fps = track.fps or source.options.fps or _FASTEST_RATE
            check_length(track, track.end / fps if track.unit is Unit.FRAMES else track.end, source.options)


def _format_of(path: Path, read: Callable[[], str]) -> Format | None:
    possible = [each for each in FORMATS if path.suffix.lower() in each.suffixes]
    text = read() if any(each.marks for each in possible) else ""
    return next((each for each in possible if all(re.search(mark, text) for mark in each.marks)), None)


def _read_grid(source: LabelFile, grid: Grid) -> list[Track]:
    if not grid.rows:
        raise NoLabelsError("is empty: it holds no table of phases", source.path)
    found = (dialect(source, grid) for dialect in DIALECTS)
    if (tracks := next((tracks for tracks in found if tracks is not None), None)) is not None:
        return tracks
    try:
        return sheet.read(source, grid)
    except InputError as error:
        rows = [cells[:MAX_COLUMNS] for _, cells in grid.rows[:HEADER_ROWS]]
        timed = [cells for cells in rows if any(map(is_numeric, cells))]
        names = (cell.strip() for cells in timed for cell in cells if not is_numeric(cell))
        has_no_table = isinstance(error, NoTableError) or header_position(grid) is None
        if has_no_table and not isinstance(error, NoLabelsError) and not any(map(source.vocabulary.is_phase, names)):
            source.looks_like = "numbers" if 2 * len(timed) >= len(rows) else "prose"
        raise


def _read_sheets(source: LabelFile, grids: Sequence[Grid]) -> list[Track]:
    """Several sheets of labels are several videos if they are named like videos, and otherwise tiers."""
    headed = [grid for grid in grids if header_position(grid) not in (None, len(grid.rows) - 1)]
    if named := [grid for grid in grids if name_key(grid.name) == name_key(source.options.tier or "\0")]:
        return [track.with_(tier=(*track.tier, named[0].name)) for track in _read_grid(source, named[0])]
    if len(headed) < 2:
        return _read_grid(source, (headed or [grid for grid in grids if grid.rows] or [Grid([])])[0])

    are_videos = all(_SHEET_OF_A_VIDEO.fullmatch(name_key(grid.name)) for grid in headed)
    tracks = []
    for grid in headed:
        try:
            found = _read_grid(source, grid)
        except NoLabelsError:
            continue
        except InputError as error:
            raise InputError(f"in the sheet {grid.name!r}: {error.cause}", error.file) from error
        for track in found:
            video = track.by_its_alias().video or (grid.name if are_videos else None)
            tracks.append(track.with_(video=video, tier=track.tier if are_videos else (*track.tier, grid.name)))
    return tracks
