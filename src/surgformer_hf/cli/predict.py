"""`surgformer predict`."""

import sys

from ..errors import counted
from ..progress import reporting_to
from ..project import Project
from ..project.predicting import PredictSettings
from .parser import Command, Flags
from .streams import report_error, say
from .terminal import Terminal

_EPILOG = """\
examples (a rerun skips what is finished):
  surgformer predict        in a project: its recordings, with its model, into predicted/
  surgformer predict archive --model my-model --output labelled"""

COMMAND = Command([PredictSettings], _EPILOG)


def run(flags: Flags) -> int:
    with reporting_to(_Aside()):
        outcome = Project.here().predict_files(lambda table: say(table, to=sys.stdout), **flags)
    if outcome.failures and (cases := len(outcome.results) + len(outcome.failures)) > 1:
        report_error(f"{counted(len(outcome.failures), 'error', 'errors')} among {cases} cases; all else is finished")
    return 1 if outcome.failures else 0


class _Aside(Terminal):
    """Standard output has only the tables that were written, for the next program to read."""

    def say(self, text: str) -> None:
        say(text)
