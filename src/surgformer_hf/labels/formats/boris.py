"""BORIS: its project file, and its tabular and aggregated exports of events."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..names import media_name
from .grids import HEADER_ROWS, Grid, Row, cell_at
from .headings import MAX_COLUMNS, letters_of
from .source import Source
from .times import parse_times
from .track import NoLabelsError, Track


class _Event(NamedTuple):
    observation: str
    media: str
    tier: tuple[str, str]
    """The subject and the behaviour's category."""
    behaviour: str
    start: float
    stop: float | None
    """None where starts and stops are separate events."""
    status: str = ""
    line: int | None = None


class _Behaviour(msgspec.Struct):
    code: str
    type: str
    category: str = ""


class _Observation(msgspec.Struct):
    events: list[list[Any]] = []
    file: dict[str, list[str]] | list[str] = []
    offset: float = msgspec.field(default=0.0, name="time offset")


class _Project(msgspec.Struct):
    behaviors_conf: dict[str, _Behaviour]
    observations: dict[str, _Observation]


def read_project(source: Source) -> list[Track]:
    project = source.json(_Project)
    states = {each.code: each.category for each in project.behaviors_conf.values() if "state" in each.type.lower()}
    events = []
    for name, observation in project.observations.items():
        media = observation.file.get("1", []) if isinstance(observation.file, dict) else []
        for fields in observation.events:
            time, subject, code = source.convert(fields[:3], tuple[float, str, str])
            if code in states:
                start = time - observation.offset
                events.append(_Event(name, "".join(media[:1]), (subject, states[code]), code, start, None))
    return _tracks(source, sorted(events, key=lambda event: event.start), is_named_after_video=False)


def read_export(source: Source, grid: Grid) -> list[Track] | None:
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


def _exported_events(source: Source, headings: list[str], rows: list[Row], settings: dict[str, str]) -> list[_Event]:
    def column(*names: str) -> list[str]:
        index = next((headings.index(name) for name in names if name in headings), None)
        return [settings.get(names[0], "") if index is None else cell_at(cells, index) for _, cells in rows]

    def seconds(cells: Sequence[str]) -> Any:
        unsigned = [cell.removeprefix("-") for cell in cells]
        values, _ = parse_times(unsigned, "s", source.options, lambda cause, row: source.error(cause, rows[row][0]))
        return np.where([cell.startswith("-") for cell in cells], -values, values)

    if not rows:
        raise NoLabelsError("has a header but no rows", source.path)
    kinds = zip(rows, map(letters_of, column("behaviortype", "status")), column("behavior"), strict=True)
    rows = [row for row, kind, behaviour in kinds if letters_of(behaviour) and kind not in ("point", "behaviortype")]
    if not rows:
        raise NoLabelsError("holds only point events, and phases need a start and a stop", source.path)

    # BORIS adds the observation's offset to the player's time.
    offsets = seconds([cell or "0" for cell in column("timeoffsets")])
    if offsets.any():
        source.notes.append("the observation's time offset is taken off its times")
    starts = seconds(column("starts", "time")) - offsets
    stops = seconds(column("stops")) - offsets if "stops" in headings else [None] * len(rows)
    behaviours = column("behavior")
    if (wanted := source.options.column) is not None and letters_of(wanted) in headings:
        source.heeded.add("column")
        behaviours = column(letters_of(wanted))
    fields = (
        column("observationid"),
        column("mediafilename", "mediafilepath", "mediafile"),
        zip(column("subject"), column("behavioralcategory"), strict=True),
        behaviours,
        starts,
        stops,
        [letters_of(kind).upper() for kind in column("behaviortype", "status")],
        [line for line, _ in rows],
    )
    return [_Event(*values) for values in zip(*fields, strict=True)]


def _tracks(source: Source, events: Sequence[_Event], is_named_after_video: bool) -> list[Track]:
    """Each observation is a video, unless several are of one recording: then they are its tiers."""
    groups: dict[tuple[str, tuple[str, str]], list[_Event]] = defaultdict(list)
    for event in events:
        groups[event.observation, event.tier].append(event)
    media = {observation: group[0].media for (observation, _), group in groups.items()}
    uses = Counter(media.values())
    videos = {name: media_name(file) if file and uses[file] > 1 else name for name, file in media.items()}
    is_named_after_video &= len(set(videos.values())) == 1

    tracks = []
    for (observation, tier), group in groups.items():
        video, recording = videos[observation], media_name(media[observation])
        if is_named_after_video or source.wants(video) or source.wants(recording):
            states = _paired(source, group)
            tracks.append(
                Track.of(
                    source.path,
                    ((state.start, state.stop or 0.0, state.behaviour) for state in states),
                    video=None if is_named_after_video else video,
                    aliases=tuple(filter(None, (video, recording))),
                    tier=tuple(filter(None, (observation if video != observation else "", *tier))),
                    lines=[state.line for state in states if state.line] or None,
                )
            )
    return tracks


def _paired(source: Source, events: Iterable[_Event]) -> list[_Event]:
    """Each state with its stop. A project does not mark starts and stops: a behaviour's events take turns."""
    states: list[_Event] = []
    running: dict[str, _Event] = {}
    for event in sorted(events, key=lambda event: event.start):
        if event.stop is not None:
            states.append(event)
        elif event.behaviour not in running and event.status in ("START", ""):
            running[event.behaviour] = event
        elif event.behaviour in running and event.status in ("STOP", ""):
            states.append(running.pop(event.behaviour)._replace(stop=event.start))
        else:
            cause = f"{event.status or 'event'} of {event.behaviour!r} is out of turn: each START needs one STOP"
            raise source.error(cause, event.line)
    for event in running.values():
        raise source.error(f"{event.behaviour!r} starts at {event.start:g} s and never stops", event.line)
    return states
