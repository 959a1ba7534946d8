"""`surgformer labels`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ..errors import listed
from ..labels.annotations import errors_together
from ..project import Project
from ..project.inspecting_labels import InspectSettings
from ..results.label_report import Report, report_tables
from ..results.tables import inert, print_tables
from ..settings import Settings, setting, take
from .parser import Command, Flags
from .streams import say

_EPILOG = """It reads tables (csv, tsv, txt, xlsx, xls, ods), BORIS, ELAN, CVAT, Label Studio, VIA 3, SRT,
WebVTT, COCO, predictions, and the files of the public data sets.

examples:
  surgformer labels                      in a project
  surgformer labels labels --videos videos
  surgformer labels labelled --to elan --output for-elan"""

_FEW_VIDEOS = 2


@dataclass(frozen=True, kw_only=True)
class Printing(Settings):
    segments: bool = setting(False, "List every video's segments.", one_call=True)
    json: bool = setting(False, "Print JSON.", one_call=True)


COMMAND = Command([InspectSettings, Printing], _EPILOG)


def run(flags: Flags) -> None:
    printing = take(Printing, flags)
    report, errors = Project.here().inspect_labels(**flags)
    if printing.json:
        print(json.dumps(report | {"problems": [*report["problems"], *map(str, errors)]}, indent=2))
    else:
        output = Path(flags["output"].value) if "output" in flags else None
        _show(report, printing.segments or len(report["videos"]) <= _FEW_VIDEOS, output, bool(errors))
    if errors:
        raise errors_together(errors)


def _show(report: Report, with_segments: bool, output: Path | None, has_errors: bool) -> None:
    print_tables(report_tables(report, with_segments))
    for title, lines in (("Notes", report["assumptions"]), ("Problems", report["problems"])):
        if lines or not has_errors:
            say(f"{title}:" + ("".join(f"\n  {inert(line)}" for line in lines) or " none"), to=sys.stdout)
    if (written := report.get("written")) and output:
        say(f"Wrote {listed([str(output / name) for name in written], most=1)}", to=sys.stdout)
