"""What every format's reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..options import ReadOptions

MAX_SECONDS = 24 * 3600

Floats = NDArray[np.float64]
Span = tuple[float, float, str]


class Unit(Enum):
    SECONDS = auto()
    FRAMES = auto()
    UNSTATED = auto()
    """Plain numbers: most often seconds."""
    MINUTES_SECONDS = auto()
    """Seconds that someone typed as 12:34, which could also mean hours and minutes."""
    CLOCK = auto()
    """Seconds that someone typed as 1:12:34, which could also be a time of day."""
    TIME_OF_DAY = auto()


class NoLabelsError(InputError):
    """The file is sound, but labels nothing."""


class NoTableError(InputError):
    """No columns of times and phases were found. It may be a side file, or labels in a form that we do not know."""


class Medium(NamedTuple):
    """What one of a tool's players showed while the labels were made."""

    files: tuple[str, ...]
    """Their paths or addresses, in the order in which they were played."""
    start: float | None = 0.0
    """The time in the labels at which the first began; None if the file keeps that back."""
    lengths: tuple[float, ...] = ()


class Parts(NamedTuple):
    """Which of an operation's recordings each row of a sheet starts and ends in, numbered from 0 or from 1."""

    heading: str
    numbers: NDArray[np.int64]
    """Those of the starts above those of the ends."""
    is_for_each_time: bool
    """Whether the start and the end have a column each. A single column may be about something else."""


@dataclass(frozen=True, eq=False)
class Track:
    """One series of labels for one video, as its file gives them. A field is None where the file does not say."""

    path: Path
    labels: list[str]
    starts: Floats
    ends: Floats | None
    """None where each row holds until the next. The last is infinite if it lasts until the recording ends."""
    unit: Unit
    lines: list[int] | None = None
    video: str | None = None
    """The name of the video, if the file holds several or is not named after it."""
    aliases: tuple[str, ...] = ()
    """Further names that the file gives the video."""
    media: tuple[Medium, ...] = ()
    parts: Parts | None = None
    observed_seconds: float | None = None
    """How long all the recordings in the tool's player lasted, where its file names only some of them."""
    operation: str | None = None
    """The name of the whole, if the track was cut from one that ran through several recordings."""
    is_shared: bool = False
    """Whether its file holds other videos too."""
    headings: tuple[str, ...] = ()
    """Of its columns of times."""
    tier: tuple[str, ...] = ()
    """The names that tell it from the video's other tracks."""
    rater: str | None = None
    """Who made it, if the file says. It is among the names of its tier."""
    fps: float | None = None
    usual_fps: float | None = None
    """The rate to assume, in place of the data set's."""
    tool_fps: float | None = None
    """The rate at which its tool counts until it is told another, whatever the recording's."""
    first_frame: int | None = None
    first_id: int | None = None
    includes_ends: bool | None = None
    lists_changes: bool = False
    """Whether the rows are known to be the starts of phases, and not samples."""
    may_be_stretched: bool = False
    """Whether every time is h:mm:00, which is what a spreadsheet makes of a typed m:ss."""
    dotted_end: float | None = None
    """Its end in seconds if 12.50 means 12:50, where all its times could be read so."""
    length: float | None = None
    """Of the recording, in the track's unit."""
    is_sampled: bool = False
    """Whether it had a row for each moment, so that it ends when the recording does."""
    is_prediction: bool = False
    uses_later_frames: bool = False
    is_ours: bool = False
    """Whether this package wrote it, so that it names its phases and counts from the recording's start."""
    sources: tuple[Span, ...] = ()
    """In a table that the app saved, who decided each stretch."""
    is_in_code_page: bool = False
    """Whether its file is not Unicode, so that letters beyond ASCII may have been misread."""
    left_out: tuple[str, ...] = ()
    """The point events that were taken out of its rows, each with its place."""
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(path: Path, spans: Iterable[Span], unit: Unit = Unit.SECONDS, **facts: Any) -> "Track":
        """From a tool's (start, end, label) spans. Ends are not included, unless `facts` say so."""
        spans = list(spans)
        starts, ends = np.array([span[:2] for span in spans], dtype=np.float64).reshape(-1, 2).T
        labels = [label.strip() for *_, label in spans]
        return Track(path, labels, starts, ends, unit, includes_ends=False).with_(**facts)

    @property
    def end(self) -> float:
        """Of the last row, or its start if it has no end."""
        ends = self.starts if self.ends is None else np.where(np.isinf(self.ends), self.starts, self.ends)
        return float(ends.max(initial=0))

    @property
    def extent(self) -> float:
        """How far it reaches: to its last row's end, or to the length that it gives the recording."""
        return max(self.end, self.length or 0)

    @property
    def covers_recording(self) -> bool:
        """Whether it must end when the recording does. A list of segments may end early."""
        return self.is_sampled or self.length is not None

    @property
    def is_reviewed(self) -> bool:
        return bool(self.sources)

    @property
    def form(self) -> object:
        """Files of one folder that are alike in this were made in one way, and so have one unit."""
        return self.path.parent, self.path.suffix.lower(), self.unit, self.headings, self.is_sampled, self.fps is None

    def with_(self, **changes: Any) -> "Track":
        return replace(self, **changes)

    def noting(self, note: str, **changes: Any) -> "Track":
        return replace(self, notes=(*self.notes, note), **changes)

    def by_its_alias(self) -> "Track":
        """For formats whose column of videos counts for more than the file's name."""
        return replace(self, video=self.video or next(iter(self.aliases), None))

    def select(self, rows: Sequence[int] | NDArray[np.intp]) -> "Track":
        chosen = np.asarray(rows, dtype=np.intp)
        return replace(
            self,
            labels=[self.labels[row] for row in chosen.tolist()],
            starts=self.starts[chosen],
            ends=None if self.ends is None else self.ends[chosen],
            lines=self.lines and [self.lines[row] for row in chosen.tolist()],
        )

    def place(self, row: int) -> str:
        if self.lines:
            return f"line {self.lines[row]}"
        return f"{self.labels[row][:80]!r} at {self.starts[row]:g}"

    def error(self, cause: str, row: int | None = None) -> InputError:
        has_line = self.lines and row is not None
        video = [f"video {self.video}"] if self.video and not has_line else []
        return InputError(cause, ", ".join([str(self.path), *video, *([] if row is None else [self.place(row)])]))


def check_length(track: Track, seconds: float, options: ReadOptions) -> None:
    if seconds > MAX_SECONDS:
        remedy = f"check {options.flag('unit')} and {options.flag('fps')}"
        raise track.error(f"lasts {seconds / 3600:.1f} hours; the limit is {MAX_SECONDS // 3600}, so {remedy}")
