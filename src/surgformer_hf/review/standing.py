"""Where a project stands, as the archive's steps show it: what is left to do, and the last check's result."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import MissingInputError
from ..project import Project
from ..project.status import Status
from ..storage.identity import file_stamp
from .workspace import Workspace

_CHECK_PICTURES = ("ribbons.png", "confusion.png", "durations.png", "confidence.png", "learning-curve.png")


class Standing:
    """It takes a read of every label, so it is worked out again only when something has changed."""

    def __init__(self, workspace: Workspace, project: Project) -> None:
        self._workspace, self._project = workspace, project
        self._version: object = None
        self._described: dict[str, Any] = {}

    def describe(self, cases_version: object) -> dict[str, Any]:
        """`cases_version` changes whenever a case, its labels or its result do."""
        workspace, project = self._workspace, self._project
        files = [path for path in (project.model_dir / "config.json", _scores_file(project)) if path.is_file()]
        if (version := (cases_version, file_stamp(files))) != self._version:
            status = Status(project, workspace.cases, workspace.labels, workspace.results)
            self._described = {
                "next": status.next_step.name,
                "labelled": status.counts["checked"] + status.counts["in progress"],
                "hasModel": status.has_model,
                "unlearnt": len(status.unlearnt),
                "unpredicted": len(status.unpredicted),
                "isCheckCurrent": status.is_check_current,
                "check": _describe_check(project),
            }
            self._version = version
        return self._described


def check_picture(project: Project, name: str) -> Path:
    if name not in _CHECK_PICTURES or not (path := project.check_dir / name).is_file():
        raise MissingInputError("The check has no such picture.")
    return path


def _scores_file(project: Project) -> Path:
    return project.check_dir / "scores.json"


def _describe_check(project: Project) -> dict[str, Any] | None:
    """The last cross-validation's result, or None if there is none that can be read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        scores = json.loads(_scores_file(project).read_bytes())
        return {
            "accuracy": scores["strict"]["accuracy"],
            "jaccard": scores["strict"]["jaccard"],
            "interval": (scores.get("intervals") or {}).get("strict", {}).get("accuracy"),
            "cases": len(scores["videos"]),
            "verdict": scores.get("verdict"),
            "warnings": scores.get("warnings", []),
            "pictures": [name for name in _CHECK_PICTURES if (project.check_dir / name).is_file()],
        }
    return None
