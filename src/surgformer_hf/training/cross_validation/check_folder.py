"""A cross-validation's folder. Checking again replaces its results; those of another run are never deleted."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from ... import __version__, progress
from ...errors import KeptFileError, explain_writing, listed
from ...evaluation.report import labels_digest
from ...results.scores.score_files import TABLE_NAMES
from ...storage.files import digest, read_versioned_json, visible_files, write_json
from ...storage.identity import sampled_identity
from ...storage.output_folder import HIDDEN_FOLDER, OutputFolder
from ..label_digests import CHECK_RECORD, label_digest
from ..leaks import file_identities
from ..results import prediction_names
from ..settings import MemorySettings, RunSettings
from .fold_results import FoldResult
from .plan import Deal, Fold, Plan

FORMAT_VERSION = 1

_OWNER = "cross-validate"
_MODELS, _EARLIER = "folds", "earlier"
_FIGURES = ("ribbons", "confusion", "durations", "confidence", "learning-curve")
_WEIGHT_SUFFIXES = frozenset({".safetensors", ".bin"})


@dataclass(frozen=True)
class RunIdentity:
    """
    Attributes:
        settings: What was scored. They hold no path.
        recordings: The sampled identities of its files.
        key: A digest of all that the results depend on, the labels too.
    """

    settings: dict[str, Any]
    recordings: list[str]
    key: str

    @classmethod
    def of(cls, settings: RunSettings | MemorySettings, recipe: Mapping[str, Any], plan: Plan, deal: Deal) -> Self:
        data, labels = settings.data, settings.data.source().labels
        asked = {
            **recipe,
            "model_name_or_path": _without_path(settings.model.model_name_or_path),
            "phases": data.preset.phases,
            "labels_dir": labels and labels.path.absolute().name,
            **{name: getattr(data, name) for name in ("dataset", "operation", "include_seen")},
            **{name: getattr(plan, name) for name in ("videos", "folds", "seeds", "smooth", "delay")},
            "seed": deal.seeds[0],
        }
        asked = json.loads(json.dumps({name: own for name, own in asked.items() if own is not None}, default=str))
        videos = deal.videos.values()
        content = [(video.name, video.case.identity(), labels_digest([video.annotation.timeline])) for video in videos]
        recordings = sorted(identity for video in videos for identity in file_identities(video))
        return cls(asked, recordings, digest(asked, content, deal.folds, data.frame_fps))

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
    def __init__(self, path: Path, run: RunIdentity, plan: Plan, deal: Deal) -> None:
        self.path, self._run, self._plan, self._deal = path, run, plan, deal
        self._waiting = path / HIDDEN_FOLDER / "fold-results"

    def model_folder(self, fold: Fold) -> Path:
        return self.path / _MODELS / fold.name

    def prediction_folder(self, seed: int) -> str:
        return "predictions" if seed == self._deal.seeds[0] else f"predictions-seed{seed}"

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
            tested = self._deal.tested
            predictions = [
                name for seed in self._deal.seeds for name in prediction_names(self.prediction_folder(seed), tested)
            ]
            folder.check([*TABLE_NAMES, CHECK_RECORD, *(f"{name}.png" for name in _FIGURES), *predictions], _OWNER)
            if (record := self._record()) and "settings" in record:
                if (differences := self._run.differences(record)) and not self._plan.keeps_earlier:
                    raise KeptFileError(
                        f"holds another cross-validation, which is kept: it had {listed(differences)}. "
                        "Choose another output folder, or move this one",
                        self.path,
                    )
                if record["id"] != self._run.key and (self.path / _MODELS).is_dir():
                    self._move_to_earlier(folder, with_models=True)  # They are for other labels, and took days.
            yield folder

    @contextmanager
    def replacing(self, folder: OutputFolder, results: Sequence[FoldResult]) -> Iterator[Path]:
        """A draft that takes the place of the results that are there."""
        record, deal = self._record(), self._deal
        chosen = {fold.name: result.chosen for fold, result in zip(deal.folds, results, strict=True) if result.chosen}
        with folder.writing(_OWNER) as draft:
            yield draft
            own = {
                "format_version": FORMAT_VERSION,
                "test_videos_by_seed": {seed: [f.tested for f in deal.folds if f.seed == seed] for seed in deal.seeds},
                "id": self._run.key,
                "settings": self._run.settings,
                "chosen_by_fold": chosen,
                "recordings": self._run.recordings,
                "label_digests": sorted(map(label_digest, deal.videos.values())),
            }
            write_json(draft / CHECK_RECORD, own)
            written = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
            # Release 0.2 did not record its settings, so its run may be any.
            if record and ("settings" not in record or self._run.differences(record)):
                self._move_to_earlier(folder)
        folder.remove(set(folder.names(_OWNER)) - written, _OWNER)
        for outdated in set(self._waiting.glob("*.npz")) - set(map(self._result_file, deal.folds)):
            outdated.unlink(missing_ok=True)

    def _turn(self) -> AbstractContextManager[object]:
        if self._plan.fold is None:
            return nullcontext()
        with explain_writing(self.path):
            self._waiting.mkdir(parents=True, exist_ok=True)
        return FileLock(self._waiting / "turn.lock")

    def _record(self) -> dict[str, Any] | None:
        path = self.path / CHECK_RECORD
        return read_versioned_json(path, FORMAT_VERSION) if path.is_file() else None

    def _result_file(self, fold: Fold) -> Path:
        return self._waiting / f"{digest(self._run.key, __version__)}-{fold.name}.npz"

    def _move_to_earlier(self, folder: OutputFolder, with_models: bool = False) -> None:
        kept = next(own for number in count(1) if not (self.path / (own := f"{_EARLIER}/{number}")).exists())
        names = [name for name in folder.names(_OWNER) if (self.path / name).is_file()]
        with folder.writing(kept) as draft:
            for name in names:
                (draft / kept / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.path / name, draft / kept / name)
        if with_models:
            (self.path / _MODELS).rename(self.path / kept / _MODELS)
        folder.remove(names, _OWNER)
        progress.say(f"The cross-validation that was here is kept in {self.path / kept}")


def _without_path(model: str | None) -> str | None:
    """A name on the Hub as it is; of a file or a folder, the last part and a digest of the weights."""
    if model is None or not (path := Path(model).expanduser()).exists():
        return model
    weights = (
        [file for file in visible_files(path, _WEIGHT_SUFFIXES) if file.parent == path] if path.is_dir() else [path]
    )
    return f"{path.absolute().name} ({sampled_identity(weights)})"
