"""The user's answers to what an annotation file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    role: str = "reference"
    """Whose flags a message should name: "reference", "prediction" or, in training, "label"."""
    fps: float | None = None
    first_id: int | None = None
    allow_overlaps: bool = False
    renames: Mapping[str, str] = field(default_factory=dict)
    """Names in the files to names of phases; an empty name leaves the stretch unlabelled."""
    sample_fps: float = 1.0

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < float("inf"):
            raise ValueError(f"{self.flag('fps')} must be above 0, not {self.fps}")
        if self.first_id not in (None, 0, 1):
            raise ValueError(f"{self.flag('first_id')} must be 0 or 1, not {self.first_id}")
        if not 0 < self.sample_fps <= 120:
            raise ValueError(f"the scoring rate must be above 0 and at most 120, not {self.sample_fps}")

    def flag(self, option: str) -> str:
        name = f"{self.role}_{option}" if option in ("fps", "first_id") else option
        return "--" + (name if self.role == "label" else name.replace("_", "-"))


def parse_renames(pairs: Sequence[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise ValueError(f"--rename takes OLD=NEW, or OLD= to leave a name out, not {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())
