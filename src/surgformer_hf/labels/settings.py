"""The settings that say which phases there are, and how label files are read."""

from dataclasses import dataclass

from ..settings import Settings, setting
from .options import UNITS, ReadOptions, parse_renames
from .presets import Preset, find_preset

_FOR_EACH_ROLE = ("fps", "first_id", "column", "tier", "unit", "origin")


@dataclass(frozen=True, kw_only=True)
class LabelReading(Settings):
    """A command that reads a second kind of file declares `ROLE_fps` and the others `like` these."""

    label_fps: float | None = setting(None, "The rate at which frame numbers in labels count.", "R", above=0, rare=True)
    label_first_id: int | None = setting(None, "The id of the first phase, 0 or 1.", choices=(0, 1), rare=True)
    label_column: str | None = setting(None, "The heading or number of the phase's column.", "C", rare=True)
    label_tier: str | None = setting(None, "The tier, track, sheet or annotator to read.", "T", rare=True)
    label_unit: str | None = setting(
        None, f"Of times that state none: {', '.join(UNITS)}.", "U", choices=UNITS, rare=True
    )
    label_origin: str | None = setting(None, "The time in the files at which the recording starts.", "T", rare=True)
    rename: list[str] | None = setting(
        None, "Map a name to a phase; OLD= leaves it out.", "OLD=NEW", repeated=True, rare=True
    )
    allow_overlaps: bool = setting(False, "Where segments overlap, the later start wins.", rare=True)
    allow_predictions: bool = setting(False, "Take a model's output for a person's labels.", rare=True)
    max_length_difference: float = setting(
        2.0, "Seconds by which labels may outlast their recording.", "S", within=(0, float("inf")), rare=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_renames(self.rename)

    def read_options(self, role: str = "label", sample_fps: float = 1.0) -> ReadOptions:
        return ReadOptions(
            role,
            allow_overlaps=self.allow_overlaps,
            renames=parse_renames(self.rename),
            sample_fps=sample_fps,
            max_length_difference=self.max_length_difference,
            allow_predictions=self.allow_predictions,
            **{option: getattr(self, f"{role}_{option}") for option in _FOR_EACH_ROLE},
        )


@dataclass(frozen=True, kw_only=True)
class PhaseNames(Settings):
    phases: list[str] | None = setting(None, "Your own phases, in their usual order.", "NAME")
    dataset: str | None = setting(None, "Or a public data set, such as cholec80, for its phases.", "NAME")


@dataclass(frozen=True, kw_only=True)
class LabelSettings(LabelReading, PhaseNames):
    @property
    def preset(self) -> Preset:
        return find_preset(self.dataset, self.phases, self.label_tier)

    @property
    def named_preset(self) -> Preset | None:
        """None where the phases are left to the files."""
        return self.preset if self.dataset or self.phases else None
