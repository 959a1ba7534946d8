"""What is known of each public data set, and the same for a user's own phases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .names import name_key


@dataclass(frozen=True)
class Preset:
    name: str
    phases: tuple[str, ...]
    title: str = "a private data set"
    label_fps: float | None = None
    """The rate at which its annotation files count frames."""
    video_fps: float | None = None
    first_frame: int = 0
    first_id: int | None = None
    """The id of the first phase, where its own files use ids."""
    plausible_minutes: tuple[float, float] = (0, float("inf"))
    """Well outside its shortest and longest video, yet tight enough to tell 1 fps from 25."""
    crop_margin: bool = False
    forgiveness: str = "adjacent"
    splits: Mapping[str, str] = field(default_factory=dict)
    spellings: Mapping[str, str] = field(default_factory=dict)
    license: str | None = None
    credit: str | None = None

    def __post_init__(self) -> None:
        keys = [name_key(phase) for phase in self.phases]
        if len(keys) < 2 or not all(keys) or len(set(keys)) < len(keys):
            raise ValueError(f"phases must be two or more names that differ in more than case: {list(self.phases)}")


_CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)

PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "cholec80",
            _CHOLEC80_PHASES,
            title="Cholec80",
            label_fps=25,
            video_fps=25,
            plausible_minutes=(8, 240),
            crop_margin=True,
            forgiveness="cholec80",
            splits={"train": "1-40", "test": "41-80"},
            license="cc-by-nc-sa-4.0",
            credit="recorded and labelled by CAMMA, University of Strasbourg (Twinanda et al., 2016)",
        ),
        Preset(
            "autolaparo",
            (
                "Preparation",
                "Dividing Ligament and Peritoneum",
                "Dividing Uterine Vessels and Ligament",
                "Transecting the Vagina",
                "Specimen Removal",
                "Suturing",
                "Washing",
            ),
            title="AutoLaparo",
            label_fps=1,
            video_fps=25,
            first_frame=1,
            first_id=1,
            plausible_minutes=(10, 300),
            forgiveness="cholec80",
            splits={"train": "1-10", "validation": "11-14", "test": "15-21"},
            license="cc-by-nc-sa-4.0",
            credit="recorded and labelled by Wang et al. (2022)",
        ),
        Preset(
            "m2cai16",
            ("TrocarPlacement", *_CHOLEC80_PHASES),
            title="M2CAI16",
            label_fps=25,
            video_fps=25,
            plausible_minutes=(8, 240),
            crop_margin=True,
        ),
        Preset(
            "cataract101",
            (
                "Incision",
                "Viscous agent injection",
                "Rhexis",
                "Hydrodissection",
                "Phacoemulsification",
                "Irrigation and aspiration",
                "Capsule polishing",
                "Lens implant setting-up",
                "Viscous agent removal",
                "Tonifying and antibiotics",
            ),
            title="Cataract-101",
            label_fps=25,
            video_fps=25,
            first_id=1,
            plausible_minutes=(2, 60),
            spellings={"Phacoemulsificiation": "Phacoemulsification"},
            credit="recorded and labelled by Schoeffmann et al. (2018)",
        ),
    )
}


def find_preset(dataset: str | None, phases: Sequence[str] | None = None) -> Preset:
    """A public data set by its name, or a user's own by its phases, in id order."""
    if (dataset is None) == (not phases):
        raise ValueError(f"give either --dataset ({', '.join(PRESETS)}) or your own --phases")
    if phases:
        names = phases[0].split(",") if len(phases) == 1 else phases
        return Preset("custom", tuple(str(name).strip() for name in names))
    if (key := name_key(str(dataset))) not in PRESETS:
        raise ValueError(f"unknown data set {dataset!r}: choose from {', '.join(PRESETS)}, or give --phases")
    return PRESETS[key]


def preset_with_phases(phases: Sequence[str]) -> Preset:
    """The public data set that a checkpoint's phases come from, if there is one."""
    return next((p for p in PRESETS.values() if p.phases == tuple(phases)), None) or Preset("custom", tuple(phases))
