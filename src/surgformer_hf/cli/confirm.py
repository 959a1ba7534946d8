"""`surgformer confirm`."""

from .. import progress
from ..project import Project
from ..project.confirming import ConfirmSettings
from .parser import Command, Flags

_EPILOG = """\
Labels count only for the recording and the phases that they were made with. `surgformer status`
says which cases wait for your word.

examples:
  surgformer confirm op7                  what status asks about op7
  surgformer confirm --all recordings     after an archive was encoded anew
  surgformer confirm op7 --attach old7    labels/old7.csv is for op7"""

_SETTLED = {
    "recording": "its labels fit this recording",
    "gaps": "the time that its labels leave out has no phase",
    "phases": "the phases that were added do not occur in it",
}

COMMAND = Command([ConfirmSettings], _EPILOG)


def run(flags: Flags) -> int:
    settled, waiting = Project.here().confirm(**flags)
    for name, doubt in settled.items():
        print(f"{name}: confirmed that {_SETTLED[doubt]}")
    for name, problem in waiting.items():
        progress.note(f"{name}: {problem}")
    if not (settled or waiting):
        print("Nothing waits to be confirmed.")
    return int(not waiting.keys() <= settled.keys())
