"""`summary.csv`: every operation in an output folder, once."""

import csv
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...results.before_ledger import holds
from ...results.exports import SUMMARY_NAME, as_text, summary_csv
from ...storage.files import printable, write_text
from .stored_results import Record, StoredResults, recording_of

_OWNER = "summary"


def check_summary(results: StoredResults) -> None:
    """Raise if the summary may not be replaced. One from before the ledger is ours if its cases still give it."""
    folder = results.folder
    if folder.owner_of(SUMMARY_NAME) is None:
        listed = {name: results.records[name] for name in _listed_cases(results)}
        if holds(folder.path / SUMMARY_NAME, summary_csv(listed)):
            folder.adopt([SUMMARY_NAME], _OWNER)
    folder.check([SUMMARY_NAME], _OWNER)


def write_summary(results: StoredResults, current: Mapping[str, Mapping[str, Any]], even_of_one: bool) -> None:
    """`current` has the sources of this run's cases by name. Where a recording has two names, these win."""
    finished = {name: record for name, record in results.records.items() if record["settings"] is not None}
    if not (len(finished) > 1 or (finished and even_of_one) or results.folder.owns(SUMMARY_NAME, _OWNER)):
        return
    listed, rows = _listed_cases(results), {}
    counted_as: dict[str, str] = {}
    files = {name: _files_of(name, finished, current) for name in finished}
    for name in sorted(finished, key=lambda n: (len(files[n]) == 1, n not in current, n not in listed, n)):
        if twin := next((counted_as[file] for file in files[name] if file in counted_as), None):
            if name in current or name in listed:
                warnings.warn(f"{name}: is left out of the summary, which has its recording as {twin}", stacklevel=1)
        else:
            counted_as |= dict.fromkeys(files[name], name)
            rows[name] = finished[name]
    if len({record["model"].get("fingerprint") for record in rows.values()}) > 1:
        warnings.warn(f"{results.folder.path / SUMMARY_NAME}: its cases are from more than one model", stacklevel=1)
    with results.folder.writing(_OWNER) as draft:
        write_text(draft / SUMMARY_NAME, summary_csv(rows))


def _listed_cases(results: StoredResults) -> set[str]:
    with suppress(OSError, ValueError, csv.Error), (results.folder.path / SUMMARY_NAME).open(encoding="utf-8") as file:
        cells = {row[0] for row in csv.reader(file) if row}
        return {name for name in results.records if printable(as_text(name)) in cells}
    return set()


def _files_of(name: str, records: Mapping[str, Record], current: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The identities of a case's files, and of the case if it has several."""
    record = records[name]
    if not (identity := recording_of(record)):
        return [name]
    source = current.get(name, record["source"])
    if len(source.get("files", ())) < 2:
        return [identity]
    return [identity, *(source.get("parts") or _parts_by_name(record, records)), name]


def _parts_by_name(joined: Record, records: Mapping[str, Record]) -> list[str]:
    """Older records do not identify a case's single files, so those are known by their names and lengths."""
    names = [[file] for file in joined["source"]["files"]]
    lengths = {
        recording_of(record): record["duration"]
        for record in records.values()
        if recording_of(record) and record["source"].get("files") in names
    }
    adds_up = len(lengths) == len(names) and abs(sum(lengths.values()) - joined["duration"]) <= len(names)
    return list(lengths) if adds_up else []
