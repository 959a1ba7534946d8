"""What the archive screen is sent: a row for each case, what is wrong beside them, and where the project stands."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import MissingInputError, listed
from ..labels.names import name_key
from ..project import Project
from ..project.status import Status
from ..project.studying import model_test
from ..results.page.page_data import describe_phases
from ..storage.identity import sample_of
from ..study.study import EXCLUDE
from .archive_rows import CaseRow, archive_rows
from .messages import in_the_apps_words
from .suggestions import least_certain_first, suggest
from .workspace import Workspace

# Short recordings are measured within this time. For the others the page asks again.
_WAITING_SECONDS = 0.4
_CHECK_PICTURES = ("ribbons.png", "confusion.png", "durations.png", "confidence.png", "learning-curve.png")


def describe_archive(workspace: Workspace) -> dict[str, Any]:
    notes, project, records = [], workspace.project, workspace.records
    try:
        refresh_and_wait(workspace)
    except (ValueError, OSError) as error:
        notes.append(f"The list may be out of date. {error}")
    rows = least_certain_first(rows_in(workspace))
    suggestions = suggest(rows, workspace.phases)
    workspace.read_ahead(workspace.record(each["id"]) for each in suggestions)
    try:
        steps = project and _describe_steps(project, Status(project, records))
    except (ValueError, OSError) as error:
        steps = {}
        notes.append(f"Where the project stands cannot be told. {error}")
    return {
        "folder": (project.folder if project else workspace.folder.path).resolve().name,
        "videos": [str(path.resolve()) for path in records.source.videos],
        "phases": describe_phases(workspace.phases),
        "columns": team_columns(workspace),
        "rows": rows,
        "suggestions": suggestions,
        "notes": list(map(in_the_apps_words, [*notes, *map(str, records.problems), *_unused_results(workspace)])),
        "strays": records.strays,
        "project": steps,
    }


def refresh_and_wait(workspace: Workspace) -> None:
    """Look at the files again, and give new recordings a moment to be measured."""
    workspace.refresh()
    if any(map(workspace.is_pending, workspace.cases)):
        workspace.wait_for_lengths(_WAITING_SECONDS)
        workspace.refresh()


def rows_in(workspace: Workspace) -> list[CaseRow]:
    rows = archive_rows(records := workspace.cases)
    for row, record in zip(rows, records, strict=True):
        row.id, row.key = workspace.case_id(record), workspace.draft_key(record)
        row.is_pending = workspace.is_pending(record)
    return rows


def team_columns(workspace: Workspace) -> list[str]:
    """Those that describe the cases. The reason for leaving one out is shown in its own way."""
    return [heading for heading in workspace.records.columns if name_key(heading) != EXCLUDE]


def check_picture(project: Project, name: str) -> Path:
    if name not in _CHECK_PICTURES or not (path := project.check_dir / name).is_file():
        raise MissingInputError("The test has no such picture.")
    return path


def _describe_steps(project: Project, status: Status) -> dict[str, Any]:
    test, scores = model_test(status), status.check_scores
    return {
        "next": status.next_step.name,
        "labelled": sum(record.for_training is not None for record in status.cases),
        "hasModel": status.has_model,
        "whyRetrain": status.why_retrain,
        "unpredicted": len(status.unpredicted),
        "isCheckCurrent": status.is_check_current,
        "check": test
        and {
            "accuracy": test.accuracy,
            "interval": test.interval,
            "cases": test.cases,
            "jaccard": scores["strict"].get("jaccard"),
            "verdict": scores.get("verdict"),
            "warnings": list(map(in_the_apps_words, scores.get("warnings", []))),
            "pictures": [name for name in _CHECK_PICTURES if (project.check_dir / name).is_file()],
        },
    }


def _unused_results(workspace: Workspace) -> Iterator[str]:
    """Outside a project they suggest a wrong folder. In one, they are what a recording that was moved away left."""
    if workspace.project or workspace.records.results is None:
        return
    used = {sample_of(record.result.recording or record.result.name) for record in workspace.records if record.result}
    if unused := [
        each.name for each in workspace.records.results if sample_of(each.recording or each.name) not in used
    ]:
        yield f"These results belong to none of the recordings here: {listed(unused)}"
