"""Showing that a file from before output folders had a ledger is ours and unchanged, so that it may be adopted."""

import json
import re
from contextlib import suppress
from pathlib import Path

from ..timeline import Timeline
from . import exports
from .folder import Result

_PAGE_DATA = re.compile(rb"const \{ duration, segments, parts \} = (.*);\n")


def holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode(errors="backslashreplace")


def is_as_old_as(path: Path, other: Path) -> bool:
    """For a page or a figure, which cannot be made again to compare. One run, or one copying, wrote both."""
    return abs(path.stat().st_mtime - other.stat().st_mtime) < 60


def unchanged_case_files(result: Result) -> list[str]:
    """The suffixes of the files that are as the result's segments would make them again."""
    stored, timeline, text = result.prediction, result.timeline(), result.path.read_bytes()
    is_consistent = (timeline.durations, timeline.duration) == (stored.durations, stored.duration)
    if not (is_consistent and holds(result.path, json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n")):
        return []
    note = exports.PREDICTION_NOTE  # They did not have it yet.
    tests = {
        ".csv": lambda file: holds(file, exports.prediction_csv(timeline)),
        ".vtt": lambda file: holds(file, exports.webvtt(timeline).replace(f"NOTE {note}\n\n", "", 1)),
        ".ffmetadata": lambda file: holds(file, exports.ffmpeg_chapters(timeline).replace(f"; {note}\n", "", 1)),
        "-phase.txt": lambda file: holds(file, exports.challenge_table(timeline, stored.settings.challenge_fps)),
        ".html": lambda file: _shows(file.read_bytes(), timeline) and is_as_old_as(file, result.path),
    }
    unchanged = [".json"]
    for suffix in tests.keys() & stored.outputs:
        with suppress(OSError, ValueError):
            if tests[suffix](result.path.with_name(result.path.stem + suffix)):
                unchanged.append(suffix)
    return unchanged


def _shows(page: bytes, timeline: Timeline) -> bool:
    data = _PAGE_DATA.search(page)
    segments = data and json.loads(data[1])["segments"]
    return page.endswith(b"</body>\n</html>") and segments == list(map(list, timeline.segments))
