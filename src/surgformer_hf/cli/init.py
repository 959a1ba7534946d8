"""`surgformer init`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from ..labels.settings import PhaseNames
from ..project import Project
from ..project.settings_file import DEFAULT_RECIPE, FILE_NAME
from ..settings import build, setting
from .parser import Command, Flags
from .streams import shell_line

_EPILOG = """\
The folder may hold recordings and labels already. In it, and below it, no command needs flags.

example:
  surgformer init ours --phases Access Dissection Repair Closure"""


@dataclass(frozen=True, kw_only=True)
class InitSettings(PhaseNames):
    folder: Path = setting(Path(), "The current folder by default.", "DIR", positional=True)
    videos: Path | None = setting(None, "The recordings, if not in DIR/videos.", "DIR")
    labels: Path | None = setting(None, "The labels, if not in DIR/labels.", "DIR")
    encoder: str | None = setting(None, "Another than the recipe's: a Hub name or a folder.", "NAME")
    recipe: str = setting(DEFAULT_RECIPE, f"A recipe's name or file; {DEFAULT_RECIPE} by default.", "R")


COMMAND = Command([InitSettings], _EPILOG)


def run(flags: Flags) -> None:
    project = Project.create(**asdict(build(InitSettings, flags)))
    print(f"Wrote {project.folder / FILE_NAME}. Recordings go in {project.videos}, and labels in {project.labels}.")
    entering = "" if project.folder == Path() else shell_line(["cd", str(project.folder)]) + "; "
    print(f"Next: {entering}surgformer status")
