"""All that is stored of one case: in a project, in the cache and in further folders."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.case import Case, Cases, label_key
from ..cases.finding import search_cases
from ..checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ..checkpoints.provenance import provenance_of
from ..errors import InputError
from ..labels.names import without_video_suffix
from ..labels.saved.forgetting import forget_saved_labels, saved_label_files
from ..labels.saved.versions import Versions
from ..records.ties import Ties, file_key
from ..runtime.feature_store import stored_files
from ..spot_checks import FILE_NAME as SPOT_CHECKS_FILE
from ..spot_checks import forget_spot_checks
from ..storage.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, digest, remove, visible_files
from ..storage.identity import remembered_facts, sample_of, sampled_identity
from ..storage.output_folder import HIDDEN_FOLDER, OutputFolder
from ..training.finetune.frame_store import stored_entries
from .computed_files import ComputedFiles, output_folders_in
from .places import is_within

if TYPE_CHECKING:
    from .project import Project

_LARGEST_SEARCHED = 20 << 20
_NOT_SEARCHED = VIDEO_SUFFIXES | PICTURE_SUFFIXES | {".safetensors", ".py"}


class StoredCase:
    """Making it removes nothing.

    Args:
        spelling: The case's very name or one of its files, as a loose match could be another patient's. The recording
            may have been deleted already.

    Attributes:
        paths: The files and folders that `remove` deletes.
        shared_files: Those from which it takes the case's rows.
        models: As in `Forgotten`, like `remaining`.
    """

    def __init__(self, project: "Project", spelling: str, folders: Sequence[Path], cache_dir: Path | None) -> None:
        self._project, self._caches = project, {cache_dir, None}
        self._ties = Ties(project.folder if project.has_file else None)
        cases, links, _ = search_cases(project.source) if project.has_file else (Cases([]), [], None)
        case = _case_meant(spelling, cases, project)
        self.name, self._samples = case.name, _samples_of(case)
        twins = [other for other in (*cases, *links) if not self._samples.isdisjoint(_samples_of(other))]
        self._cases = list(dict.fromkeys([case, *twins]))
        others = {sample: other.name for other in cases if other not in self._cases for sample in _samples_of(other)}

        self._files, by_folder = _files_to_search(project, folders)
        self._outputs = [ComputedFiles(folder, files, self._cases) for folder, files in by_folder.items()]
        self._samples.update(*(output.samples for output in self._outputs))
        if not case.files[0].exists():
            self._samples |= self._samples_labelled_as(case.name) or self._samples_in_caches(case)
            if renamed := [others[sample] for sample in self._samples & others.keys()]:
                raise InputError(f"is the case {renamed[0]} today; give that name to forget it", case.name)

        own_names = {each.name for each in self._cases}
        own_names |= {other for other, name in cases.other_names.items() if name in own_names}
        # Labels follow a recording that is renamed, so those under this name may be another patient's.
        self._label_names = {name for name in own_names if self._samples_labelled_as(name).isdisjoint(others)}
        former_names = (name for output in self._outputs for name in output.case_names if name not in cases)
        self._names = own_names.union(former_names)

        self._cached = sorted({path for each in self._cases for path in self._in_caches(each)})
        self._saved = saved_label_files(project.labels, self._label_names, self._samples) if project.has_file else []
        computed = [path for output in self._outputs for path in output.find(self._names, self._samples)]
        self.paths = [*computed, *self._saved, *self._cached]
        self.shared_files = [path for output in self._outputs for path in output.shared_files]
        self.models = sorted(path.parent for path in self._files if self._is_of_model_that_learnt_it(path))
        self.remaining = list(dict.fromkeys([*self._recordings(), *self._label_files(), *self._mentions()]))

    def remove(self) -> list[Path]:
        """Return the files that are kept, because someone changed them after we wrote them."""
        project = self._project
        if project.has_file:
            if self._saved or (project.labels / HIDDEN_FOLDER).is_dir():
                with OutputFolder(project.labels) as labels:
                    forget_saved_labels(labels, self._label_names, self._samples)
            forget_spot_checks(project.folder, self._samples)
        kept = [path for output in self._outputs for path in output.remove()]
        for path in (*self._cached, *remembered_facts(self._samples)):
            remove(path)
        # Last, so that after a failure above they still tell which recording a name stood for.
        self._ties.remove(self._samples, self._label_names)
        self._ties.save()
        return kept

    def _samples_labelled_as(self, name: str) -> set[str]:
        versions = Versions(self._project.labels, name).newest_first() if self._project.has_file else ()
        of_latest = [version.recording for version in islice(versions, 1)]
        return set(map(sample_of, [*of_latest, *(tie.recording for tie in self._ties.named(name))]))

    def _samples_in_caches(self, case: Case) -> set[str]:
        """The feature store knows a deleted recording's path, of which a case's name lacks the suffix."""
        stem = without_video_suffix(os.fspath(case.files[0]))
        paths = [Path(stem + suffix) for suffix in (*VIDEO_SUFFIXES, *map(str.upper, VIDEO_SUFFIXES))]
        stored = (stored_files(Case(case.name, (path,)), (), cache) for path in paths for cache in self._caches)
        return {sample_of(file.name) for files in stored for file in files}

    def _in_caches(self, case: Case) -> Iterator[Path]:
        for cache_dir in self._caches:
            yield from stored_files(case, self._samples, cache_dir)
            yield from stored_entries(case, cache_dir, self._samples)

    def _is_of_model_that_learnt_it(self, path: Path) -> bool:
        if path.name != PROVENANCE_FILE:
            return False
        with suppress(InputError):
            provenance = provenance_of(str(path.parent))
            in_basis = (provenance.basis or {}).get("labels", ())  # It has the cases that taught only marks, too.
            is_seen = not self._samples.isdisjoint(map(sample_of, provenance.seen_recordings))
            return is_seen or any(digest([sample]) in in_basis for sample in self._samples)
        return False

    def _recordings(self) -> list[Path]:
        return [path for case in self._cases for path in case.files if os.path.lexists(path)]

    def _label_files(self) -> list[Path]:
        """Under its name, under one that it had when it was labelled, or in a sheet of several cases."""
        if not self._project.has_file:
            return []
        labels, names = self._project.labels, set(map(label_key, self._label_names))
        tied = [tie.labels for tie in self._ties if sample_of(tie.recording) in self._samples]
        names |= {each.name for each in tied}
        return [
            path
            for path in visible_files(labels)
            if label_key(path.relative_to(labels).with_suffix("").as_posix()) in names
            or any(each.file == file_key(path, labels) for each in tied)
            or self._is_mentioned_in(path, by_content_only=True)
        ]

    def _mentions(self) -> list[Path]:
        """Files that are not ours to change, such as `cases.csv`, notes and exported labels."""
        dealt_with = {*self.paths, *self.shared_files, self._project.folder / SPOT_CHECKS_FILE}
        others = (path for path in self._files if path not in dealt_with and path.parent not in self.models)
        return [path for path in others if self._is_mentioned_in(path)]

    def _is_mentioned_in(self, path: Path, by_content_only: bool = False) -> bool:
        if not by_content_only and self._mention.search(os.fsencode(path.as_posix())):
            return True
        is_searched = path.suffix.lower() not in _NOT_SEARCHED and path.is_file()
        return is_searched and path.stat().st_size < _LARGEST_SEARCHED and bool(self._mention.search(path.read_bytes()))

    @cached_property
    def _mention(self) -> re.Pattern[bytes]:
        return _pattern_of(self._names, self._samples)


def _files_to_search(project: "Project", folders: Sequence[Path]) -> tuple[list[Path], dict[Path, list[Path]]]:
    """All of them, and by output folder those that a command may have written."""
    roots = [*(project.output_folders() if project.has_file else ()), *folders]
    files = [path for root in roots for path in visible_files(root)]
    if not project.has_file:
        return files, output_folders_in(files, roots, inputs=())
    files += [path for path in project.folder.glob("[!.]*") if path.is_file()]
    files = [path for path in files if not is_within(path, project.labels)]
    return files, output_folders_in(files, [*roots, project.folder], inputs=[project.videos])


def _case_meant(spelling: str, cases: Cases, project: "Project") -> Case:
    if (name := cases.other_names.get(spelling, spelling)) in cases:
        return cases[name]
    if (path := Path(spelling)).exists():
        same = (case for case in cases if any(file.exists() and file.samefile(path) for file in case.files))
        return next(same, Case(path.stem, (path,)))
    if not project.has_file:
        return Case(without_video_suffix(path.name), (path,))
    if is_within(path, project.videos):
        path = Path(os.path.relpath(path, project.videos))
    return Case(without_video_suffix(path.as_posix()), (project.videos / path,))


def _samples_of(case: Case) -> set[str]:
    """Of the whole and of each of its files; none if it cannot be read."""
    with suppress(InputError, OSError):
        return {sampled_identity(case.files), *case.file_samples()}
    return set()


def _pattern_of(names: Collection[str], samples: Collection[str]) -> re.Pattern[bytes]:
    """It finds the hashes, and the names as whole words. A name such as `12` would be found everywhere.

    >>> [bool(_pattern_of(["op1", "12"], []).search(text)) for text in (b"op1_labels", b"op10", b"0,12,Access")]
    [True, False, False]
    """
    telling = [name for name in names if len(name) > 2 and any(map(str.isalpha, name))]
    spellings = {os.fsencode(spelling) for name in telling for spelling in (name, json.dumps(name)[1:-1])}
    words = [rb"(?<![a-z\d])%s(?![a-z\d])" % re.escape(spelling) for spelling in spellings]
    return re.compile(b"|".join([*words, *map(str.encode, samples), b"(?!)"]), re.IGNORECASE)
