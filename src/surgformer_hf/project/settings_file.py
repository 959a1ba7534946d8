"""`surgformer.yaml`. Besides the project's own keys it takes any setting of `surgformer train`, as a recipe does."""

import argparse
import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError, MissingInputError
from ..training.data_arguments import DataArguments
from ..training.recipe_reading import RECIPES, Layer, Setting, as_bool, as_layer, read_recipe, read_yaml_settings

FILE_NAME = "surgformer.yaml"
FORMAT_VERSION = 1
DEFAULT_RECIPE = "few-videos"

_OWN_KEYS = ("format_version", "videos", "labels", "recipe", "smooth", "joined")
_SET_BY_THE_PROJECT = {
    "videos_dir": "call it `videos`",
    "labels_dir": "call it `labels`",
    "data_dir": "give `videos` and `labels`",
    "case": "list such cases under `joined`",
    "output_dir": "the model goes into model/",
    "extends": "call it `recipe`",
}
_MAY_BE_PATHS = ("model_name_or_path", "cache_dir")


@dataclass(frozen=True)
class ProjectSettings:
    """
    Attributes:
        recipe: The settings that the named recipe gives.
        training: Those that the file lays over it, with the project's folders and joined cases.
        smooth: Whether predictions use later frames too.
    """

    videos: Path
    labels: Path
    recipe: Layer
    training: Layer
    smooth: bool

    @property
    def has_method_settings(self) -> bool:
        """Whether the file holds any that only the training method can check."""
        return bool(self.training.keys() - {field.name for field in fields(DataArguments)} - {"model_name_or_path"})


def read_settings(path: Path) -> ProjectSettings:
    content, folder = read_yaml_settings(path), path.parent

    def text(key: str, default: str | None = None) -> Any:
        if not isinstance(value := content.get(key, ""), str):
            raise InputError(f"{key}: takes one value, not a list", path)
        return default if value in ("", "null", "~") else value

    def existing_folder(key: str) -> Path:
        if not (found := folder / Path(text(key, key)).expanduser()).is_dir():
            raise MissingInputError(f"{key}: there is no folder {found}", path)
        return found

    if not (version := text("format_version", str(FORMAT_VERSION))).isdecimal():
        raise InputError(f"format_version: must be a whole number, not {version!r}", path)
    if int(version) > FORMAT_VERSION:
        raise InputError(f"has format version {version}: upgrade surgformer-hf", path)
    others = {key: value for key, value in content.items() if key not in _OWN_KEYS}
    _reject_misplaced_keys(others, path)
    videos, labels, training = existing_folder("videos"), existing_folder("labels"), as_layer(others, path)
    for key in _MAY_BE_PATHS:
        if (value := text(key)) and (key == "cache_dir" or (folder / value).exists()):
            training[key] = Setting(str(folder / Path(value).expanduser()), path)
    own = {"videos_dir": str(videos), "labels_dir": str(labels), "join_parts": "true"}
    own_layer = as_layer(own, path) | {"case": Setting(_joined(content.get("joined"), videos, path) or None, path)}
    try:
        smooth = as_bool(text("smooth", "true"))
    except argparse.ArgumentTypeError as error:
        raise InputError(f"smooth: {error}", path) from None
    if (recipe := text("recipe", DEFAULT_RECIPE)) not in RECIPES and not (folder / recipe).is_file():
        raise MissingInputError(f"recipe: {recipe} is no file, nor one of {', '.join(RECIPES)}", path)
    return ProjectSettings(videos, labels, read_recipe(recipe, folder), own_layer | training, smooth)


def _reject_misplaced_keys(settings: Mapping[str, Any], path: Path) -> None:
    known = {field.name for field in fields(DataArguments)}
    for key in settings:
        if key in _SET_BY_THE_PROJECT:
            raise InputError(f"{key}: has no place in a project; {_SET_BY_THE_PROJECT[key]}", path)
        if key not in known and (close := difflib.get_close_matches(key, [*_OWN_KEYS, "phases"], n=1, cutoff=0.8)):
            raise InputError(f"unknown setting {key!r}; did you mean {close[0]}?", path)


def _joined(cases: Any, videos: Path, path: Path) -> list[list[str]]:
    """Each case as its name and its files, as `--case` takes them."""
    if not cases:
        return []
    is_well_formed = isinstance(cases, dict) and all(
        isinstance(files, list) and files and all(isinstance(file, str) for file in files) for files in cases.values()
    )
    if not is_well_formed:
        raise InputError("joined: takes indented lines of `NAME: [FIRST FILE, SECOND FILE]`", path)
    for name, files in cases.items():
        if missing := [file for file in files if not (videos / file).is_file()]:
            raise MissingInputError(f"joined: {name}: there is no {missing[0]} in {videos}", path)
    return [[name, *(str(videos / file) for file in files)] for name, files in cases.items()]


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

# Any setting of `surgformer train` may follow, such as:
# crop_margin: true  # If the picture is a circle in a black margin.
# label_fps: 25      # If label files count frames.
# rename: [Calot=Dissection]
"""
