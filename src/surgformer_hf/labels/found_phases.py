"""The phases that label files name, for commands that work without being told them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .. import progress
from ..errors import InputError, setting_name
from .label_set import LabelSet
from .names import name_key, number_in, video_key
from .options import ReadOptions
from .presets import FOUND, PRESETS, Preset
from .videos import Videos
from .vocabulary import Vocabulary

MOST_PHASES = 500


def find_phases(files: Mapping[Path, str], options: ReadOptions, videos: Videos | None = None) -> Preset:
    """A public data set's, if the files name most of its phases and no others; else the names as they first appear.

    Files that cannot be read add nothing. Reading them with the result says why.
    """
    labels = LabelSet(files, Preset(FOUND, ()), replace(options, renames={}), skip_empty=True, videos=videos)
    renames = {name_key(old): new for old, new in options.renames.items()}
    spellings: dict[str, str] = {}
    named = (label for track in labels.tracks.values() for label in dict.fromkeys(track.labels))
    for label in [*named, *renames.values()]:
        if labels.vocabulary.id_of(name := renames.get(name_key(label), label)) is None:
            spellings.setdefault(name_key(name), name.removeprefix("'"))
    names = list(spellings.values())
    if len(names) > MOST_PHASES:
        remedy = f"check {options.flag('column')}, or give {setting_name('phases')}"
        raise InputError(f"the files name {len(names)} phases; {remedy}")

    for preset in PRESETS.values():
        is_known = Vocabulary(replace(preset, spellings={}), ReadOptions()).is_phase
        if 2 * len(names) > len(preset.phases) and all(map(is_known, names)):
            progress.note(f"the files name {preset.title}'s phases")
            # A team may use those phases for its own videos, at its own rate. The data sets number theirs.
            is_that_data_set = all(video_key(name).isdecimal() for name in labels.names.values())
            return preset if is_that_data_set else replace(preset, label_fps=None, label_fps_by_video={})
    if all(number_in(name) is not None for name in names):
        names.sort(key=lambda name: number_in(name) or 0)
    return Preset(FOUND, tuple(names), title="these phases")
