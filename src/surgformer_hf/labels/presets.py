"""What is known of each public data set, and the same for a user's own phases."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..errors import InputError, setting_name
from .names import NO_LABEL, name_key, number_in

FOUND = "found"
"""The name of a preset that has whatever phases some label files name, however few."""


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
    label_fps_by_video: Mapping[str, float] = field(default_factory=dict)
    """By video key, for the videos whose rate is not `label_fps`."""

    def __post_init__(self) -> None:
        keys = [name_key(phase) for phase in self.phases]
        if not all(keys) or len(set(keys)) < len(keys) or (len(keys) < 2 and self.name != FOUND):
            raise InputError(f"phases must be two or more names that differ in more than case: {list(self.phases)}")


_CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
_CHOLECT50_PHASES = (
    "preparation",
    "carlot-triangle-dissection",
    "clipping-and-cutting",
    "gallbladder-dissection",
    "gallbladder-packaging",
    "cleaning-and-coagulation",
    "gallbladder-extraction",
)
_AS_IN_CHOLEC80 = dict(zip(_CHOLECT50_PHASES, _CHOLEC80_PHASES, strict=True))
_MULTIBYPASS140_STEPS = """
    null_step cavity_exploration trocar_placement retractor_placement crura_dissection his_angle_dissection
    horizontal_stapling retrogastric_dissection vertical_stapling gastric_remnant_reinforcement
    gastric_pouch_reinforcement gastric_opening omental_lifting omental_section adhesiolysis
    treitz_angle_identification biliary_limb_measurement jejunum_opening gastrojejunal_stapling
    gastrojejunal_defect_closing mesenteric_opening jejunal_section gastric_tube_placement jejunal_clamping
    ink_injection visual_assessment gastrojejunal_anastomosis_reinforcement petersen_space_exposure
    petersen_space_closing biliary_limb_opening alimentary_limb_measurement alimentary_limb_opening
    jejunojejunal_stapling jejunojejunal_defect_closing jejunojejunal_anastomosis_reinforcement
    staple_line_reinforcement mesenteric_defect_exposure mesenteric_defect_closing anastomosis_fixation coagulation
    irrigation_aspiration parietal_closure trocar_removal calibration drainage_insertion specimen_retrieval
"""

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
            spellings=_AS_IN_CHOLEC80,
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
        Preset(
            "cholect50",
            _CHOLECT50_PHASES,
            title="CholecT50",
            label_fps=1,
            video_fps=25,
            first_id=0,
            plausible_minutes=(8, 240),
            crop_margin=True,
            forgiveness="cholec80",
            spellings={in_cholec80: phase for phase, in_cholec80 in _AS_IN_CHOLEC80.items()},
            license="cc-by-nc-sa-4.0",
            credit="recorded and labelled by CAMMA, University of Strasbourg (Nwoye et al., 2022)",
        ),
        Preset(
            "heichole",
            _CHOLEC80_PHASES,
            title="HeiChole",
            label_fps=25,
            label_fps_by_video=dict.fromkeys(("16", "17", "18", "19", "20", "23", "24"), 50),
            video_fps=25,
            first_id=0,
            plausible_minutes=(8, 240),
            crop_margin=True,
            forgiveness="cholec80",
            spellings=_AS_IN_CHOLEC80,
            credit="recorded and labelled by Wagner et al. (2023)",
        ),
        Preset(
            "multibypass140",
            (
                "preparation",
                "gastric_pouch_creation",
                "omentum_division",
                "gastrojejunal_anastomosis",
                "anastomosis_test",
                "jejunal_separation",
                "closure_petersen_space",
                "jejunojejunal_anastomosis",
                "closure_mesenteric_defect",
                "cleaning_coagulation",
                "disassembling",
                "other_intervention",
            ),
            title="MultiBypass140",
            label_fps=1,
            first_id=0,
            plausible_minutes=(20, 400),
            license="cc-by-nc-sa-4.0",
            credit="recorded and labelled by Lavanchy et al. (2024)",
        ),
        Preset(
            "ophnet",
            # Its challenge tables have only ids, and gather the rare phases under the last.
            (*(f"phase {number}" for number in range(51)), "others"),
            title="OphNet",
            first_id=0,
            credit="collected and labelled by Hu et al. (2024)",
        ),
        Preset(
            "pitvis",
            (
                "nasal corridor creation",
                "anterior sphenoidotomy",
                "septum displacement",
                "sphenoid sinus clearance",
                "sellotomy",
                "durotomy",
                "tumour excision",
                "haemostasis",
                "synthetic graft placement",
                "fat graft placement",
                "gasket seal construct",
                "dural sealant",
                "nasal packing",
                "debris clearance",
            ),
            title="PitVis",
            label_fps=1,
            first_id=1,
            plausible_minutes=(10, 400),
            credit="recorded and labelled by Das et al. (2024)",
        ),
        Preset(
            "cataract1k",
            (
                "Incision",
                "Viscoelastic",
                "Capsulorhexis",
                "Hydrodissection",
                "Phacoemulsification",
                "Irrigation/Aspiration",
                "Capsule polishing",
                "Lens implantation",
                "Lens positioning",
                "Viscoelastic suction",
                "Anterior chamber flushing",
                "Tonifying/Antibiotics",
            ),
            title="Cataract-1K",
            spellings={"Capsule Pulishing": "Capsule polishing", "Idle": ""},
            credit="recorded and labelled by Ghamsarian et al. (2024)",
        ),
    )
}
PRESETS["multibypass140-steps"] = replace(
    PRESETS["multibypass140"],
    name="multibypass140-steps",
    phases=tuple(f"s{number}_{step}" for number, step in enumerate(_MULTIBYPASS140_STEPS.split())),
)


def find_preset(dataset: str | None, phases: Sequence[str] | None = None, tier: str | None = None) -> Preset:
    """A public data set by its name, or a user's own by its phases, in id order. A tier may have its own phases."""
    phases_name = setting_name("phases")
    if (dataset is None) == (not phases):
        raise InputError(f"give either {setting_name('dataset')} ({', '.join(PRESETS)}) or your own {phases_name}")
    if phases:
        names = tuple(str(name).strip() for name in (str(phases[0]).split(",") if len(phases) == 1 else phases))
        for name in filter(None, names):
            if name_key(name) in NO_LABEL or number_in(name) == -1:
                raise InputError(f"{phases_name}: {name!r} marks unlabelled time in label files; choose another name")
            if has_control_characters(name):
                raise InputError(f"{phases_name}: {name!r} has a control character, which label files cannot hold")
        return Preset("custom", names)
    by_key = {_letters(name): preset for name, preset in PRESETS.items()}
    if (key := _letters(str(dataset))) not in by_key:
        raise InputError(f"unknown data set {dataset!r}: choose from {', '.join(PRESETS)}, or give {phases_name}")
    return by_key.get(key + _letters(tier or ""), by_key[key])


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def has_control_characters(name: str) -> bool:
    return any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") or each in "\ufffe\uffff" for each in name)


def preset_with_phases(phases: Sequence[str]) -> Preset:
    """The public data set that a checkpoint's phases come from, if there is one."""
    return next((p for p in PRESETS.values() if p.phases == tuple(phases)), None) or Preset("custom", tuple(phases))
