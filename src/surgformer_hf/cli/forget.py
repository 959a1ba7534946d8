"""`surgformer forget`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ..project import Project
from ..project.forgetting import ForgetSettings
from ..settings import build
from .parser import Command, Flags
from .streams import report_error, say

_EPILOG = """\
It removes the case's frames, features, results, pages and clips, the earlier versions of its
labels, and the scores and the study that include it. It names what remains: the recording, label
files and models.

example:
  surgformer forget 2024/case07"""

_MODELS = """\
These models learnt from it, and keep that and its hash. Delete them with their exports and uploads, and then \
train again:"""
_REMAINING = """\
These are yours, and hold the case or name it. Delete them, or its rows in them, before the next run \
computes from them again:"""

COMMAND = Command([ForgetSettings], _EPILOG)


def run(flags: Flags) -> int:
    cases = Project.here().forget(**flags)
    removed = "these would be removed" if build(ForgetSettings, flags).dry_run else "these were removed"
    for name, forgotten in cases.items():
        say(f"{name}: {f'{removed}:' if forgotten.removed else 'nothing that was computed is stored'}", to=sys.stdout)
        _list("", forgotten.removed)
        _list(_REMAINING, forgotten.remaining)
        _list(_MODELS, forgotten.models)
        for path in forgotten.changed:
            report_error(f"{path}: was changed by someone, so it is left for you to delete")
    return int(any(forgotten.changed for forgotten in cases.values()))


def _list(heading: str, paths: Sequence[Path]) -> None:
    if paths:
        say("\n  ".join([heading, *map(str, paths)]).lstrip("\n"), to=sys.stdout)
