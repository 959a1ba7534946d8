"""`surgformer study`."""

import json
from dataclasses import dataclass

from ..errors import listed
from ..project import Project
from ..results.tables import inert, print_tables
from ..settings import Settings, setting, take
from ..study.prose import spot_check_progress
from ..study.settings import StudySettings
from ..study.table import durations_table
from .parser import Command, Flags

_EPILOG = """\
It writes a page that prints, the table, the figures and study.json. Predicted durations get
intervals once spot checks have corrected them: draw and label those in `surgformer review`, under
Study.

examples, in a project:
  surgformer study --by grade
  surgformer study --by surgeon --over date"""


@dataclass(frozen=True, kw_only=True)
class Printing(Settings):
    json: bool = setting(False, "Print study.json.", one_call=True)


COMMAND = Command([StudySettings, Printing], _EPILOG)


def run(flags: Flags) -> None:
    printing, project = take(Printing, flags), Project.here()
    study, content, page = project.write_study(**flags)
    if printing.json:
        print(json.dumps(content, indent=2))
        return
    print_tables([durations_table(study, is_brief=True)])
    lines = [f"Left out: {reason} ({count})" for reason, count in study.reasons]
    for group in study.groups if study.counts["predicted"] else ():
        due = f" Next: {listed([record.name for record in group.due], 3)}." if group.due else ""
        lines.append(f"{group.name}: {spot_check_progress(study, group)}{due}")
    print(*map(inert, lines), f"The page is {page}", sep="\n")
