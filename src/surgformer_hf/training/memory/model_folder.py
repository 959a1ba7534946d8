"""A memory model's folder. Training again is the usual thing, so the model that was there is kept beside the new."""

import shutil
from collections.abc import Mapping
from filecmp import cmp
from itertools import count
from pathlib import Path

from transformers import BaseVideoProcessor, PreTrainedModel

from ...checkpoints.model_card import describe_checkpoint
from ...checkpoints.provenance import FILE_NAME, Provenance
from ...checkpoints.publishing import CHECKPOINT_FILES
from ...storage.output_folder import OutputFolder
from ..results import RunResult, result_names, write_results

_EARLIER = "earlier"


class MemoryFolder:
    """It replaces only a model of the same `owner`, which moves to `earlier/1`, `earlier/2` and so on."""

    def __init__(self, folder: OutputFolder, owner: str) -> None:
        self._folder, self._owner = folder, owner

    def check(self, videos: Mapping[str, list[str]]) -> None:
        """Before the long work. The videos' names are by split."""
        self._folder.check([*CHECKPOINT_FILES, FILE_NAME, "README.md", *result_names(videos)], self._owner)

    def save(
        self, model: PreTrainedModel, processor: BaseVideoProcessor, provenance: Provenance, results: RunResult
    ) -> Path | None:
        """Return where the model that was there has gone, if it was another."""
        old = [name for name in self._folder.names(self._owner) if (self._folder.path / name).is_file()]
        with self._folder.writing(self._owner) as draft:
            model.save_pretrained(draft)
            processor.save_pretrained(draft)
            write_results(draft, results, self._folder.path.name)
            describe_checkpoint(draft, provenance)
            new = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
            is_same = all(name in new and cmp(draft / name, self._folder.path / name, shallow=False) for name in old)
            earlier = None if is_same else self._keep(old)
        self._folder.remove(set(old) - new, self._owner)
        return earlier

    def _keep(self, names: list[str]) -> Path:
        kept = next(
            path for number in count(1) if not (self._folder.path / (path := Path(_EARLIER, str(number)))).exists()
        )
        with self._folder.writing(kept.as_posix()) as draft:
            for name in names:
                (draft / kept / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._folder.path / name, draft / kept / name)
        return self._folder.path / kept
