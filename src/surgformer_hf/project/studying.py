"""A project's `study`, its draw of spot checks, and leaving a case out."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import progress
from ..cases.table import write_cell
from ..errors import InputError
from ..study.settings import StudySettings
from ..study.study import EXCLUDE, ModelTest, Study
from .status import Status

if TYPE_CHECKING:
    from .project import Project


class Studied(NamedTuple):
    study: Study
    content: dict[str, Any]
    """What `study.json` holds."""
    page: Path


def study(project: "Project", settings: StudySettings) -> Studied:
    from ..study.folder import save_study  # Matplotlib is slow to import.
    from ..study.page import PAGE_NAME

    project.require_file()
    records = project.records()
    if settings.spot_checks:
        draw_spot_checks(project, Study(records, settings.by, settings.over), settings.spot_checks)
        records.refresh()
    found = Study(records, settings.by, settings.over, model_test(Status(project, records)))
    for problem in records.problems:
        progress.note(str(problem))
    if not found.groups:
        reasons = "".join(f"{reason} ({count}); " for reason, count in found.reasons)
        raise InputError(
            f"no case counts yet: {reasons}check one with `surgformer review`, or run `surgformer predict`"
        )
    folder = settings.output or project.study_dir
    return Studied(found, save_study(found, folder), folder / PAGE_NAME)


def draw_spot_checks(project: "Project", study: Study, count: int) -> None:
    if new := [record for group in study.groups for record in group.undrawn(count)]:
        study.draw.adding(record.case.identity(wait=False) for record in new).save(project.folder)


def leave_out(project: "Project", case: str, reason: str) -> None:
    records = project.records(measure=False)
    write_cell(project.table_file, records.cases, records.named(case).name, EXCLUDE, " ".join(reason.split()))


def model_test(status: Status) -> ModelTest | None:
    """The last cross-validation's result, if there is one that can be read."""
    scores = status.check_scores
    with suppress(LookupError, TypeError, ValueError):
        low, high = (scores.get("intervals") or {}).get("strict", {}).get("accuracy") or (None, None)
        predicted = {record.name for record in status.cases if record.study_basis == "predicted"}
        is_current = status.is_check_current and not status.model_changes and predicted.isdisjoint(status.unpredicted)
        interval = None if low is None or high is None else (float(low), float(high))
        return ModelTest(float(scores["strict"]["accuracy"]), interval, len(scores["videos"]), is_current)
    return None
