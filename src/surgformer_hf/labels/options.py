"""The user's answers to what an annotation file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import InputError, setting_name

UNITS = ("s", "ms", "min", "frames", "min:sec", "h:min")

_FOR_EACH_ROLE = ("fps", "first_id", "column", "tier", "unit", "origin")


@dataclass(frozen=True)
class ReadOptions:
    role: str = "reference"
    """Whose flags a message should name: "reference", "prediction", in training "label", or "" for `--fps` itself."""
    fps: float | None = None
    first_id: int | None = None
    allow_overlaps: bool = False
    renames: Mapping[str, str] = field(default_factory=dict)
    """Names in the files to names of phases; an empty name leaves the stretch unlabelled."""
    sample_fps: float = 1.0
    column: str | None = None
    """The column that holds the phase: its heading, or its number from 1."""
    tier: str | None = None
    """The tier, track, sheet or annotator to read, where a file has several."""
    unit: str | None = None
    """One of `UNITS`, for times that do not state theirs. "min:sec" reads 1:40:00 as 1 minute 40."""
    origin: str | None = None
    """The time in the files at which the recording starts, such as "9:14:00"."""
    rater: str | None = None
    """Only this person's labels are read, and the videos that they did not label are left out."""
    max_length_difference: float = 2.0
    """The seconds by which labels may outlast their recording or, with a row for each moment, fall short of it."""
    allow_predictions: bool = False
    """Whether a model's output may stand for a person's labels."""

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < float("inf"):
            raise InputError(f"{self.flag('fps')} must be above 0, not {self.fps}")
        if self.first_id not in (None, 0, 1):
            raise InputError(f"{self.flag('first_id')} must be 0 or 1, not {self.first_id}")
        if self.unit not in (None, *UNITS):
            raise InputError(f"{self.flag('unit')} must be one of {', '.join(UNITS)}, not {self.unit!r}")
        if not self.max_length_difference >= 0:
            flag = self.flag("max_length_difference")
            raise InputError(f"{flag} must be 0 or more, not {self.max_length_difference}")
        if not 0 < self.sample_fps <= 120:
            raise InputError(f"the scoring rate must be above 0 and at most 120, not {self.sample_fps}")

    def flag(self, option: str) -> str:
        name = f"{self.role}_{option}" if self.role and option in _FOR_EACH_ROLE else option
        return setting_name(name)


def parse_renames(pairs: Sequence[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"{setting_name('rename')} takes OLD=NEW, or OLD= to leave a name out, not {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())
