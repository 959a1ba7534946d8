"""`surgformer init`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..project import Project
from ..project.settings_file import DEFAULT_RECIPE, FILE_NAME
from . import command_parser

_EPILOG = """\
The folder may hold recordings and labels already. In it, and below it, no command needs flags.

example:
  surgformer init ours --phases Access Dissection Repair Closure"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("init", _EPILOG)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="the current folder by default")
    add("--phases", nargs="+", metavar="NAME", help="in their usual order; by default, those that `review` last used")
    add("--dataset", metavar="NAME", help="or a public data set, such as cholec80")
    add("--videos", type=Path, metavar="DIR", help="the recordings, if not in DIR/videos")
    add("--labels", type=Path, metavar="DIR", help="the labels, if not in DIR/labels")
    add("--encoder", metavar="NAME", help="another than the recipe's: a Hub name or a folder")
    add("--recipe", default=DEFAULT_RECIPE, metavar="R", help="a recipe's name or file (default: %(default)s)")
    project = Project.create(**vars(parser.parse_args(argv)))
    print(f"Wrote {project.folder / FILE_NAME}. Recordings go in {project.videos}, and labels in {project.labels}.")
    entering = "" if project.folder == Path() else f"cd {shlex.quote(str(project.folder))} && "
    print(f"Next: {entering}surgformer status")
