"""The recordings, results and labels that one run of the app works on."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from ..errors import InputError, MissingInputError
from ..labels.annotations import Annotation
from ..labels.names import video_key
from ..labels.options import ReadOptions
from ..labels.presets import Preset, preset_with_phases
from ..labels.saved.folder_settings import Settings
from ..labels.saved.foreign import LabelFiles, Listing, files_in
from ..labels.saved.spans import Span
from ..labels.saved.store import CaseLabels
from ..results.catalogue import Catalogue, Entry, Files
from ..results.folder import Result, ResultFolder
from ..results.page.media import describe_parts, whole_seconds
from ..storage.files import digest
from ..storage.identity import sampled_identity
from ..storage.output_folder import OutputFolder
from .stills import Pictures


@dataclass(frozen=True)
class Sources:
    videos: Sequence[Path]
    joined: Sequence[tuple[str, Files]]
    """Cases in several files, as the user named them."""
    join_parts: bool
    results: Path | None
    references: Path | None
    label_options: ReadOptions
    reference_options: ReadOptions


class Workspace:
    """Recordings are listed once, at the start. Results and labels are looked for again as they come and go."""

    def __init__(self, sources: Sources, folder: OutputFolder, preset: Preset | None) -> None:
        self.sources, self.folder = sources, folder
        self.lock = threading.RLock()
        """Held while labels are read or written."""
        self._settings = Settings.read(folder.path)
        self._catalogue = Catalogue([*sources.videos, *(path for _, files in sources.joined for path in files)])
        self._result_folder = sources.results and ResultFolder(sources.results)
        self.pictures = lru_cache(maxsize=4)(Pictures)
        self.declared_seconds = cache(lambda files: whole_seconds(describe_parts(files)))
        self.refresh()

        preset = preset or _preset_from(self._settings, self.results)
        self.phases = preset.phases
        self._label_files = LabelFiles(folder.path, preset, sources.label_options)
        self._references = sources.references and LabelFiles(sources.references, preset, sources.reference_options)

    def refresh(self) -> None:
        self.results = self._result_folder.read() if self._result_folder else []
        labelled = set(map(video_key, files_in(self.folder.path).values()))
        remembered = ((name, self._catalogue.find(name, source)) for name, source in self._settings.joined.items())
        joined = [
            *self.sources.joined,
            *((name, files) for name, files in remembered if files and video_key(name) in labelled),
            *(self._catalogue.split_cases() if self.sources.join_parts else ()),
            *self._catalogue.paired_with(labelled),
        ]
        entries = self._catalogue.entries(joined, self.results)
        self._by_key = {entry.key: entry for entry in entries}
        self.cases = {digest(entry.name): entry for entry in entries}
        """By the ids that stand for them in addresses, so that no address holds a path."""

    def case(self, case_id: str) -> Entry:
        if case_id not in self.cases:
            raise MissingInputError("There is no such case among the recordings that the app was started with.")
        return self.cases[case_id]

    def list_labels(self) -> Listing:
        return self._label_files.list(self._by_key, {self.folder.path / name for name in self.folder.names()})

    def labels(self, entry: Entry, listing: Listing | None = None) -> CaseLabels:
        """With a `listing`, which many cases can share, they are only for looking at: the recording is not read."""
        key, recording = entry.key, "" if listing else sampled_identity(entry.files)
        files = listing or self.list_labels()

        def find_foreign(ours: Path | None) -> Annotation | None:
            named = {path: name for path, name in files.named.get(key, {}).items() if path != ours}
            return self._label_files.find(key, Listing({key: named}, files.others), self._by_key, self._seconds_of)

        return CaseLabels(self.folder, entry.name, self.phases, find_foreign, recording)

    def save(self, entry: Entry, spans: list[Span], checked: bool, revision: str, editor: str) -> str:
        with self.lock:
            self._remember(entry)
            return self.labels(entry).save(spans, checked, revision, editor)

    def take_over(self, entry: Entry, revision: str) -> Path | None:
        seconds = self.pictures(entry.files).scan().seconds
        with self.lock:
            self._remember(entry)
            return self.labels(entry).take_over(revision, seconds)

    def reference(self, entry: Entry) -> Annotation | None:
        if not self._references:
            return None
        listing = self._references.list(self._by_key)
        return self._references.find(entry.key, listing, self._by_key, self._seconds_of)

    def _seconds_of(self, key: str) -> float | None:
        try:
            return self.declared_seconds(self._by_key[key].files)
        except (KeyError, ValueError, OSError):
            return None

    def _remember(self, entry: Entry) -> None:
        joined = dict(self._settings.joined)
        if len(entry.files) > 1:
            joined[entry.name] = {"files": [f.name for f in entry.files], "content": sampled_identity(entry.files)}
        if (settings := Settings(list(self.phases), joined)) != self._settings:
            settings.write(self.folder.path)
            self._settings = settings


def _preset_from(settings: Settings, results: Sequence[Result]) -> Preset:
    if not (phases := settings.phases or (results and results[0].record["phases"])):
        raise InputError("name the phases, with --phases or --dataset; the labels' folder then remembers them")
    return preset_with_phases(phases)
