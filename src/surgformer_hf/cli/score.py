"""`surgformer score`."""

import json
from dataclasses import dataclass

from ..errors import InputError
from ..project import Project
from ..results.latex import latex
from ..results.scores.settings import ScoreSettings
from ..results.tables import markdown, print_tables
from ..settings import Settings, setting, take
from .parser import Command, Flags

_EPILOG = """\
examples, the second in a project:
  surgformer score --references labels --predictions labelled --dataset cholec80 --output scores
  surgformer score --method Ours=ours --method TeCNO=tecno --latex"""


@dataclass(frozen=True, kw_only=True)
class Printing(Settings):
    json: bool = setting(False, "Print JSON.", one_call=True)
    markdown: bool = setting(False, "Print Markdown.", one_call=True)
    latex: bool = setting(False, "Print LaTeX.", one_call=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.json + self.markdown + self.latex > 1:
            raise InputError("choose one of --json, --markdown and --latex; --output saves all three")


COMMAND = Command([ScoreSettings, Printing], _EPILOG)


def run(flags: Flags) -> None:
    printing = take(Printing, flags)
    report, tables, _ = Project.here().score_with_tables(**flags)
    if printing.json:
        print(json.dumps(report, indent=2))
    elif printing.markdown or printing.latex:
        print(markdown(tables) if printing.markdown else latex(tables), end="")
    else:
        print_tables(tables)
