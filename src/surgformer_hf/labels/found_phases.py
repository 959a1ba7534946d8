"""The phases that label files name, for commands that work without being told them."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from .formats.source import Source
from .intervals import to_segments
from .label_files import read_videos
from .names import name_key
from .options import ReadOptions
from .presets import FOUND, PRESETS, Preset
from .tiers import choose_tier
from .vocabulary import Vocabulary, number_in

MOST_PHASES = 500


def find_phases(files: Mapping[Path, str], options: ReadOptions) -> Preset:
    """A public data set, if the files name most of its phases and no others; else the names as they first appear.

    Files that cannot be read add nothing. Reading them with the result says why.
    """
    nothing = Vocabulary(Preset(FOUND, ()), ReadOptions())
    renames = {name_key(old): new for old, new in options.renames.items()}
    spellings: dict[str, str] = {}
    for label in [*_labels(files, options, nothing), *renames.values()]:
        if nothing.id_of(name := renames.get(name_key(label), label)) is None:
            spellings.setdefault(name_key(name), name.removeprefix("'"))
    names = list(spellings.values())
    if len(names) > MOST_PHASES:
        raise InputError(f"the files name {len(names)} phases; check {options.flag('column')}, or give --phases")

    for preset in PRESETS.values():
        is_known = Vocabulary(replace(preset, spellings={}), ReadOptions()).is_phase
        if 2 * len(names) > len(preset.phases) and all(map(is_known, names)):
            warnings.warn(f"the phases are {preset.title}'s, so --dataset {preset.name} is assumed", stacklevel=2)
            return preset
    if all(number_in(name) is not None for name in names):
        names.sort(key=lambda name: number_in(name) or 0)
    return Preset(FOUND, tuple(names), title="these phases")


def _labels(files: Mapping[Path, str], options: ReadOptions, vocabulary: Vocabulary) -> Iterator[str]:
    for path, name in files.items():
        source = Source(path, options, vocabulary, others=files)
        with suppress(InputError):
            for _, tracks in read_videos(source, name, None):
                if (track := choose_tier(source, tracks)).labels:
                    yield from dict.fromkeys(to_segments(track, vocabulary, options).labels)
