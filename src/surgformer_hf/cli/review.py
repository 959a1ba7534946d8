"""`surgformer review`."""

import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..errors import counted
from ..project import Project
from ..review.server import Server
from ..review.settings import ReviewSettings, settle_review
from ..review.workspace import Workspace
from .parser import Command, Flags
from .streams import say

_EPILOG = """\
examples:
  surgformer review        in a project, where it also trains, tests and predicts
  surgformer review videos --labels labels --phases Access Dissection Closure
  surgformer review videos --labels labels --results predicted"""

COMMAND = Command([ReviewSettings], _EPILOG)


def run(flags: Flags) -> None:
    with open_server(flags) as server:
        server.run()


@contextmanager
def open_server(flags: Flags) -> Iterator[Server]:
    """Everything short of answering requests."""
    settings, sources = settle_review(Project.here(), flags)
    with closing(Workspace(sources)) as workspace, closing(Server(workspace, settings.port)) as server:
        cases = counted(len(workspace.cases), "case", "cases")
        say(f"{cases}; labels are saved in {workspace.folder.path}. Ctrl-C stops.")
        say(server.address, to=sys.stdout)
        if settings.browser:
            # Some browsers' commands return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        yield server
