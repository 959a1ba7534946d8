"""A cross-validation's folder. Checking again replaces its results; those of another run are never deleted."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ... import __version__, progress
from ...errors import KeptFileError, explain_writing, listed
from ...evaluation.report import labels_digest
from ...records.basis import Basis
from ...results.scores.score_files import TABLE_NAMES
from ...storage.files import digest, read_versioned_json, remove, write_json
from ...storage.locks import file_lock
from ...storage.output_folder import HIDDEN_FOLDER, OutputFolder
from ..earlier import copy_to_earlier, files_matching
from ..leaks import file_identities
from ..results import prediction_names
from ..run import Run
from ..settings import Plan
from ..shaping import model_without_path
from .fold_results import FoldResult
from .folds import Division, Fold

CHECK_RECORD = "folds.json"
FORMAT_VERSION = 1

_OWNER = "cross-validate"
_MODELS = "folds"
_FIGURES = ("ribbons", "confusion", "durations", "confidence", "learning-curve")
_RESULT_FILES = (*TABLE_NAMES, CHECK_RECORD, *(f"{name}.png" for name in _FIGURES))


@dataclass(frozen=True)
class RunIdentity:
    """
    Attributes:
        settings: What was scored. They hold no path.
        recordings: The sampled identities of its files.
        key: A digest of all that the results depend on, the labels too.
        basis: By which a project tells whether the check is current.
    """

    settings: dict[str, Any]
    recordings: list[str]
    key: str
    basis: Basis

    @classmethod
    def of(cls, run: Run, plan: Plan, division: Division) -> Self:
        data, labels, videos = run.data, run.data.source().labels, list(division.videos.values())
        asked = {
            **run.method.recipe(),
            "model_name_or_path": model_without_path(run.settings.model.model_name_or_path),
            "phases": data.preset.phases,
            "labels_dir": labels and labels.path.absolute().name,
            **{name: getattr(data, name) for name in ("dataset", "operation", "include_seen")},
            **{name: getattr(plan, name) for name in ("videos", "folds", "seeds", "smooth", "delay")},
            "seed": division.seeds[0],
        }
        asked = json.loads(json.dumps({name: value for name, value in asked.items() if value is not None}, default=str))
        content = [(video.name, video.case.identity(), labels_digest([video.annotation.timeline])) for video in videos]
        # These enter the key only where there are any, so that the folds' models of release 0.3 still serve.
        further = [(video.name, video.unknown_phases) for video in videos if video.unknown_phases]
        further += run.shaping.get("feature_files", [])
        return cls(
            asked,
            sorted(identity for video in videos for identity in file_identities(video)),
            digest(asked, content, division.folds, data.frame_fps, *further),
            Basis.of(videos, {**run.shaping, "smooth": plan.smooth, "delay": plan.delay}),
        )

    def differences(self, record: Mapping[str, Any]) -> list[str]:
        """What makes the run of that record another one. Corrected labels and further cases do not."""
        earlier = record["settings"]
        changed = [
            f"{name} {json.dumps(earlier.get(name))}, not {json.dumps(self.settings.get(name))}"
            for name in sorted({*earlier, *self.settings})
            if earlier.get(name) != self.settings.get(name)
        ]
        is_same_data = 2 * len({*record["recordings"]} & {*self.recordings}) >= len(record["recordings"])
        return changed if is_same_data else [*changed, "other recordings"]


class CheckFolder:
    def __init__(self, path: Path, identity: RunIdentity, plan: Plan, division: Division) -> None:
        self.path, self._identity, self._plan, self._division = path, identity, plan, division
        self._waiting = path / HIDDEN_FOLDER / "fold-results"

    def model_folder(self, fold: Fold) -> Path:
        return self.path / _MODELS / fold.name

    def prediction_folder(self, seed: int) -> str:
        return "predictions" if seed == self._division.seeds[0] else f"predictions-seed{seed}"

    def stored(self, fold: Fold) -> FoldResult | None:
        """What a job of an array left, if it was for exactly this run."""
        return FoldResult.load(self._result_file(fold), fold)

    def store(self, fold: Fold, result: FoldResult) -> None:
        with explain_writing(self.path):
            result.save(self._result_file(fold))

    @contextmanager
    def opened(self) -> Iterator[OutputFolder]:
        """All that can refuse the run does so here. Jobs of one array take turns."""
        with self._turn(), OutputFolder(self.path) as folder:
            tested = self._division.tested
            predictions = [
                name for seed in self._division.seeds for name in prediction_names(self.prediction_folder(seed), tested)
            ]
            if record := self._record():
                self._make_way(folder, record)
            folder.check([*_RESULT_FILES, *predictions], _OWNER)
            yield folder

    @contextmanager
    def replacing(self, folder: OutputFolder, results: Sequence[FoldResult]) -> Iterator[Path]:
        """A draft that takes the place of the results that are there."""
        record, division = self._record(), self._division
        chosen = {
            fold.name: result.chosen for fold, result in zip(division.folds, results, strict=True) if result.chosen
        }
        with folder.writing(_OWNER) as draft:
            yield draft
            about = {
                "format_version": FORMAT_VERSION,
                "test_videos_by_seed": {
                    seed: [f.tested for f in division.folds if f.seed == seed] for seed in division.seeds
                },
                "id": self._identity.key,
                "settings": self._identity.settings,
                "chosen_by_fold": chosen,
                "recordings": self._identity.recordings,
                "basis": self._identity.basis.to_json(),
            }
            write_json(draft / CHECK_RECORD, about)
            written = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
            # Release 0.2 did not record its settings, so its run may be any.
            if record and ("settings" not in record or self._identity.differences(record)):
                self._move_to_earlier(folder)
        folder.remove(set(folder.names(_OWNER)) - written, _OWNER)
        for outdated in set(self._waiting.glob("*.npz")) - set(map(self._result_file, division.folds)):
            remove(outdated)

    def _turn(self) -> AbstractContextManager[object]:
        if self._plan.fold is None:
            return nullcontext()
        with explain_writing(self.path):
            self._waiting.mkdir(parents=True, exist_ok=True)
        return file_lock(self._waiting / "turn.lock")

    def _record(self) -> dict[str, Any] | None:
        path = self.path / CHECK_RECORD
        return read_versioned_json(path, FORMAT_VERSION) if path.is_file() else None

    def _result_file(self, fold: Fold) -> Path:
        return self._waiting / f"{digest(self._identity.key, __version__)}-{fold.name}.npz"

    def _make_way(self, folder: OutputFolder, record: Mapping[str, Any]) -> None:
        """Refuse another run's folder, and move away what this run cannot simply replace."""
        differences = self._identity.differences(record) if "settings" in record else []
        if differences and not self._plan.keeps_earlier:
            raise KeptFileError(
                f"holds another cross-validation, which is kept: it had {listed(differences)}. "
                "Choose another output folder, or move this one",
                self.path,
            )
        # Without the hidden ledger, as in a copy, nothing shows whether the files were edited.
        if is_copied := folder.owner_of(CHECK_RECORD) is None:
            folder.adopt(files_matching(self.path, [*_RESULT_FILES, "predictions*/**/*"]), _OWNER)
        has_outdated_models = (
            record.get("id", self._identity.key) != self._identity.key and (self.path / _MODELS).is_dir()
        )
        if is_copied or has_outdated_models:  # Those took days.
            self._move_to_earlier(folder, with_models=has_outdated_models)

    def _move_to_earlier(self, folder: OutputFolder, with_models: bool = False) -> None:
        kept = copy_to_earlier(folder, names := folder.names(_OWNER))
        if with_models:
            (self.path / _MODELS).rename(kept / _MODELS)
        folder.remove(names, _OWNER)
        progress.say(f"The cross-validation that was here is kept in {kept}")
