"""Settings from a recipe, then from YAML files, then from flags; the last to name a setting wins."""

import argparse
import difflib
import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from transformers import HfArgumentParser

from ..errors import InputError
from .data_arguments import DataArguments
from .memory.arguments import MemoryArguments, MemoryRunArguments
from .recipe_reading import RECIPES, Layer, lay_over, read_recipe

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


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)  # Without the usage text, which runs to pages.


def parse_settings(argv: Sequence[str], prog: str = "surgformer train") -> Any:
    """`RunSettings`, or `MemorySettings` where the method is "memory"."""
    first_flags = _first_flags(prog)
    chosen, flags = first_flags.parse_known_args(argv)
    layers: Layer = {}
    for recipe in chosen.recipe:
        layers = lay_over(layers, read_recipe(recipe))
    named = layers.pop("method", None)
    method = chosen.method or (named and named.value) or "clips"
    if method not in list(_METHODS):
        raise InputError(f"the method must be {' or '.join(_METHODS)}, not {method!r}", named and named.file)

    usage = "%(prog)s --recipe NAME_OR_YAML --data_dir DIR --output_dir DIR [--SETTING VALUE ...]"
    parser = _Parser(_groups(method), prog=prog, parents=[first_flags], allow_abbrev=False, usage=usage)
    known = _names(method)
    for name, (_, file) in layers.items():
        if name not in known:
            raise InputError(_explain_unknown(name, repr(name), method), file)

    # Files are turned into flags, so that both are typed and checked in one way: YAML itself reads 5e-4 as text.
    typed = {_name_of(flag) for flag in flags if flag.startswith("--")}
    values = {name: value for name, (value, _) in lay_over(layers, {}, typed).items() if value is not None}
    if method == "clips" and not torch.accelerator.is_available():
        values = {"use_cpu": True} | values | {"fp16": False}  # Without use_cpu, ranks would not find each other.

    *groups, _, unknown = parser.parse_args_into_dataclasses(
        [*_as_flags(values), *flags], return_remaining_strings=True, look_for_args_file=False
    )
    if unknown:
        raise InputError(_explain_unknown(_name_of(unknown[0]), unknown[0], method))
    return MemorySettings(*groups) if method == "memory" else RunSettings(*groups)


def _first_flags(prog: str) -> argparse.ArgumentParser:
    """Those that decide which other settings there are."""
    parser = argparse.ArgumentParser(prog, add_help=False, allow_abbrev=False)
    parser.add_argument(
        "--recipe",
        "--config",
        action="append",
        default=[],
        metavar="NAME_OR_YAML",
        help=f"A YAML file of settings or one of {', '.join(RECIPES)}. Repeat it to lay one over another.",
    )
    parser.add_argument(
        "--method", choices=_METHODS, help="; ".join(f"{name}: {job}" for name, job in _METHODS.items())
    )
    return parser


def _groups(method: str) -> list[type]:
    if method == "memory":
        return [MemoryArguments, DataArguments, MemoryRunArguments]
    # The Trainer takes seconds to import, which is much of a memory model's training.
    from .finetune.arguments import AugmentationArguments, ModelArguments
    from .finetune.training_arguments import PhaseTrainingArguments

    return [ModelArguments, DataArguments, AugmentationArguments, PhaseTrainingArguments]


def _names(method: str) -> list[str]:
    return [field.name for group in _groups(method) for field in fields(group) if field.init]


def _name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0].replace("-", "_")


def _explain_unknown(name: str, spelling: str, method: str) -> str:
    for other, job in _METHODS.items():
        if other != method and name in _names(other):
            hint = "; upload with `surgformer push`" if "hub" in name else ""
            return f"{spelling} is a setting for {job}, and would have no effect on {_METHODS[method]}{hint}"
    close = difflib.get_close_matches(name, [*_names(method), "extends", "method"], n=1, cutoff=0.75)
    return f"unknown setting {spelling}; " + (
        f"did you mean {close[0]}?" if close else "see `surgformer train --help-all`"
    )


def _as_flags(settings: dict[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, list):
            yield from (f"--{key}", *(value or [""]))
        else:
            yield f"--{key}={json.dumps(value) if isinstance(value, dict) else value}"
