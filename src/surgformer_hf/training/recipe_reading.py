"""Reading a recipe: a YAML file of settings, which may extend another."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import InputError, MissingInputError

RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.yaml"))}

# Naming one of a pair clears the other from the layer below.
_RIVALS = (("fp16", "bf16"), ("dataset", "phases"), ("learning_rate", "base_learning_rate"))
_NEVER_MAPPINGS = ("phases", "rename", "dataset", "train_videos", "validation_videos", "test_videos")
_TRUTH = dict.fromkeys(("true", "yes", "t", "y", "1"), True) | dict.fromkeys(("false", "no", "f", "n", "0"), False)


class Setting(NamedTuple):
    value: Any
    file: Path | None


Layer = dict[str, Setting]


def lay_over(lower: Layer, upper: Layer, also_named: Iterable[str] = ()) -> Layer:
    """`also_named` are settings that will be given later, as flags."""
    named = {*upper, *also_named}
    cleared = named | {other for pair in _RIVALS for one, other in (pair, pair[::-1]) if one in named}
    if "num_frames" in named:  # Otherwise another model would be tested than the one that is saved.
        cleared.add("test_num_frames")
    return {name: setting for name, setting in lower.items() if name not in cleared} | upper


def read_recipe(name: str, folder: Path = Path(), seen: tuple[Path, ...] = ()) -> Layer:
    path = RECIPES.get(name, folder / name)
    if not path.is_file():
        raise MissingInputError(f"no such file, nor one of the recipes {', '.join(RECIPES)}", path)
    if path.resolve() in seen:
        raise InputError("extends itself", path)
    settings = read_yaml_settings(path)
    parent = settings.pop("extends", None)
    inherited = read_recipe(str(parent), path.parent, (*seen, path.resolve())) if parent else {}
    return lay_over(inherited, as_layer(settings, path))


def read_yaml_settings(path: Path) -> dict[str, Any]:
    """All values stay text, or a video named 010 would become 8 and a phase named No would become False."""
    try:
        content = yaml.load(path.read_bytes(), _TextLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML ({' '.join(str(error).split())})", path) from error
    except InputError as error:
        raise InputError(error.cause, path) from None
    if not isinstance(content, dict):
        raise InputError("must be lines of `setting: value`", path)
    settings: dict[str, Any] = {}
    for key, value in content.items():
        if setting_key(key) in settings:
            raise InputError(f"gives a setting twice: {key}", path)
        settings[setting_key(key)] = value
    return settings


def as_layer(settings: Mapping[str, Any], path: Path) -> Layer:
    return {key: Setting(_checked(key, value, path), path) for key, value in settings.items()}


def setting_key(spelling: str) -> str:
    key = spelling.strip().lower().replace("-", "_")
    return "model_name_or_path" if key == "encoder" else key


def name_of_flag(flag: str) -> str:
    return setting_key(flag.lstrip("-").partition("=")[0])


def as_bool(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}")
    return _TRUTH[text.lower()]


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """YAML's own keeps the last of two equal keys, in silence."""
        keys = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise InputError(f"gives a setting twice: {repeated[0]}")
        return super().construct_mapping(node, deep)


def _checked(key: str, value: Any, path: Path) -> Any:
    is_nested = isinstance(value, list) and not all(isinstance(item, str) for item in value)
    if is_nested or (isinstance(value, dict) and key in _NEVER_MAPPINGS):
        raise InputError(f"{key} must be a plain list, such as [first, second]; quote a name that has a colon", path)
    return None if value in ("null", "~") or (value == "" and not key.endswith("_videos")) else value
