"""Write docs/reference/settings.md from the settings' declarations. A test holds the page to them."""

from argparse import SUPPRESS
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path

from surgformer_hf.cli import COMMANDS, command_module
from surgformer_hf.labels.settings import LabelSettings
from surgformer_hf.project.settings_file import ProjectKeys
from surgformer_hf.settings import REQUIRED, Declared, declarations
from surgformer_hf.training.settings import trainer_parser

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "settings.md"

_HEAD = """\
# Settings

<!-- Written by scripts/write_settings_page.py, from the declarations in the source. -->

`label_fps` here is `--label-fps` or `--label_fps` to a command, a key of [`surgformer.yaml`](../project.md#settings),
and a keyword of `Project`'s methods. Those marked * belong to one call, and are no keys. A setting that is true or
false is also given as `--NAME` or `--no-NAME`. A repeated flag adds to a list; of any other, the last wins.

Other spellings: `output` and `output_dir` stand for each other, `encoder` for `model_name_or_path`, and `cases` for
`case_table`. `fps`, `labels_fps` and `reference_fps` stand for `label_fps`, and so on for the other `label_` settings.
"""


def page() -> str:
    sections = [_HEAD, *_section("A project's own keys", declarations(ProjectKeys).values())]
    shown: dict[tuple[str, str], str] = {}
    sections += _section("Labels", declarations(LabelSettings).values(), shown)
    for name in COMMANDS:
        sections += _section(f"`{name}`", command_module(name).COMMAND.settings.values(), shown)
    return "\n".join([*sections, *_trainer_section()])


def _section(
    title: str, settings: Iterable[Declared], shown: dict[tuple[str, str], str] | None = None
) -> Iterator[str]:
    """A setting is described where it first occurs, and only named after that."""
    shown = {} if shown is None else shown
    rows, elsewhere = [], dict[str, list[str]]()
    for declared in settings:
        if (first := shown.setdefault((declared.name, declared.help), title)) == title:
            rows.append(_row(declared))
        else:
            elsewhere.setdefault(first, []).append(declared.name)
    yield f"## {title}\n"
    if rows:
        yield "\n".join(["| Setting | Meaning | Default |", "|---|---|---|", *rows, ""])
    if elsewhere:
        parts = [_as_under(first, names, shown) for first, names in elsewhere.items()]
        yield f"Also {'; '.join(parts)}.\n"


def _as_under(title: str, names: list[str], shown: dict[tuple[str, str], str]) -> str:
    others = [name for (name, _), first in shown.items() if first == title and name not in names]
    if len(others) >= len(names):
        return f"{_listed(names)}, as for {title}"
    return f"those of {title}" + (f", but for {_listed(others)}" if others else "")


def _row(declared: Declared) -> str:
    name = declared.metavar if declared.positional else f"`{declared.name}`{'*' * declared.one_call}"
    limits = f" ({declared.demand.capitalize()}.)" if declared.within and declared.within[1] < 1000 else ""
    default = declared.default
    has_default = not isinstance(default, list | tuple) and default not in (None, REQUIRED, False)
    return f"| {name} | {declared.help}{limits} | {str(default).lower() if has_default else ''} |"


def _trainer_section() -> Iterator[str]:
    (arguments,) = trainer_parser().dataclass_types
    ours = [
        field for field in fields(arguments) if field.name in arguments.__annotations__ and "help" in field.metadata
    ]
    ours = [field for field in ours if field.metadata["help"] != SUPPRESS]  # Those have a section of their own.
    yield "## The Trainer\n"
    yield "For Surgformer, `train` also takes any of transformers' `TrainingArguments`. These are new, or differ:\n"
    rows = [f"| `{each.name}` | {each.metadata['help']} | {each.default or ''} |" for each in ours]
    yield "\n".join(["| Setting | Meaning | Default |", "|---|---|---|", *rows, ""])


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
