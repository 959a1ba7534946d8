"""BORIS: its project file, and its tabular and aggregated exports of events."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...errors import listed
from ...timeline import UNLABELLED
from ..names import file_name_in
from .grids import HEADER_ROWS, Grid, Row, cell_at
from .headings import MAX_COLUMNS, letters_of
from .source import LabelFile
from .times import parse_times
from .track import Medium, NoLabelsError, Track


class _Event(NamedTuple):
    observation: str
    media: tuple[Medium, ...]
    tier: tuple[str, str]
    """The subject and the behaviour's category."""
    behaviour: str
    start: float
    stop: float | None
    """None where starts and stops are separate events."""
    status: str = ""
    line: int | None = None
    observed_seconds: float | None = None


class _Behaviour(msgspec.Struct):
    code: str
    type: str
    category: str = ""


class _MediaInfo(msgspec.Struct):
    length: dict[str, Any] = {}
    offset: dict[str, float] = {}
    """By player: the time in the first player at which it starts."""


class _Observation(msgspec.Struct):
    events: list[list[Any]] = []
    file: dict[str, list[str]] | list[str] = []
    media_info: _MediaInfo = msgspec.field(default_factory=_MediaInfo)
    offset: float = msgspec.field(default=0.0, name="time offset")


class _Project(msgspec.Struct):
    behaviors_conf: dict[str, _Behaviour]
    observations: dict[str, _Observation]


def read_project(source: LabelFile) -> list[Track]:
    project = source.json(_Project)
    states = {each.code: each.category for each in project.behaviors_conf.values() if "state" in each.type.lower()}
    events, points = [], []
    for name, observation in project.observations.items():
        players, known = observation.file if isinstance(observation.file, dict) else {}, observation.media_info
        media = tuple(
            Medium(
                tuple(files),
                known.offset.get(player, 0.0) if player != "1" else 0.0,
                _lengths(map(known.length.get, files)),
            )
            for player, files in sorted(players.items())
            if files
        )
        for fields in observation.events:
            time, subject, code = source.convert(fields[:3], tuple[float, str, str])
            if code in states:
                start = time - observation.offset
                events.append(_Event(name, media, (subject, states[code]), code, start, None))
            else:
                points.append(code)
    _note_points(source, points)
    return _tracks(source, sorted(events, key=lambda event: event.start), is_named_after_video=False)


def read_export(source: LabelFile, grid: Grid) -> list[Track] | None:
    """The older tabular export has the observation's settings above its header, and the newer in every row."""
    settings: dict[str, str] = {}
    for position, (_, cells) in enumerate(grid.rows[:HEADER_ROWS]):
        headings = [letters_of(cell).replace("behaviour", "behavior") for cell in cells[:MAX_COLUMNS]]
        has_times = "time" in headings or {"starts", "stops"} <= {*headings}
        if has_times and "behavior" in headings and {"status", "behaviortype"}.intersection(headings):
            rows = grid.rows[position + 1 :]
            return _tracks(source, _exported_events(source, headings, rows, settings), is_named_after_video=True)
        settings.setdefault(headings[0], cell_at(cells, 1))
    return None


def _exported_events(source: LabelFile, headings: list[str], rows: list[Row], settings: dict[str, str]) -> list[_Event]:
    def column(*names: str) -> list[str]:
        index = next((headings.index(name) for name in names if name in headings), None)
        return [settings.get(names[0], "") if index is None else cell_at(cells, index) for _, cells in rows]

    def seconds(cells: Sequence[str]) -> Any:
        unsigned = [cell.removeprefix("-") for cell in cells]
        values, _ = parse_times(unsigned, "s", source.options, lambda cause, row: source.error(cause, rows[row][0]))
        return np.where([cell.startswith("-") for cell in cells], -values, values)

    if not rows:
        raise NoLabelsError("has a header but no rows", source.path)
    kinds = list(zip(rows, map(letters_of, column("behaviortype", "status")), column("behavior"), strict=True))
    _note_points(source, [behaviour for _, kind, behaviour in kinds if kind == "point"])
    rows = [row for row, kind, behaviour in kinds if letters_of(behaviour) and kind not in ("point", "behaviortype")]
    if not rows:
        raise NoLabelsError("holds only point events, and phases need a start and a stop", source.path)

    # BORIS adds the observation's offset to the player's time.
    offsets = seconds([cell or "0" for cell in column("timeoffsets")])
    starts = seconds(column("starts", "time")) - offsets
    stops: Any = [None] * len(rows)
    if "stops" in headings:
        never = [letters_of(cell) in ("", "na", "nan", "unpaired") for cell in column("stops")]
        stops = seconds(["0" if lacks else cell for lacks, cell in zip(never, column("stops"), strict=True)]) - offsets
        stops[never] = np.inf
    behaviours = column("behavior")
    if (wanted := source.options.column) is not None and letters_of(wanted) in headings:
        source.heeded.add("column")
        behaviours = column(letters_of(wanted))
    # Only the newer exports list all that was queued. The older name the file that was on screen.
    totals = [
        None if queue.startswith("player #") else next(iter(_lengths([total.replace(",", ".")])), None)
        for queue, total in zip(
            column("source"), column("totallength", "totalduration", "totalmedialength"), strict=True
        )
    ]
    fields = (
        column("observationid"),
        _exported_media(
            column("observationid"),
            column("source"),
            column("mediadurations"),
            column("mediafilename", "mediafilepath", "mediafile"),
        ),
        zip(column("subject"), column("behavioralcategory"), strict=True),
        behaviours,
        starts,
        stops,
        [letters_of(kind).upper() for kind in column("behaviortype", "status")],
        [line for line, _ in rows],
        totals,
    )
    return [_Event(*values) for values in zip(*fields, strict=True)]


def _note_points(source: LabelFile, behaviours: Iterable[str]) -> None:
    if names := [repr(name[:80]) for name in dict.fromkeys(behaviours) if source.vocabulary.id_of(name) != UNLABELLED]:
        source.notes.append(f"point events are no phases, and are left out: {listed(names)}")


def _exported_media(
    observations: list[str], sources: list[str], durations: list[str], shown: list[str]
) -> list[tuple[Medium, ...]]:
    """For each row. Newer exports list `player #1:a.mp4;b.mp4|player #2:c.mp4`; older ones, the file then shown."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for observation, file in zip(observations, shown, strict=True):
        files[observation].update(dict.fromkeys(filter(None, [file])))
    media: dict[str, tuple[Medium, ...]] = {}
    for observation, source, lengths in dict.fromkeys(zip(observations, sources, durations, strict=True)):
        players = [found for each in source.split("|") if (found := re.fullmatch(r"player #(\d): ?(.+)", each.strip()))]
        queues = tuple(
            # No export has a further player's offset.
            Medium(tuple(player[2].split(";")), 0.0 if player[1] == "1" else None, _lengths((seconds or "").split(";")))
            for player, seconds in zip_longest(players, lengths.split("|"))
            if player
        )
        media[observation] = queues or ((Medium(tuple(files[observation])),) if files[observation] else ())
    return [media[observation] for observation in observations]


def _lengths(values: Iterable[Any]) -> tuple[float, ...]:
    try:
        return tuple(map(float, values))
    except (TypeError, ValueError, OverflowError):
        return ()


def _tracks(source: LabelFile, events: Sequence[_Event], is_named_after_video: bool) -> list[Track]:
    """Each observation is a video, unless several are of one recording: then they are its tiers."""
    groups: dict[tuple[str, tuple[str, str]], list[_Event]] = defaultdict(list)
    for event in events:
        groups[event.observation, event.tier].append(event)
    media = {observation: group[0].media for (observation, _), group in groups.items()}
    uses = Counter(media.values())
    videos = {}
    for name, shown in media.items():
        shares_one_file = shown and uses[shown] > 1 and len(shown[0].files) == 1
        videos[name] = file_name_in(shown[0].files[0]) if shares_one_file else name
    is_named_after_video &= len(set(videos.values())) == 1

    tracks = []
    for (observation, tier), group in groups.items():
        video, shown = videos[observation], media[observation]
        recordings = [file_name_in(file) for medium in shown for file in medium.files]
        whole_recordings = [file_name_in(medium.files[0]) for medium in shown if len(medium.files) == 1]
        is_queued = len(recordings) > len(whole_recordings)
        if not (is_named_after_video or is_queued or any(map(source.wants, (video, *recordings)))):
            continue
        with nullcontext() if is_named_after_video else source.reading(video, *recordings):
            states = _paired(source, group)
            tracks.append(
                Track.of(
                    source.path,
                    ((state.start, state.stop or 0.0, state.behaviour) for state in states),
                    video=None if is_named_after_video else video,
                    aliases=tuple(filter(None, (video, *whole_recordings))),
                    media=shown,
                    observed_seconds=group[0].observed_seconds,
                    tier=tuple(filter(None, (observation if uses[shown] > 1 and shown else "", *tier))),
                    lines=[state.line for state in states if state.line] or None,
                )
            )
    return tracks


def _paired(source: LabelFile, events: Iterable[_Event]) -> list[_Event]:
    """Each state with its stop. A project does not mark starts and stops: a behaviour's events take turns."""
    states: list[_Event] = []
    running: dict[str, _Event] = {}
    for event in sorted(events, key=lambda event: event.start):
        if event.stop == np.inf:
            running[event.behaviour] = event
        elif event.stop is not None:
            states.append(event)
        elif event.behaviour not in running and event.status in ("START", ""):
            running[event.behaviour] = event
        elif event.behaviour in running and event.status in ("STOP", ""):
            states.append(running.pop(event.behaviour)._replace(stop=event.start))
        else:
            cause = f"{event.status or 'event'} of {event.behaviour!r} is out of turn: each START needs one STOP"
            raise _error(source, event, cause)
    for event in running.values():
        raise _error(source, event, f"{event.behaviour!r} starts at {event.start:g} s and never stops")
    return states


def _error(source: LabelFile, event: _Event, cause: str) -> Exception:
    where = f"in the observation {event.observation[:80]!r}, " if event.observation else ""
    return source.error(where + cause, event.line)
