"""The flags of the commands that take a recipe. There are hundreds, so `--help` shows a few, and needs no torch."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..training.recipe_files import MemorySettings, RunSettings

DATA_FLAGS = {
    "--recipe NAME_OR_YAML": "few-videos, cholec80 or another, or a file of settings",
    "--data_dir DIR": "holds videos/ and labels/, or is a public data set as it unpacks",
    "--videos_dir DIR": "the recordings, if they are elsewhere",
    "--labels_dir DIR": "the labels, if they are elsewhere",
    "--phases NAME...": "your own phases, in order",
    "--dataset NAME": "or a public data set, such as cholec80, for its phases and splits",
    "--model_name_or_path MODEL": "the starting weights, or a memory model's encoder",
    "--frame_interval S": "seconds between the frames that the model sees",
    "--crop_margin BOOL": "whether to cut away the black margin around the picture",
    "--cache_dir DIR": "where frames and features are kept for the next run",
}


def add_help_all(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--help-all", action="store_true", help="show every setting of the recipe's method")


def show_in_help(parser: argparse.ArgumentParser, flags: Mapping[str, str]) -> None:
    """List settings as `FLAG METAVAR`, and leave them to the recipe's parser."""
    lines = [f"{flag:30}  {purpose}" for flag, purpose in flags.items()]
    parser.add_argument_group("main settings", "\n".join(lines))


def read_settings(
    parser: argparse.ArgumentParser, argv: Sequence[str], prog: str, added: Sequence[str] = ()
) -> "RunSettings | MemorySettings":
    """From all flags that are not the parser's own, over the project's settings if there is one."""
    own, others = parser.parse_known_args(argv)

    from ..project import find_project
    from ..training.recipe_files import parse_settings

    flags = [*others, *added, *(["--help"] if own.help_all else [])]
    project = find_project()
    return project.run_settings(flags, prog) if project else parse_settings(flags, prog)
