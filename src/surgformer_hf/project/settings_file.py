"""`surgformer.yaml`. Besides the project's own keys it takes the settings of the commands, as a recipe does."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError, MissingInputError
from ..settings import Given, Layer, Settings, build, declarations, lay_over, refuse_unknown, setting, take
from ..settings.files import read_layer
from ..settings.merging import read_given
from ..training.settings import RECIPES, TRAINING_GROUPS, RecipeChoice, refuse_other_settings, with_recipe

FILE_NAME = "surgformer.yaml"
FORMAT_VERSION = 1
DEFAULT_RECIPE = "few-videos"

_ADVICE = {
    "videos_dir": "call it `videos`",
    "labels_dir": "call it `labels`",
    "data_dir": "give `videos` and `labels`",
    "case": "list such cases under `joined`",
    "output_dir": "the model goes into model/",
    "extends": "call it `recipe`",
}


@dataclass(frozen=True, kw_only=True)
class ProjectKeys(Settings):
    """The keys that are no command's settings."""

    format_version: int = setting(FORMAT_VERSION, "The version of this file's format.")
    videos: Path = setting(Path("videos"), "The folder of recordings.")
    labels: Path = setting(Path("labels"), "The folder of labels.")
    joined: list[list[str]] = setting([], "Cases in several files, as indented lines of `case07: [a.mp4, b.mp4]`.")
    names: list[list[str]] = setting([], "Other names for cases, as indented lines of `case07: smith.mp4`.", count=2)


@dataclass(frozen=True)
class SettingsFile:
    """A project's file, read and checked.

    Attributes:
        keys: With the folders as seen from the current one.
        settings: The commands' settings that it gives, over a project's defaults.
    """

    keys: ProjectKeys
    settings: Layer


def read_settings_file(path: Path, other_groups: Sequence[type]) -> SettingsFile:
    """Read the file, and check each key as its command would. `other_groups` are the settings beyond training's."""
    groups = [*TRAINING_GROUPS, *other_groups]
    layer = read_layer(path, declarations(ProjectKeys, *groups))
    keys = _project_keys(layer, path)
    for name, given in layer.items():
        takers = [group for group in groups if name in declarations(group) and not declarations(group)[name].one_call]
        if takers:
            layer[name] = _seen_from_here(name, read_given(takers[0], name, given), given)
        elif name in _ADVICE or name in declarations(*groups):
            advice = _ADVICE.get(name, "give it to the command")
            raise InputError(f"{given.spelling} has no place in a project; {advice}", path)

    # `init` writes `smooth: true`, which must not stand in the way of a delay that is added later.
    delay = {"delay": layer["delay"]} if "delay" in layer and layer["delay"].value else {}
    defaults = {name: Given(value, name, path) for name, value in {"recipe": DEFAULT_RECIPE, "smooth": True}.items()}
    settings = lay_over(defaults, layer, delay)
    _refuse_unknown_keys(settings, groups, other_groups)
    return SettingsFile(keys, settings)


def only_for_training(settings: Layer, other_groups: Sequence[type]) -> Layer:
    """Without the settings that only other commands have. Those that none has may be the Trainer's."""
    others = declarations(*other_groups).keys() - declarations(*TRAINING_GROUPS).keys()
    return {name: given for name, given in settings.items() if name not in others}


def _project_keys(layer: Layer, path: Path) -> ProjectKeys:
    """Take them out of the layer. A later release's file is refused before anything in it is called a mistake."""
    version = {name: given for name, given in layer.items() if name == "format_version"}
    if (found := build(ProjectKeys, version).format_version) > FORMAT_VERSION:
        raise InputError(f"has format version {found}: upgrade surgformer-hf", path)
    for name, form in {"joined": "NAME: [FIRST FILE, SECOND FILE]", "names": "NAME: FILE"}.items():
        if name in layer and not isinstance(layer[name].value or {}, dict):
            raise InputError(f"{layer[name].spelling} takes indented lines of `{form}`", path)
    keys = take(ProjectKeys, layer)
    folders = {"videos": path.parent / keys.videos, "labels": path.parent / keys.labels}
    for name, folder in folders.items():
        if not folder.is_dir():
            raise MissingInputError(f"{name}: there is no folder {folder}", path)
    return keys.part(ProjectKeys, **folders)


def _seen_from_here(name: str, value: Any, given: Given) -> Given:
    """Paths in the file count from its folder."""
    assert given.file is not None
    folder = given.file.parent
    is_local_model = name == "model_name_or_path" and value and (folder / value).exists()
    if isinstance(value, Path) or is_local_model:
        value = folder / value
    elif isinstance(value, list):
        value = [folder / each if isinstance(each, Path) else each for each in value]
    return given._replace(value=value)


def _refuse_unknown_keys(settings: Layer, groups: Sequence[type], other_groups: Sequence[type]) -> None:
    """A Surgformer's project may hold the Trainer's settings, which only `train` can check: that needs torch."""
    known = declarations(ProjectKeys, *groups)
    mistyped = {
        name: given
        for name, given in settings.items()
        if difflib.get_close_matches(name, [*declarations(ProjectKeys), "recipe", "smooth", "phases"], cutoff=0.8)
    }
    refuse_unknown(mistyped, known)
    training = with_recipe(only_for_training(settings, other_groups))
    if build(RecipeChoice, training).method == "memory":
        refuse_other_settings(training, "memory", also_known=known)


def new_settings_text(
    folder: Path,
    phases: Sequence[str],
    dataset: str | None,
    videos: Path,
    labels: Path,
    recipe: str,
    encoder: str | None,
) -> str:
    def line(key: str, value: Any) -> str:
        return yaml.safe_dump({key: value}, allow_unicode=True, width=float("inf")).rstrip()

    def place(path: Path) -> str:
        """Relative to the project if it lies within it, so that the two can move together."""
        path, own = (Path(os.path.normpath(each.absolute())) for each in (path, folder))
        return (path.relative_to(own) if path.is_relative_to(own) else path).as_posix()

    def name_or_place(name: str) -> str:
        return place(Path(name)) if Path(name).exists() else name

    return f"""\
# A surgformer project. `surgformer status` says where it stands, and what to do next.
format_version: {FORMAT_VERSION}

# {"A public data set, whose phases and label files are known." if dataset else "In their usual order."}
{line("dataset", dataset) if dataset else line("phases", list(phases))}

{line("videos", place(videos))}
{line("labels", place(labels))}

{line("recipe", recipe if recipe in RECIPES else place(Path(recipe)))}
{line("encoder", name_or_place(encoder)) if encoder else "# encoder: facebook/dinov2-small"}
smooth: true  # Predictions use later frames too, which is more accurate, but not online.

# NAME_part1, NAME_part2... are one case already. List any others that are in several files:
# joined:
#   case07: [cam_0007.mp4, cam_0008.mp4]

# Any setting of the commands may follow, such as:
# frame_interval: 1  # If some phases last only seconds.
# label_fps: 25      # If label files count frames.
# rename: [Calot=Dissection]
"""
