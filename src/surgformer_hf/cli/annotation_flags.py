"""The flags of the commands that read annotation files."""

import argparse
from typing import Any

from ..labels.options import UNITS, ReadOptions, parse_renames

_FOR_EACH_ROLE: dict[str, dict[str, Any]] = {
    "fps": {"type": float, "metavar": "R", "help": "the rate at which frame numbers count"},
    "first_id": {"type": int, "choices": (0, 1), "metavar": "N", "help": "the id of the first phase, 0 or 1"},
    "column": {"metavar": "C", "help": "the heading or number of the phase's column"},
    "tier": {"metavar": "T", "help": "the tier, track, sheet or annotator to read"},
    "unit": {"choices": UNITS, "metavar": "U", "help": f"of times that state none: {', '.join(UNITS)}"},
    "origin": {"metavar": "T", "help": "the time in the files at which the recording starts"},
}


def add_annotation_flags(parser: argparse.ArgumentParser, *roles: str, brief: bool = False) -> Any:
    """Add `--ROLE-fps` and the like; for the role "", `--fps`. With `brief`, the help names them in one sentence."""
    first, *others = roles
    remarks = [f"Likewise --{role}-fps, etc." for role in others]
    if brief:
        names = ", ".join(f"-{option.replace('_', '-')}" for option in _FOR_EACH_ROLE)
        last = "--max-length-difference: see `surgformer labels --help`."
        remarks.insert(0, f"--{first}{names}, --rename, --allow-overlaps and\n{last}")
    group = parser.add_argument_group("reading label files", " ".join(remarks) or None)

    def add(flag: str, is_listed: bool, **settings: Any) -> None:
        if brief or not is_listed:
            settings["help"] = argparse.SUPPRESS
        group.add_argument(flag, **settings)

    for role in roles:
        for option, settings in _FOR_EACH_ROLE.items():
            add("--" + _destination(role, option).replace("_", "-"), role == first, **settings)
    add("--rename", True, action="append", metavar="OLD=NEW", help="map a name to a phase; OLD= leaves it out")
    add("--allow-overlaps", True, action="store_true", help="where segments overlap, the later start wins")
    add("--allow-predictions", True, action="store_true", help="take a model's output for a person's labels")
    add("--max-length-difference", True, type=float, default=2, metavar="S", help="seconds to trim (default: 2)")
    return group


def read_options(arguments: argparse.Namespace, role: str, sample_fps: float = 1.0) -> ReadOptions:
    return ReadOptions(
        role,
        allow_overlaps=arguments.allow_overlaps,
        renames=parse_renames(arguments.rename),
        sample_fps=sample_fps,
        max_length_difference=arguments.max_length_difference,
        allow_predictions=arguments.allow_predictions,
        **{option: getattr(arguments, _destination(role, option)) for option in _FOR_EACH_ROLE},
    )


def _destination(role: str, option: str) -> str:
    return f"{role}_{option}" if role else option
