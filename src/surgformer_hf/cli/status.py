"""`surgformer status`."""

import json
from collections.abc import Sequence

from .. import progress
from ..errors import counted, listed
from ..project import require_project
from ..project.status import Status
from ..results.tables import Table, print_tables
from . import command_parser

FORMAT_VERSION = 1

_EPILOG = """\
A case is new, predicted, in progress or checked.

example, in a project's folder or below it:
  surgformer status --json"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("status", _EPILOG)
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args(argv)
    project = require_project()
    status = Status(project, cases := project.find_cases())
    project.case_table(cases)  # For its note on rows that match no case.
    if strays := status.labels.strays:
        progress.note(f"{project.labels}: these labels fit no case, or cannot be read: {listed(strays)}")
    for error in status.results.damaged.values():
        progress.note(str(error))
    if arguments.json:
        rows = [
            {"name": case.name, "state": case.state, "files": [path.name for path in case.files], "remark": case.remark}
            for case in status.cases
        ]
        print(
            json.dumps({"format_version": FORMAT_VERSION, "cases": rows, "next": status.next_step._asdict()}, indent=2)
        )
        return
    if status.cases:
        cells = [[case.name, case.state, case.remark or ""] for case in status.cases]
        counts = ", ".join(f"{count} {state}" for state, count in sorted(status.counts.items()))
        print_tables([Table(counted(len(cells), "case", "cases"), ["Case", "State", ""], cells, counts)])
    print(f"{status.next_step.advice}.")
