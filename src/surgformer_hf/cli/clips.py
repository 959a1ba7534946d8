"""`surgformer clips`."""

from ..project import Project
from ..project.clips import ClipSettings
from .parser import Command, Flags

_EPILOG = """\
Wherever the scope is outside the body, the clips are black.

examples:
  surgformer clips --phase Clipping    (in a project)
  surgformer clips labels --videos videos --phase Clipping --output teaching
  surgformer clips --whole --videos case07.mp4 --output talk"""

COMMAND = Command([ClipSettings], _EPILOG)


def run(flags: Flags) -> int:
    return 1 if Project.here().clips(**flags).failures else 0
