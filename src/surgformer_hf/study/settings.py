"""The settings of `study`."""

import math
from dataclasses import dataclass
from pathlib import Path

from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    by: str | None = setting(None, "Compare groups: a column of cases.csv, or subfolder.", "COLUMN")
    over: str | None = setting(None, "Also draw the durations against a column of dates or numbers.", "COLUMN")
    spot_checks: int | None = setting(
        None, "First draw spot checks, so that each group has this many.", within=(1, math.inf), one_call=True
    )
    output: Path | None = setting(None, "The folder to write into; study/ by default.", "DIR", one_call=True)
