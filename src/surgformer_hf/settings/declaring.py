"""How a setting is declared, and how its values are read and checked."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ..errors import InputError, setting_name

REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "<required>"})()
"""The default of a setting that must be given."""

_TRUTH = dict.fromkeys(("true", "yes", "t", "y", "1"), True) | dict.fromkeys(("false", "no", "f", "n", "0"), False)
_NUMBERS_AND_RANGES = re.compile(r"\d+(-\d+)?(\s+\d+(-\d+)?)+")

Group = TypeVar("Group", bound="Settings")


@dataclass(frozen=True)
class Declared:
    """All that is declared of one setting.

    Attributes:
        metavar: What stands for its value in a command's help.
        within: The least and the greatest value, both allowed.
        above: A value that it must exceed.
        count: The exact length of a list, or of each list in a list of lists.
        positional: On the command line it has no flag.
        repeated: Its flag takes one value each time, so that a positional argument may follow.
        rare: Only `--help-all` lists it.
        one_call: It says what one call is to do, and so is no key of `surgformer.yaml`.
        kind: Its type, without `| None`.
    """

    default: Any
    help: str
    metavar: str | None = None
    choices: Collection[Any] = ()
    within: tuple[float, float] | None = None
    above: float | None = None
    count: int | None = None
    positional: bool = False
    repeated: bool = False
    rare: bool = False
    one_call: bool = False
    name: str = ""
    kind: Any = str

    @property
    def depth(self) -> int:
        """0 for one value, 1 for a list, and 2 for a list of lists."""
        return len(list(_nested_types(self.kind))) - 1

    @property
    def item_kind(self) -> type:
        *_, innermost = _nested_types(self.kind)
        return str if get_origin(innermost) is Literal else innermost

    @property
    def demand(self) -> str | None:
        """What each value must be, beyond its type."""
        if self.choices:
            return f"one of {', '.join(map(str, self.choices))}"
        if self.within:
            least, most = self.within
            return f"at least {least:.10g}" if most == math.inf else f"from {least:.10g} to {most:.10g}"
        return None if self.above is None else f"above {self.above:.10g}"

    def read(self, value: Any) -> Any:
        """The typed value of text, of a Python value, or of lists of those. Each is read as its text would be."""
        return self._read(value, self.depth)

    def check(self, value: Any) -> None:
        if value is REQUIRED:
            raise InputError(f"{setting_name(self.name)} is required")
        for row in () if value is None else [[value]] if self.depth == 0 else [value] if self.depth == 1 else value:
            if self.count and len(row) != self.count:
                raise InputError(f"{setting_name(self.name)} takes {self.count} values, not {len(row)}")
            for item in row:
                if not self._allows(item):
                    raise self._refusal(self.demand, item)

    def _allows(self, item: Any) -> bool:
        if self.choices:
            return item in self.choices
        if self.within:
            return self.within[0] <= item <= self.within[1]
        return self.above is None or self.above < item < math.inf

    def _read(self, value: Any, depth: int) -> Any:
        is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        if depth == 0:
            if is_several:
                raise InputError(f"{setting_name(self.name)} takes one value, not a list")
            return self._read_text(os.fspath(value) if isinstance(value, os.PathLike) else str(value))
        if isinstance(value, Mapping):
            items = self._items_of_mapping(value, depth)
        else:
            items = list(value) if is_several else self._words(value)
        if depth == 2 and items and not any(isinstance(item, list | tuple) for item in items):
            items = [items]
        if depth == 1 and any(isinstance(item, list | tuple | Mapping) for item in items):
            name = setting_name(self.name)
            raise InputError(f"{name} must be a plain list, such as [first, second]; quote a name that has a colon")
        return [self._read(item, depth - 1) for item in items if item != ""]

    def _items_of_mapping(self, mapping: Mapping[Any, Any], depth: int) -> list[Any]:
        """`{"a": "b"}` stands for `a=b`, and `{"a": ["b", "c"]}` for `a b c`, where the flag takes that form."""
        pairs = {key: value if isinstance(value, list | tuple) else [value] for key, value in mapping.items()}
        if depth == 2:
            return [[key, *values] for key, values in pairs.items()]
        if "=" not in (self.metavar or ""):
            return [mapping]
        return [f"{key}={'' if value is None else value}" for key, values in pairs.items() for value in values]

    def _words(self, value: Any) -> list[Any]:
        """One value where a list is expected. It is split only where a name with spaces cannot be meant."""
        if not isinstance(value, str):
            return [value]
        if self.choices or self.item_kind in (int, float):
            return re.split(r"[,\s]+", value)
        return value.split() if self.item_kind is str and _NUMBERS_AND_RANGES.fullmatch(value) else [value]

    def _read_text(self, text: str) -> Any:
        kind = self.item_kind
        if kind is bool:
            if text.lower() not in _TRUTH:
                raise self._refusal("true or false", text)
            return _TRUTH[text.lower()]
        if kind is Path:
            return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for a name such as ~draft.
        if kind is str:
            return next((choice for choice in self.choices if choice == text.lower()), text)
        try:
            return kind(text)
        except ValueError:
            raise self._refusal("a whole number" if kind is int else "a number", text) from None

    def _refusal(self, demand: str | None, value: Any) -> InputError:
        shown = f"{value:.10g}" if isinstance(value, float) else repr(value)
        return InputError(f"{setting_name(self.name)} must be {demand}, not {shown}")


def setting(default: Any, help: str, metavar: str | None = None, **rules: Any) -> Any:
    """Declare a field of a `Settings` class. The `rules` are attributes of `Declared`.

    Its type is bool, int, float, str, Path or a Literal; a list of those, or a list of such lists; any with `| None`.
    """
    return _as_field(Declared(default, help, metavar, **rules))


def like(group: type["Settings"], name: str, **changes: Any) -> Any:
    """Declare a setting as another one is, such as the rate of predictions like that of labels."""
    return _as_field(replace(declarations(group)[name], **changes))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings. Groups combine by inheritance, so each `__post_init__` calls its parent's."""

    def __post_init__(self) -> None:
        for name, declared in declarations(type(self)).items():
            declared.check(getattr(self, name))

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        """The settings that the others make pointless, and the circumstance. A call that gives one is refused."""
        return iter(())

    @property
    def places(self) -> Sequence[Path] | None:
        """A command's inputs and its output, if these settings name them all and so can do without a project."""
        return None

    def part(self, group: type[Group], **others: Any) -> Group:
        """The settings that `group` shares with these, as an instance of it."""
        shared = declarations(group).keys() & declarations(type(self)).keys()
        return group(**{name: getattr(self, name) for name in shared} | others)


def declarations(*groups: type) -> dict[str, Declared]:
    """By name. Of two groups that have one name, the first counts."""
    return _declarations(groups)


@cache
def _declarations(groups: tuple[type, ...]) -> dict[str, Declared]:
    found: dict[str, Declared] = {}
    for group in groups:
        hints = get_type_hints(group)
        for each in fields(group):
            if declared := each.metadata.get("declared"):
                kind = _without_none(hints[each.name])
                *_, innermost = _nested_types(kind)
                choices = get_args(innermost) if get_origin(innermost) is Literal else declared.choices
                found.setdefault(each.name, replace(declared, name=each.name, kind=kind, choices=choices))
    return found


def _as_field(declared: Declared) -> Any:
    metadata = {"declared": declared}
    if isinstance(declared.default, list):
        return field(default_factory=declared.default.copy, metadata=metadata)
    return field(default=declared.default, metadata=metadata)


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (UnionType, Union):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind


def _nested_types(kind: Any) -> Iterator[Any]:
    yield kind
    if get_origin(kind) in (list, Sequence):
        yield from _nested_types(get_args(kind)[0])
