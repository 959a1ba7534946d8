"""Removing all that was computed from a case, for a patient who withdraws consent.

The recording and a person's labels are never touched. A model keeps what it has learnt until it is trained again.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..cases.case import Case
from ..checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ..checkpoints.provenance import seen_by
from ..errors import InputError, KeptFileError
from ..labels.saved.versions import HIDDEN_FOLDER as SAVED_LABELS
from ..results.case_files import files_of, remove_result, results_of
from ..results.clips.key import ClipKey, read_key
from ..results.clips.naming import CODE
from ..results.folder import Result, ResultFolder
from ..results.summary import remove_rows
from ..runtime.feature_store import stored_files
from ..storage.files import visible_files
from ..storage.identity import forget_facts, sample_of, sampled_identity
from ..storage.output_folder import HIDDEN_FOLDER, OutputFolder
from ..training.finetune.frame_store import stored_entries

# Clips, features and figures. A table about a recording may be a person's labels in another format.
_COMPUTED_SUFFIXES = (".mp4", ".safetensors", ".png", ".pdf", ".svg")


@dataclass
class _InFolder:
    """
    Attributes:
        names: Our other files about the case, and the scores that include it.
        codes: The neutral names of its clips.
    """

    path: Path
    results: list[Result]
    names: list[str]
    codes: set[str]


class Traces:
    """What is stored of one case, in the cache and in or below some folders. Making it removes nothing.

    Attributes:
        models: The folders of the models that were trained or chosen on the case.
    """

    def __init__(self, case: Case, folders: Sequence[Path], cache_dir: str | os.PathLike[str] | None = None) -> None:
        self._case = case
        outputs = _output_folders(folders)
        results = {path: _own_results(case, path, outputs) for path in outputs}
        identities = [result.recording for own in results.values() for result in own if result.recording]
        self._samples = {*map(sample_of, identities)}
        self._samples.update(sample for own in results.values() for result in own for sample in result.file_samples)
        self._cached = stored_files(case, identities, cache_dir)
        with suppress(InputError, OSError):  # The recording may have been deleted first.
            self._samples |= {sampled_identity(case.files), *case.file_samples()}
        self._cached += stored_entries(case, cache_dir, identities)
        self._in_folders = [self._in_folder(path, own) for path, own in results.items()]
        models = {path.parent for folder in folders for path in visible_files(folder) if path.name == PROVENANCE_FILE}
        self.models = sorted(path for path in models if self._samples & {*map(sample_of, seen_by(str(path)))})

    @property
    def paths(self) -> list[Path]:
        """The files and folders that `remove` deletes. It also takes the case's row out of summaries and keys."""
        of_results = [path for own in self._in_folders for result in own.results for path in files_of(result)]
        others = [own.path / name for own in self._in_folders for name in own.names]
        return [*of_results, *others, *self._cached]

    def remove(self) -> list[Path]:
        """Return the files that are kept, because someone changed them after we wrote them."""
        kept = [path for own in self._in_folders for path in self._remove_from(own)]
        for path in self._cached:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        with suppress(InputError):
            forget_facts(self._case.files)
        return kept

    def _in_folder(self, path: Path, results: list[Result]) -> _InFolder:
        folder = OutputFolder(path)
        codes = {code for code, name in read_key(path).items() if name == self._case.name}
        names = {
            name
            for name in folder.names()
            if name.endswith(_COMPUTED_SUFFIXES)
            and (
                sample_of(folder.owner_of(name) or "") in self._samples
                or (folder.owner_of(name) or "").startswith(tuple(codes))
                or name.startswith(tuple(codes))
            )
        }
        codes |= {found[0] for name in names if (found := CODE.match(name))}
        names |= _scores_that_name(self._case.name, folder)
        return _InFolder(path, results, sorted(name for name in names if (path / name).exists()), codes)

    def _remove_from(self, own: _InFolder) -> list[Path]:
        if not (own.results or own.names or own.codes or (own.path / "summary.csv").exists()):
            return []
        with OutputFolder(own.path) as folder:
            kept = []
            try:
                remove_rows(folder, {self._case.name, *(result.name for result in own.results)})
            except KeptFileError as error:
                kept.append(Path(str(error.file)))
            kept += [path for result in own.results for path in remove_result(folder, result)]
            kept += [own.path / name for name in own.names if folder.remove([name], folder.owner_of(name) or "")]
            shutil.rmtree(own.path / HIDDEN_FOLDER / "fold-results", ignore_errors=True)
        if own.codes:
            key = ClipKey.beside(own.path)
            key.cases = {code: case for code, case in key.cases.items() if code not in own.codes}
            try:
                key.save()
            except KeptFileError:
                kept.append(key.path)
        return kept


def _output_folders(roots: Iterable[Path]) -> list[Path]:
    """The roots, which may be older than ledgers, and the folders below them that we wrote into. None has labels."""
    found: dict[Path, Path] = {}
    for root in (root for root in roots if root.is_dir()):
        below = {parent for path in visible_files(root) for parent in path.parents if parent.is_relative_to(root)}
        for folder in (root, *sorted(folder for folder in below if (folder / HIDDEN_FOLDER).is_dir())):
            if not (folder / SAVED_LABELS).exists():
                found.setdefault(folder.resolve(), folder)
    return list(found.values())


def _own_results(case: Case, folder: Path, outputs: Sequence[Path]) -> list[Result]:
    """Training and cross-validation put theirs in subfolders, and did not always say which recording they are of."""
    results, is_gone = ResultFolder(folder), not case.files[0].exists()
    held_out = re.compile(rf"(.*/)?predictions(-seed\d+)?/{re.escape(case.name)}")
    by_name = (result for result in results if held_out.fullmatch(result.name) and (is_gone or not result.recording))
    inner = [other for other in outputs if other != folder and other.is_relative_to(folder)]
    own = dict.fromkeys([*results_of(case, results), *by_name])
    return [result for result in own if not any(map(result.path.is_relative_to, inner))]


def _scores_that_name(case_name: str, folder: OutputFolder) -> set[str]:
    """With their tables and figures, which show the case too. Beside a model, the scores are one file."""
    quoted, names = {json.dumps(case_name, ensure_ascii=ascii).encode() for ascii in (True, False)}, folder.names()
    found = set()
    for name in (name for name in names if name.endswith("scores.json") and (folder.path / name).is_file()):
        if any(spelling in (folder.path / name).read_bytes() for spelling in quoted):
            place, owner = Path(name).parent, folder.owner_of(name)
            is_alone = Path(name).name != "scores.json"
            found |= {name} if is_alone else {own for own in folder.names(owner) if Path(own).parent == place}
    return found
