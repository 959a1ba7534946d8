"""Telling our own unchanged files where no ledger vouches for them, as in a folder that was copied without it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..migrations.result_files import is_unchanged_older_file
from ..storage.files import digest, holds
from ..storage.output_folder import OutputFolder
from . import exports
from .folder import Result

_SEAL = re.compile(r"\n<!-- checksum: (\w+) -->\n\Z")


def sealed(page: str) -> str:
    """Add a page's own checksum to it, since it cannot be made again from its result alone to compare."""
    return f"{page}\n<!-- checksum: {digest(page)} -->\n"


def adopt_unchanged(folder: OutputFolder, results: Iterable[Result]) -> None:
    """Record as ours the unchanged files of the results that the folder's ledger does not know."""
    for result in results:
        if result.recording and folder.owner_of(f"{result.name}.json") is None:
            with suppress(FileNotFoundError):  # Another process of the run is replacing it.
                folder.adopt([result.name + suffix for suffix in _unchanged_suffixes(result)], result.recording)


def _unchanged_suffixes(result: Result) -> list[str]:
    """Of the files that are as the result's segments would make them again."""
    stored, timeline, text = result.prediction, result.timeline(), result.path.read_bytes()
    is_consistent = (timeline.durations, timeline.duration) == (stored.durations, stored.duration)
    if not (is_consistent and holds(result.path, json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n")):
        return []
    unchanged = [".json"]
    for suffix in stored.outputs:
        file = result.path.with_name(result.path.stem + suffix)
        with suppress(OSError, ValueError, LookupError):
            if suffix == ".html":
                is_as_today = _has_intact_seal(file)
            else:
                is_as_today = holds(file, exports.as_file(timeline, suffix, stored.settings.challenge_fps))
            if is_as_today or is_unchanged_older_file(file, timeline, result.path):
                unchanged.append(suffix)
    return unchanged


def _has_intact_seal(file: Path) -> bool:
    page = file.read_bytes().decode()
    seal = _SEAL.search(page)
    return seal is not None and seal[1] == digest(page[: seal.start()])
