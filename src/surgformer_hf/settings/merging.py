"""Merging what recipes, a project's file, and flags or keywords give. The last to name a setting wins."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, setting_name, spelling_settings
from .declaring import Group, declarations
from .spellings import known_name

# Naming one of a pair clears the other from the layers below.
_RIVALS = (
    ("dataset", "phases"),
    ("smooth", "delay"),
    ("fp16", "bf16"),
    ("learning_rate", "base_learning_rate"),
)
# These add to what the layers below gave.
_ADDING_UP = ("rename", "case", "mask")


class Given(NamedTuple):
    """A setting's value, as a user gave it.

    Attributes:
        value: Text, a Python value, or lists of those. None stands for the default.
        spelling: The flag, key or keyword, for messages.
        file: The recipe or the project's file that it is in.
        below: What it adds to.
    """

    value: Any
    spelling: str
    file: Path | None = None
    below: "Given | None" = None


Layer = dict[str, Given]


def keywords(values: Mapping[str, Any], names: Collection[str] = ()) -> Layer:
    """A call's keywords as a layer, under those of the `names` that they mean. None is as good as not given.

    A command passes its flags as keywords whose values are `Given` already, and so keep their spelling.
    """
    return {
        known_name(key, names): value if isinstance(value, Given) else Given(value, key)
        for key, value in values.items()
        if value is not None
    }


def lay_over(*layers: Layer) -> Layer:
    """Stack the layers, from the lowest up."""
    merged: Layer = {}
    for layer in layers:
        cleared = {other for pair in _RIVALS for one, other in (pair, pair[::-1]) if one in layer}
        if "num_frames" in layer:  # Otherwise another model would be tested than the one that is saved.
            cleared.add("test_num_frames")
        added = {
            name: layer[name]._replace(below=merged[name]) for name in _ADDING_UP if name in layer and name in merged
        }
        merged = {name: given for name, given in merged.items() if name not in cleared} | layer | added
    return merged


def build(group: type[Group], layer: Layer) -> Group:
    """Those of the layer's settings that the group has, typed and checked. An error names them as they were given."""
    declared = declarations(group)
    with spelling_as_given(layer):
        values = {name: read_given(group, name, given) for name, given in layer.items() if name in declared}
        settings = group(**{name: value for name, value in values.items() if value is not None})
    asked_for = {name for name in values if not layer[name].file and values[name] != declared[name].default}
    for names, circumstance in settings.without_effect():
        if idle := [layer[name].spelling for name in names if name in asked_for]:
            raise InputError(f"{' and '.join(idle)} would have no effect {circumstance}")
    return settings


def take(group: type[Group], layer: Layer) -> Group:
    """Build the group, and remove its settings from the layer."""
    return build(group, {name: layer.pop(name) for name in declarations(group) if name in layer})


def read_given(group: type, name: str, given: Given) -> Any:
    """One setting's typed value, checked by itself."""
    declared = declarations(group)[name]
    if given.value is None:
        return None
    with spelling_as_given({name: given}):
        value = declared.read(given.value)
        declared.check(value)
    return [*(read_given(group, name, given.below) or ()), *value] if given.below else value


def refuse_unknown(layer: Layer, names: Collection[str], advice: str = "") -> None:
    for name, given in layer.items():
        if name not in names:
            close = difflib.get_close_matches(name, sorted(names), n=1, cutoff=0.75)
            hint = f"did you mean {close[0] if given.file else setting_name(close[0])}?" if close else advice
            raise InputError(f"unknown setting {given.spelling}{'; ' * bool(hint)}{hint}", given.file)


@contextmanager
def spelling_as_given(layer: Layer) -> Iterator[None]:
    """Messages spell the layer's settings as the user did, and an error about one from a file names that file."""
    files: list[Path] = []

    def spell(name: str) -> str | None:
        if given := layer.get(name):
            files.extend(filter(None, [given.file]))
        return given and given.spelling

    try:
        with spelling_settings(spell):
            yield
    except InputError as error:
        if error.file or not files:
            raise
        raise InputError(error.cause, files[0]) from None
