"""What the study screen is sent: the report that the page has too, and the spot checks, which name their cases."""

import tempfile
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ..errors import InputError, MissingInputError, spelling_settings
from ..project import Project
from ..project.status import Status
from ..project.studying import model_test
from ..records import Record
from ..study.group import Group
from ..study.page import report_html
from ..study.prose import spot_check_progress
from ..study.settings import StudySettings
from ..study.study import Study
from .archive_screen import refresh_and_wait, team_columns
from .messages import in_the_apps_words
from .workspace import Workspace

_FIRST_DRAW, _FURTHER_DRAW = 20, 10

_drawing = threading.Lock()  # Matplotlib's style is one for the whole process.


def describe_study(workspace: Workspace, by: str | None, over: str | None) -> dict[str, Any]:
    """None stands for the project's choice, and "" for no column. With a column that will not do, it has an `error`."""
    refresh_and_wait(workspace)
    project = workspace.project
    usual = project.settle(StudySettings, {})[1] if project else StudySettings()
    choice = {"by": (usual.by or "") if by is None else by, "over": (usual.over or "") if over is None else over}
    described = choice | {
        "columns": team_columns(workspace),
        "isProject": project is not None,
        "isPending": any(map(workspace.is_pending, workspace.cases)),
    }
    try:
        test = model_test(Status(project, workspace.records)) if project else None
        with spelling_settings({"over": "“Over”"}.get):
            study = Study(workspace.records, choice["by"], choice["over"], test)
    except InputError as error:
        return described | {"error": in_the_apps_words(str(error))}
    workspace.read_ahead(record for group in study.groups for record in group.due)
    count = _next_draw(study)
    return described | {
        "by": study.by or "",
        "report": report_html(study, {name: f"study/{name}.svg?{urlencode(choice)}" for name in study.figures}),
        "groups": [_describe_group(workspace, study, group) for group in study.groups],
        "draw": {
            "count": count,
            "isFurther": count > _FIRST_DRAW,
            "new": sum(len(group.undrawn(count)) for group in study.groups),
        },
        "leftOut": [{"name": case, "reason": in_the_apps_words(reason)} for case, reason, _ in study.left_out],
    }


def study_figure(workspace: Workspace, name: str, by: str | None, over: str | None) -> bytes:
    from ..study.figures import save_figure  # Matplotlib is slow to import.

    if name not in (study := Study(workspace.records, by, over)).figures:
        raise MissingInputError("The study has no such figure.")
    with _drawing, tempfile.TemporaryDirectory() as folder:
        save_figure(study, path := Path(folder, f"{name}.svg"))
        return path.read_bytes()


def save_study(project: Project, by: str, over: str) -> dict[str, str]:
    with _drawing:
        return {"folder": str(project.write_study(by=by, over=over).page.parent.resolve())}


def _next_draw(study: Study) -> int:
    """How many spot checks each group is to have: enough to start with, or else some more than the fewest."""
    fewest = min((len(group.spot_checks) + len(group.due) for group in study.groups if group.predicted), default=0)
    lacks_first = any(group.undrawn(_FIRST_DRAW) for group in study.groups)
    return _FIRST_DRAW if lacks_first else fewest + _FURTHER_DRAW


def _describe_group(workspace: Workspace, study: Study, group: Group) -> dict[str, Any]:
    def link(record: Record) -> dict[str, str]:
        return {"id": workspace.case_id(record), "name": record.name}

    return {
        "name": group.name,
        "progress": in_the_apps_words(spot_check_progress(study, group)),
        "drawn": len(group.drawn),
        "due": list(map(link, group.due)),
    }
