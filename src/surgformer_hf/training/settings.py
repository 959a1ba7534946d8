"""The settings of a training run: a recipe's, under a project's, under those of the call."""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, fields
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ..errors import InputError, MissingInputError, setting_name
from ..runtime.run_options import LaterFrames
from ..settings import Given, Layer, Settings, build, declarations, keywords, lay_over, refuse_unknown, setting
from ..settings.files import read_layer
from ..settings.merging import spelling_as_given
from .data_arguments import DataArguments
from .finetune.arguments import AugmentationArguments, ModelArguments
from .memory.arguments import MemoryArguments, MemoryRunArguments

if TYPE_CHECKING:
    from transformers import HfArgumentParser

    from .finetune.training_arguments import SurgformerTrainingArguments

RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.yaml"))}

_JOBS = {"clips": "fine-tuning Surgformer", "memory": "training a memory model"}


@dataclass(frozen=True, kw_only=True)
class RecipeChoice(Settings):
    """The settings that decide which others there are."""

    recipe: list[str] = setting([], "few-videos, cholec80 or another, or a YAML file; may be repeated.", "R")
    method: Literal["clips", "memory"] = setting("clips", "clips for Surgformer, or memory; a recipe names its own.")


@dataclass(frozen=True, kw_only=True)
class Plan(LaterFrames):
    """What a cross-validation is asked to do."""

    videos: list[str] = setting(["all"], "Names, numbers, ranges or subfolders; all by default.", "V", one_call=True)
    folds: int | None = setting(None, "5 by default, or one for each operation if there are fewer.")
    seeds: int = setting(1, "Repeats, each with its own folds and training.", "K", within=(1, 100))
    fold: int | None = setting(None, "Run only this one, from 1; the last job writes the scores.", "K", one_call=True)
    by: str | None = setting(None, "Also by group: a column of cases.csv, or subfolder.", "COLUMN")
    case_table: Path | None = setting(
        None, "That table, if it is not the project's or beside the videos.", "CSV", rare=True, one_call=True
    )
    keeps_earlier: bool = False
    """Whether another run's results in the folder move to `earlier/`, where they would be refused."""

    def without_effect(self) -> Iterator[tuple[list[str], str]]:
        if not self.by:
            yield ["case_table"], f"without {setting_name('by')}"


class RunSettings(NamedTuple):
    model: ModelArguments
    data: DataArguments
    training: "SurgformerTrainingArguments"


class MemorySettings(NamedTuple):
    model: MemoryArguments
    data: DataArguments
    training: MemoryRunArguments


MEMORY_GROUPS = (MemoryArguments, DataArguments, MemoryRunArguments)
CLIP_GROUPS = (ModelArguments, DataArguments, AugmentationArguments)
"""The Trainer's own arguments are apart, as they need torch."""
TRAINING_GROUPS = (RecipeChoice, DataArguments, MemoryRunArguments, MemoryArguments, *CLIP_GROUPS)


def run_settings(*below: Layer, **settings: Any) -> Any:
    """`RunSettings`, or `MemorySettings` where the method is "memory". The layers `below` lie over the recipe."""
    layer = with_recipe(lay_over(*below, keywords(settings, declarations(*TRAINING_GROUPS))))
    method = build(RecipeChoice, layer).method
    refuse_other_settings(layer, method)
    if method == "memory":
        return MemorySettings(
            build(MemoryArguments, layer), build(DataArguments, layer), build(MemoryRunArguments, layer)
        )
    return RunSettings(build(ModelArguments, layer), build(DataArguments, layer), _trainer_arguments(layer))


def with_recipe(layer: Layer) -> Layer:
    """The layer, over the recipes that it names."""
    names, given = build(RecipeChoice, layer).recipe, layer.get("recipe")
    return lay_over(*(read_recipe(name, given and given.file) for name in names), layer)


def read_recipe(name: str, named_in: Path | None = None, seen: tuple[Path, ...] = ()) -> Layer:
    """One of ours by its name, or a YAML file, which may extend another."""
    path = RECIPES.get(name, named_in.parent / name if named_in else Path(name))
    if not path.is_file():
        raise MissingInputError(f"recipe {name} is no file, nor one of {', '.join(RECIPES)}", named_in)
    if path.resolve() in seen:
        raise InputError("extends itself", path)
    layer = read_layer(path, declarations(*TRAINING_GROUPS))
    parent = layer.pop("extends", Given(None, "")).value
    return lay_over(read_recipe(str(parent), path, (*seen, path.resolve())) if parent else {}, layer)


def refuse_other_settings(layer: Layer, method: str, also_known: Collection[str] = ()) -> None:
    """Refuse the first setting that the method lacks, and say if it is the other method's.

    Args:
        also_known: Further names to suggest for a mistyped one.
    """
    known, (other,) = _names(method), _JOBS.keys() - {method}
    for name in (name for name in layer if name not in known):
        if name in _names(other):
            advice = "; upload with `surgformer push`" if "hub" in name else ""
            cause = f"is a setting for {_JOBS[other]}, and would have no effect on {_JOBS[method]}{advice}"
            raise InputError(f"{layer[name].spelling} {cause}", layer[name].file)
        refuse_unknown(
            {name: layer[name]}, {*known, *also_known, "encoder", "extends"}, "see `surgformer train --help-all`"
        )


@cache
def trainer_parser() -> "HfArgumentParser":
    """It reads the Trainer's own arguments, whose types change with each release of transformers."""
    from transformers import HfArgumentParser

    from .finetune.training_arguments import SurgformerTrainingArguments

    class Parser(HfArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise InputError(message.partition(": ")[2])

    return Parser(SurgformerTrainingArguments, usage="", add_help=False, allow_abbrev=False)


def _names(method: str) -> set[str]:
    if method == "memory":
        return {*declarations(RecipeChoice, *MEMORY_GROUPS)}
    return {*declarations(RecipeChoice, *CLIP_GROUPS), *(_trainer_names() if find_spec("transformers") else ())}


def _trainer_names() -> list[str]:
    (arguments,) = trainer_parser().dataclass_types
    return [field.name for field in fields(arguments) if field.init]


def _trainer_arguments(layer: Layer) -> "SurgformerTrainingArguments":
    import torch

    augmentation = asdict(build(AugmentationArguments, layer))
    given = [name for name in _trainer_names() if name in layer and name not in augmentation]
    values = {name: value for name in given if (value := _trainer_value(name, layer[name])) is not None}
    if "fp16" in values and layer["fp16"].file and not torch.accelerator.is_available():
        del values["fp16"]
    (arguments,) = trainer_parser().dataclass_types
    with spelling_as_given(layer):
        return arguments(**values, **augmentation)


def _trainer_value(name: str, given: Given) -> Any:
    if (value := given.value) is None:
        return None
    if isinstance(value, list | tuple):
        words = [f"--{name}", *map(str, value)]
    else:
        words = [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]
    try:
        parsed, surplus = trainer_parser().parse_known_args(words)
    except InputError as error:
        raise InputError(f"{given.spelling}: {error.cause}", given.file) from None
    if surplus:
        raise InputError(f"{given.spelling} takes one value, not a list", given.file)
    return getattr(parsed, name)
