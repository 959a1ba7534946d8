"""The files of a result, as earlier releases wrote them."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from ..results import exports
from ..results.folder import Result
from ..storage.files import holds
from ..storage.identity import sample_of
from ..timeline import Timeline, runs_of

_DATA_IN_RELEASE_0_1 = re.compile(rb"const \{ duration, segments, parts \} = (.*);\n")
_DATA_UP_TO_RELEASE_0_3 = re.compile(rb'<script type="application/json" id="data">(.*?)</script>')


def is_unchanged_older_file(file: Path, timeline: Timeline, json_file: Path) -> bool:
    """Release 0.1's subtitles and chapters did not say that they were predicted, and no page had a checksum."""
    note = exports.PREDICTION_NOTE
    if file.suffix == ".vtt":
        return holds(file, exports.webvtt(timeline).replace(f"NOTE {note}\n\n", "", 1))
    if file.suffix == ".ffmetadata":
        return holds(file, exports.ffmpeg_chapters(timeline).replace(f"; {note}\n", "", 1))
    return file.suffix == ".html" and _shows(file.read_bytes(), timeline) and is_as_old_as(file, json_file)


def parts_in_release_0_1(joined: Result, results: Iterable[Result]) -> list[str]:
    """The samples of a joined case's files, which it did not note. Their own results' names and lengths tell them."""
    files = joined.prediction.source.files if joined.prediction.source else ()
    lengths = {
        sample_of(source.content): other.seconds
        for other in results
        if (source := other.prediction.source) and len(source.files) == 1 and source.files[0] in files
    }
    adds_up = len(lengths) == len(files) and abs(sum(lengths.values()) - joined.seconds) <= len(lengths)
    return list(lengths) if adds_up else []


def is_as_old_as(path: Path, other: Path) -> bool:
    """Tell whether one run, or one copying, wrote both. It is for files that cannot be made again to compare."""
    return abs(path.stat().st_mtime - other.stat().st_mtime) < 60


def _shows(page: bytes, timeline: Timeline) -> bool:
    if not page.endswith(b"</body>\n</html>"):
        return False
    if data := _DATA_IN_RELEASE_0_1.search(page):
        return json.loads(data[1])["segments"] == list(map(list, timeline.segments))
    if data := _DATA_UP_TO_RELEASE_0_3.search(page):
        return json.loads(data[1])["prediction"]["runs"] == list(map(list, runs_of(timeline.phase_ids)))
    return False
