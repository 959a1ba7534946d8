"""Settings from a recipe, then from YAML files, then from flags; the last to name a setting wins."""

import argparse
import difflib
import json
import re
import types
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, Field, fields
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin, get_type_hints

from ..errors import InputError
from .data_arguments import DataArguments
from .flags import FlagParser
from .memory.arguments import MemoryArguments, MemoryRunArguments
from .recipe_reading import RECIPES, Layer, Setting, as_bool, lay_over, name_of_flag, read_recipe

if TYPE_CHECKING:
    from .finetune.arguments import AugmentationArguments, ModelArguments
    from .finetune.training_arguments import PhaseTrainingArguments

_METHODS = {"clips": "fine-tuning Surgformer", "memory": "training a memory model"}


class RunSettings(NamedTuple):
    model: "ModelArguments"
    data: DataArguments
    augmentation: "AugmentationArguments"
    training: "PhaseTrainingArguments"


class MemorySettings(NamedTuple):
    model: MemoryArguments
    data: DataArguments
    training: MemoryRunArguments


class Defaults(NamedTuple):
    """What a project lays under the flags, from the lowest up. A flag may name another recipe."""

    base: Layer
    recipe: Layer
    settings: Layer


class _Parser(FlagParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)  # Without the usage text, which runs to pages.


def parse_settings(argv: Sequence[str], prog: str = "surgformer train", defaults: Defaults | None = None) -> Any:
    """`RunSettings`, or `MemorySettings` where the method is "memory"."""
    chosen, flags = _add_first_flags(_Parser(add_help=False)).parse_known_args(argv)
    base, recipe, settings = defaults or Defaults({}, {}, {})
    layers = reduce(lay_over, [base, *(map(read_recipe, chosen.recipe) if chosen.recipe else [recipe]), settings])
    named = layers.pop("method", None)
    method = chosen.method or (named and named.value) or "clips"
    if method not in list(_METHODS):
        raise InputError(f"the method must be {' or '.join(_METHODS)}, not {method!r}", named and named.file)

    known = _names(method)
    for name, (_, file) in layers.items():
        if name not in known:
            raise InputError(_explain_unknown(name, repr(name), method), file)
    layers = lay_over(layers, {}, {name_of_flag(flag) for flag in flags if flag.startswith("--")})
    if method == "clips":
        layers = _suited_to_device(layers)

    # Files are turned into flags, so that both are typed and checked in one way: YAML itself reads 5e-4 as text.
    parser = _parser(method, prog)
    values = argparse.Namespace()
    for name, setting in layers.items():
        _parse_setting(parser, name, setting, values)
    if unknown := parser.parse_known_args(flags, values)[1]:
        raise InputError(_explain_unknown(name_of_flag(unknown[0]), unknown[0], method))
    groups = [group(**{each.name: getattr(values, each.name) for each in _fields(group)}) for group in _groups(method)]
    return MemorySettings(*groups) if method == "memory" else RunSettings(*groups)


def parse_data_settings(layer: Layer) -> DataArguments:
    """Only those of the settings that say which cases there are. No method's code is imported for it."""
    parser, values = _Parser(), argparse.Namespace()
    _add_fields(parser, DataArguments)
    parser.parse_args([], values)
    for field in _fields(DataArguments):
        if field.name in layer:
            _parse_setting(parser, field.name, layer[field.name], values)
    return DataArguments(**vars(values))


def _parse_setting(parser: argparse.ArgumentParser, name: str, setting: Setting, values: argparse.Namespace) -> None:
    if setting.value is None:
        return
    try:
        if parser.parse_known_args(list(_as_flags(name, setting.value)), values)[1]:
            raise InputError("takes one value, not a list")
    except InputError as error:
        raise InputError(f"{name}: {re.sub(r'^argument [^ ]+: ', '', error.cause)}", setting.file) from None


def _suited_to_device(layers: Layer) -> Layer:
    import torch

    if torch.accelerator.is_available():
        return layers
    # Without use_cpu, ranks would not find each other.
    return {"use_cpu": Setting("true", None)} | layers | {"fp16": Setting("false", None)}


def _parser(method: str, prog: str) -> argparse.ArgumentParser:
    options: dict[str, Any] = {"prog": prog, "usage": "%(prog)s [--recipe NAME_OR_YAML] [--SETTING VALUE ...]"}
    if method == "memory":
        parser = _add_first_flags(_Parser(**options))
        for group in _groups(method):
            _add_fields(parser, group)
        return parser
    from transformers import HfArgumentParser

    class TrainerParser(HfArgumentParser, _Parser):
        pass

    return _add_first_flags(TrainerParser(_groups(method), **options))


def _add_first_flags(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """Those that decide which other settings there are."""
    parser.add_argument(
        "--recipe",
        action="append",
        default=[],
        metavar="NAME_OR_YAML",
        help=f"A YAML file of settings or one of {', '.join(RECIPES)}. Repeat it to lay one over another.",
    )
    jobs = "; ".join(f"{name}: {job}" for name, job in _METHODS.items())
    parser.add_argument("--method", choices=_METHODS, help=jobs)
    return parser


def _add_fields(parser: argparse.ArgumentParser, group: type) -> None:
    """As `HfArgumentParser` does. Importing that takes longer than all the rest of training a memory model again."""
    hints = get_type_hints(group)
    for field in _fields(group):
        kind, options = hints[field.name], dict(field.metadata)
        if get_origin(kind) in (types.UnionType, Union):
            kind = get_args(kind)[0]
        if get_origin(kind) is list:
            kind, options["nargs"] = get_args(kind)[0], "+"
        elif get_origin(kind) is Literal:
            kind, options["choices"] = str, get_args(kind)
        elif kind is bool:
            kind, options["nargs"], options["const"] = as_bool, "?", True
        flags = dict.fromkeys([f"--{field.name}", f"--{field.name.replace('_', '-')}", *options.pop("aliases", ())])
        default = field.default if field.default_factory is MISSING else field.default_factory()
        parser.add_argument(*flags, type=kind, default=default, **options)


def _groups(method: str) -> list[type]:
    if method == "memory":
        return [MemoryArguments, DataArguments, MemoryRunArguments]
    from .finetune.arguments import AugmentationArguments, ModelArguments
    from .finetune.training_arguments import PhaseTrainingArguments

    return [ModelArguments, DataArguments, AugmentationArguments, PhaseTrainingArguments]


def _fields(group: type) -> list[Field[Any]]:
    return [field for field in fields(group) if field.init]


def _names(method: str) -> list[str]:
    return [field.name for group in _groups(method) for field in _fields(group)]


def _explain_unknown(name: str, spelling: str, method: str) -> str:
    for other, job in _METHODS.items():
        if other != method and name in _names(other):
            hint = "; upload with `surgformer push`" if "hub" in name else ""
            return f"{spelling} is a setting for {job}, and would have no effect on {_METHODS[method]}{hint}"
    close = difflib.get_close_matches(name, [*_names(method), "extends", "method", "encoder"], n=1, cutoff=0.75)
    hint = f"did you mean {close[0]}?" if close else "see `surgformer train --help-all`"
    return f"unknown setting {spelling}; {hint}"


def _as_flags(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], list):
        for each in value:
            yield from _as_flags(name, each)
    elif isinstance(value, list):
        yield from (f"--{name}", *(value or [""]))
    else:
        yield f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"
