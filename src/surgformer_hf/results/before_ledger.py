"""Showing that a file from before output folders had a ledger is ours and unchanged, so that it may be adopted."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..timeline import Timeline
from . import exports

_PAGE_DATA = re.compile(rb"const \{ duration, segments, parts \} = (.*);\n")


def holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode(errors="backslashreplace")


def is_as_old_as(path: Path, other: Path) -> bool:
    """For a page or a figure, which cannot be made again to compare. One run, or one copying, wrote both."""
    return abs(path.stat().st_mtime - other.stat().st_mtime) < 60


def unchanged_case_files(stem: Path, record: Mapping[str, Any]) -> list[str]:
    """The suffixes of the files that are as the record's segments would make them again."""

    def path(suffix: str) -> Path:
        return stem.with_name(stem.name + suffix)

    with suppress(ValueError, LookupError, TypeError):  # Then someone has edited the record.
        timeline = exports.timeline_of(record)
        is_consistent = (timeline.durations, timeline.duration) == (record["durations"], record["duration"])
        if not (is_consistent and holds(path(".json"), json.dumps(record, indent=2, ensure_ascii=False) + "\n")):
            return []
        fps = (record["settings"] or {}).get("challenge_fps", 25)
        tests = {
            ".csv": lambda file: holds(file, exports.prediction_csv(exports.with_probabilities(timeline, file))),
            ".vtt": lambda file: holds(file, exports.webvtt(timeline)),
            ".ffmetadata": lambda file: holds(file, exports.ffmpeg_chapters(timeline)),
            "-phase.txt": lambda file: holds(file, exports.challenge_table(timeline, fps)),
            ".html": lambda file: _shows(file.read_bytes(), timeline) and is_as_old_as(file, path(".json")),
        }
        unchanged = [".json"]
        for suffix in record["outputs"]:
            with suppress(OSError, ValueError):
                unchanged += [suffix] * tests[suffix](path(suffix))
        return unchanged
    return []


def _shows(page: bytes, timeline: Timeline) -> bool:
    data = _PAGE_DATA.search(page)
    segments = data and json.loads(data[1])["segments"]
    return page.endswith(b"</body>\n</html>") and segments == list(map(list, timeline.segments))
