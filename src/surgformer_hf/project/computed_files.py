"""What was computed from one case in a folder that commands write into, whether or not it has kept its ledger."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..cases.case import Case
from ..errors import KeptFileError
from ..labels.saved.versions import HIDDEN_FOLDER as SAVED_LABELS
from ..results.case_files import files_of, remove_result, results_of
from ..results.clips.folder import code_of_clip
from ..results.clips.key import ClipKey
from ..results.clips.naming import stem_of
from ..results.folder import Result, ResultFolder
from ..results.output_options import SUFFIXES
from ..results.summary import SUMMARY_NAME, remove_rows
from ..storage.files import remove
from ..storage.identity import sample_of
from ..storage.output_folder import HIDDEN_FOLDER, OutputFolder
from .places import is_within

# Clips, features, figures and pages. A table about a recording may be a person's labels in another format.
_COMPUTED_SUFFIXES = (".mp4", ".safetensors", ".png", ".pdf", ".svg", ".html")
_HELD_OUT = re.compile(r"^(.*/)?predictions(-seed\d+)?/")
_BESIDE_SCORES = re.compile(r"scores\.(json|md|tex)|folds\.json|ribbons(-\d+)?\.(png|pdf|svg)")
_REPORTS = {
    "scores.json": _BESIDE_SCORES,
    "folds.json": _BESIDE_SCORES,
    "study.json": None,
    "test_scores.json": None,
    "validation_scores.json": None,
}
"""The files that list cases, each with those beside it that do so too."""


def output_folders_in(files: Sequence[Path], roots: Sequence[Path], inputs: Sequence[Path]) -> dict[Path, list[Path]]:
    """Give each file to the nearest folder with a ledger, or else to its root. The inputs go to none."""
    found: dict[Path, list[Path]] = defaultdict(list, {root: [] for root in roots})
    for path in dict.fromkeys(files):
        folder = next((each for each in path.parents if each in roots or (each / HIDDEN_FOLDER).is_dir()), None)
        if folder and not any(is_within(path, each) for each in inputs):
            found[folder].append(path)
    return {folder: own for folder, own in found.items() if not (folder / SAVED_LABELS).exists()}


class ComputedFiles:
    """
    Args:
        files: The folder's, without those of the output folders below it.
        cases: The case and its twins.

    Attributes:
        samples: Of the recordings that the folder knows under the case's name.
        case_names: Those that the case had when its results were made.
        shared_files: Those that have rows of other cases too.
    """

    def __init__(self, path: Path, files: Sequence[Path], cases: Sequence[Case]) -> None:
        self._folder, self._key = OutputFolder(path), ClipKey.beside(path)
        self._files = {file.relative_to(path).as_posix() for file in files}
        self.shared_files = [path / SUMMARY_NAME, self._key.path]
        self._names: set[str] = set()
        self._codes: set[str] = set()
        self._entries: set[str] = set()
        self._others: set[str] = set()
        self._all_results = ResultFolder(path)
        self._results = {result: None for case in cases for result in self._results_of(case)}
        self.samples = {sample for result in self._results for sample in _samples_in(result)}
        self.case_names = {_HELD_OUT.sub("", result.case_name) for result in self._results}
        if not cases[0].files[0].exists():
            keyed = (case.recording for case in self._key.cases.values() if case.name == cases[0].name)
            self.samples.update(map(sample_of, filter(None, keyed)))
            self.samples.update(filter(None, [self._sample_in_features(f"{cases[0].name}.safetensors")]))

    def find(self, names: Collection[str], samples: Collection[str]) -> list[Path]:
        """The files that `remove` will delete, of a case that has these names and whose recordings have these."""
        folder = self._folder
        of_recording = (result for result in self._all_results if not _samples_in(result).isdisjoint(samples))
        self._results |= {result: None for result in of_recording if f"{result.name}.json" in self._files}
        self._names = {*names, *(result.name for result in self._results)}
        self._codes = {
            code for code, case in self._key.cases.items() if case.name in names or sample_of(case.recording) in samples
        }
        self._entries = {name for name in folder.names() if sample_of(folder.owner_of(name) or "") in samples}
        self._others = {name for name in self._entries if name.endswith(_COMPUTED_SUFFIXES)}
        self._others |= {name for name in self._files if self._sample_in_features(name) in samples}
        self._others |= {*self._clips(), *self._reports({*names, *self.case_names}, samples)}
        of_results = (path for result in self._results for path in files_of(result))
        others = (folder.path / name for name in sorted(self._others & self._files))
        return list(dict.fromkeys([*of_results, *others]))

    def remove(self) -> list[Path]:
        """Delete what `find` found, and return the files that are kept because someone changed them."""
        listed = [name for name in self._folder.names() if name in self._entries or self._bears_a_name(name)]
        if not (self._results or self._others or self._codes or listed or SUMMARY_NAME in self._files):
            return []
        with self._folder as folder:
            kept = []
            try:
                remove_rows(folder, self._names)
            except KeptFileError:
                kept.append(folder.path / SUMMARY_NAME)
            kept += [path for result in self._results for path in remove_result(folder, result)]
            # Without a ledger nothing may show that a page is unchanged, but only a table can be a person's work.
            names = self._others | {path.relative_to(folder.path).as_posix() for path in kept if path.suffix != ".csv"}
            folder.adopt([name for name in names if folder.owner_of(name) is None and not _is_a_renamed_clip(name)])
            kept += [folder.path / name for name in names if folder.remove([name], folder.owner_of(name) or "")]
            folder.disown([*listed, *(path.relative_to(folder.path) for path in kept if path.name != SUMMARY_NAME)])
            remove(folder.path / HIDDEN_FOLDER / "fold-results")
        if self._codes:
            key = ClipKey.beside(folder.path)
            key.cases = {code: case for code, case in key.cases.items() if code not in self._codes}
            try:
                key.save()
            except KeptFileError:
                kept.append(key.path)
        return kept

    def _bears_a_name(self, name: str) -> bool:
        """Whether the ledger's entry is for a result's file of that name which someone has deleted."""
        endings = (f"/{each}{suffix}" for each in self._names for suffix in SUFFIXES)
        return name not in self._files and f"/{name}".endswith(tuple(endings))

    def _results_of(self, case: Case) -> list[Result]:
        """Training and cross-validation put theirs in subfolders, and did not always say of which recording."""
        results, is_gone = self._all_results, not case.files[0].exists()
        named = (result for result in results if _HELD_OUT.subn("", result.name) == (case.name, 1))
        by_name = (result for result in named if is_gone or not result.recording)
        return [result for result in (*results_of(case, results), *by_name) if f"{result.name}.json" in self._files]

    def _sample_in_features(self, name: str) -> str | None:
        if name.endswith(".safetensors") and name in self._files:
            with suppress(SafetensorError, OSError), safe_open(self._folder.path / name, "numpy") as file:
                return sample_of((file.metadata() or {}).get("recording", "")) or None
        return None

    def _clips(self) -> Iterator[str]:
        named = {self._key.cases[code].name for code in self._codes}
        for name in (name for name in (*self._files, *self._folder.names()) if name.endswith(".mp4")):
            if code_of_clip(name, self._folder) in self._codes or stem_of(name) in named:
                yield name

    def _reports(self, names: Collection[str], samples: Collection[str]) -> Iterator[str]:
        """The scores and the studies that include the case, with the tables and figures that were written with them."""
        folder = self._folder
        quoted = {json.dumps(name, ensure_ascii=ascii) for name in names for ascii in (True, False)}
        for report in (Path(name) for name in self._files if Path(name).name in _REPORTS):
            text = (folder.path / report).read_text(encoding="utf-8", errors="surrogateescape")
            if '"format_version"' not in text or not any(each in text for each in (*quoted, *samples)):
                continue
            yield report.as_posix()
            beside = [name for name in self._files if Path(name).parent == report.parent]
            owner, pattern = folder.owner_of(report), _REPORTS[report.name]
            if owner is not None and not report.name.endswith("_scores.json"):  # Those have a model beside them.
                yield from (name for name in beside if folder.owner_of(name) == owner)
            elif pattern:
                yield from (name for name in beside if pattern.fullmatch(Path(name).name))


def _is_a_renamed_clip(name: str) -> bool:
    """Such as one that someone has narrated, and saved beside ours."""
    return name.endswith(".mp4") and stem_of(name) == name


def _samples_in(result: Result) -> set[str]:
    return {sample_of(result.recording), *result.file_samples} if result.recording else set()
