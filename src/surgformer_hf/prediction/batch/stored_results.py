"""The results that an output folder holds already: whose they are, and which need not be computed again."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from ...errors import InputError
from ...results import exports
from ...results.before_ledger import unchanged_case_files
from ...results.case_files import SUFFIXES
from ...storage.files import visible_files
from ...storage.output_folder import OutputFolder
from ...timeline import Timeline

Record = dict[str, Any]

# The settings that change what the model says. The others change only how it is written down.
_MODEL_SETTINGS = ("num_frames", "frame_interval", "fast", "smoothing_weight")


class StoredResults:
    """The records in a folder, by the name of their case.

    Args:
        is_dtype_chosen: Whether the user asked for a precision. If not, a result in another may do.
    """

    def __init__(self, folder: OutputFolder, is_dtype_chosen: bool = False) -> None:
        self.folder, self._is_dtype_chosen = folder, is_dtype_chosen
        self.records: dict[str, Record] = {}
        self.damaged: dict[str, Exception] = {}
        self._names_by_recording: dict[str, list[str]] = defaultdict(list)
        for path in visible_files(folder.path, frozenset({".json"})):
            name = path.relative_to(folder.path).with_suffix("").as_posix()
            try:
                if record := exports.read_record(path):
                    self.add(name, record)
            except (InputError, OSError) as error:
                self.damaged[name] = error

    def add(self, name: str, record: Record) -> None:
        self.records[name] = record
        self._names_by_recording[recording_of(record)].append(name)

    def name_for(self, wanted: str, recording: str) -> str:
        """The name, or one that steps aside from the summary, another recording's results or someone else's JSON."""
        for name in self._names_by_recording[recording]:
            if re.fullmatch(f"{re.escape(wanted)}(-[0-9a-f]{{8}})?", name):
                return name
        aside = f"{wanted}-{recording[:8]}"
        present = [wanted + suffix for suffix in SUFFIXES if (self.folder.path / (wanted + suffix)).exists()]
        is_taken = any(self.folder.owner_of(file) not in (None, recording) for file in present)
        if is_taken or (f"{wanted}.json" in present and self.folder.owner_of(f"{wanted}.json") is None):
            message = f"{self.folder.path / wanted}: the files of that name are about something else, and are kept"
            warnings.warn(f"{message}; this recording's are called {aside}", stacklevel=1)
            return aside
        return aside if wanted.casefold() == PurePosixPath(exports.SUMMARY_NAME).stem else wanted

    def is_finished(self, name: str, about: Mapping[str, Any]) -> bool:
        """The JSON is written last, so one that matches vouches for the files that it lists."""
        record = self.records.get(name)
        if not (record and self._has_same_answers(record, about)):
            return False
        if record["settings"] | {"dtype": None} != about["settings"] | {"dtype": None}:
            return False
        return all((self.folder.path / (name + suffix)).is_file() for suffix in record.get("outputs", [".csv"]))

    def is_corrected(self, name: str, recording: str) -> bool:
        """Whether someone has changed the case's table."""
        return self.folder.owner_of(f"{name}.csv") == recording and not self.folder.owns(f"{name}.csv", recording)

    def check_before_overwriting(self, name: str, suffixes: list[str], recording: str) -> None:
        """Raise unless the case's files of these kinds may be replaced."""
        self._adopt(name)
        record_name = f"{name}.json"
        if name not in self.records and (self.folder.path / record_name).exists():
            raise InputError("is damaged; delete it to have the case labelled again", self.folder.path / record_name)
        self.folder.check([name + suffix for suffix in suffixes], recording)

    def with_same_answers(self, about: Mapping[str, Any]) -> str | None:
        """A case, by any name, whose table holds what the model would say of this recording now."""
        recording = about["source"]["content"]
        for name in self._names_by_recording[recording]:
            if self._has_same_answers(self.records[name], about):
                self._adopt(name)
                if all(self.folder.owns(name + suffix, recording) for suffix in (".json", ".csv")):
                    return name
        return None

    def timeline(self, name: str) -> Timeline:
        return exports.with_probabilities(exports.timeline_of(self.records[name]), self.folder.path / f"{name}.csv")

    def _has_same_answers(self, record: Record, about: Mapping[str, Any]) -> bool:
        stored, wanted = record["settings"], about["settings"]
        dtypes = {wanted["dtype"]} if self._is_dtype_chosen else {wanted["dtype"], *_as_good_as(wanted["dtype"])}
        return (
            isinstance(stored, dict)
            and recording_of(record) == about["source"]["content"]
            and record["model"].get("fingerprint") == about["model"]["fingerprint"]
            and all(stored.get(key) == wanted[key] for key in _MODEL_SETTINGS)
            and stored.get("dtype") in dtypes
        )

    def _adopt(self, name: str) -> None:
        if name in self.records and self.folder.owner_of(f"{name}.json") is None:
            suffixes = unchanged_case_files(self.folder.path / name, self.records[name])
            self.folder.adopt([name + suffix for suffix in suffixes], recording_of(self.records[name]))


def _as_good_as(default_dtype: str) -> tuple[str, ...]:
    """Results in float32 always do. Where a GPU's default is float16, they may also have its earlier default."""
    return ("float32", "bfloat16") if default_dtype == "float16" else ("float32",)


def recording_of(record: Mapping[str, Any]) -> str:
    """Its identity; empty in the predictions that training writes."""
    source = record.get("source")
    return source.get("content", "") if isinstance(source, dict) else ""
