"""The one type that carries phases from annotation files and from the model to the metrics and the reports."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

if TYPE_CHECKING:
    import pandas as pd

UNLABELLED = -1


class Run(NamedTuple):
    """An unbroken stretch of one value, in samples. For phases the value is an id, or -1 where there is no label."""

    start: int
    end: int
    value: int


def runs_of(values: NDArray[Any]) -> list[Run]:
    """
    >>> [tuple(run) for run in runs_of(np.array([0, 0, -1, 2]))]
    [(0, 2, 0), (2, 3, -1), (3, 4, 2)]
    """
    changes = (np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()
    starts = [0, *changes] if len(values) else []
    return list(map(Run, starts, [*changes, len(values)], values[starts].tolist()))


class Segment(NamedTuple):
    """An unbroken stretch of one phase, from `start` up to, but not including, `end`, in seconds."""

    start: float
    end: float
    phase: str


@dataclass(frozen=True, eq=False)
class Timeline:
    """The phases of one operation, sampled evenly from 0 s.

    Attributes:
        phase_ids: An index into `phase_names` for each sample, or -1 where there is no label.
        fps: Samples per second.
        probabilities: The model's, (samples, phases); None for annotations.
        computed: Which samples the model was run on, if not all; the others are interpolated.
        uses_later_frames: Whether a sample's phase may depend on what came after it, so that it is not online.
        delay: If above 0, the later frames were only those of the next so many seconds.
        unfamiliar: Whether the video is unlike those that the model was trained on; None where it cannot tell.

    >>> timeline = Timeline(np.array([0, 0, -1, 1]), ("Access", "Repair"))
    >>> timeline.segments
    [Segment(start=0.0, end=2.0, phase='Access'), Segment(start=3.0, end=4.0, phase='Repair')]
    >>> timeline.durations
    {'Access': 2.0, 'Repair': 1.0}
    """

    phase_ids: NDArray[np.int64]
    phase_names: tuple[str, ...]
    fps: float = 1.0
    probabilities: NDArray[np.float32] | None = None
    computed: NDArray[np.bool_] | None = None
    uses_later_frames: bool = False
    delay: int = 0
    unfamiliar: bool | None = None

    def __len__(self) -> int:
        return len(self.phase_ids)

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self) / self.fps

    @property
    def segments(self) -> list[Segment]:
        """The labelled stretches, in order."""
        return [
            Segment(start / self.fps, end / self.fps, self.phase_names[phase_id])
            for start, end, phase_id in runs_of(self.phase_ids)
            if phase_id != UNLABELLED
        ]

    @property
    def durations(self) -> dict[str, float]:
        """The seconds spent in each phase, 0 for those that do not occur."""
        counts = np.bincount(self.phase_ids[self.phase_ids != UNLABELLED], minlength=len(self.phase_names))
        return dict(zip(self.phase_names, (counts / self.fps).tolist(), strict=True))

    def phase_at(self, seconds: float) -> str | None:
        """The phase at that time, or None if it is unlabelled."""
        if not 0 <= seconds < self.duration:
            raise InputError(f"{seconds} s is outside the timeline, which lasts {self.duration:g} s")
        phase_id = self.phase_ids[math.floor(seconds * self.fps)]
        return None if phase_id == UNLABELLED else self.phase_names[phase_id]

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each sample: `time`, `phase` and each phase's probability."""
        import pandas as pd

        phases = pd.Categorical.from_codes(self.phase_ids, categories=list(self.phase_names))
        table = pd.DataFrame({"time": np.arange(len(self)) / self.fps, "phase": phases})
        if self.probabilities is None:
            return table
        return pd.concat([table, pd.DataFrame(self.probabilities, columns=list(self.phase_names))], axis=1)
