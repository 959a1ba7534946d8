"""`surgformer status`."""

import json
from dataclasses import dataclass
from typing import Any

from .. import progress
from ..errors import counted
from ..project import Project
from ..project.status import Status
from ..records import Problem, Record
from ..results.tables import Table, print_tables
from ..settings import Settings, build, setting
from .parser import Command, Flags

FORMAT_VERSION = 1

_EPILOG = """\
A case is new, predicted, in progress or checked, or it has a problem.

example, in a project's folder or below it:
  surgformer status --json"""


@dataclass(frozen=True, kw_only=True)
class StatusSettings(Settings):
    json: bool = setting(False, "Print JSON.", one_call=True)


COMMAND = Command([StatusSettings], _EPILOG)


def run(flags: Flags) -> None:
    settings, project = build(StatusSettings, flags), Project.here()
    project.require_file()
    status = Status(project)
    problems = status.records.problems
    for problem in problems:
        progress.note(str(problem))
    if settings.json:
        content = {
            "format_version": FORMAT_VERSION,
            "cases": list(map(_describe_case, status.cases)),
            "problems": list(map(_describe_problem, problems)),
            "next": status.next_step._asdict(),
        }
        print(json.dumps(content, indent=2))
        return
    if status.cases:
        cells = [[record.name, record.state, record.remark or ""] for record in status.cases]
        counts = ", ".join(f"{count} {state}" for state, count in sorted(status.counts.items()))
        print_tables([Table(counted(len(cells), "case", "cases"), ["Case", "State", ""], cells, counts)])
    print(f"{status.next_step.advice}.")


def _describe_case(record: Record) -> dict[str, Any]:
    return {
        "name": record.name,
        "state": record.state,
        "files": record.case.file_names,
        "remark": record.remark,
        "problem": record.problem and _describe_problem(record.problem),
        "seconds": record.seconds,
        "flags": record.flags,
        "twins": record.twins,
    }


def _describe_problem(problem: Problem) -> dict[str, str]:
    return {"cause": problem.cause, "remedy": problem.remedy}
