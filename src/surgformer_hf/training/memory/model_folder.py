"""A memory model's folder. Training again is the usual thing, so it needs no torch, and keeps the earlier model."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from filecmp import cmp
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ... import progress
from ...checkpoints.model_card import card_for_folder, describe_checkpoint
from ...checkpoints.model_files import read_settings
from ...checkpoints.provenance import FILE_NAME, Provenance
from ...errors import InputError, KeptFileError, listed, setting_name
from ...outside import TAUGHT_FILE, OutsideMarks
from ...prediction.outside import teach_outside
from ...runtime.predictor import Floats
from ...runtime.stored_encoder import NamedEncoder
from ...storage.cache import Cache, CacheDir
from ...storage.files import digest, write_json, write_text
from ...storage.output_folder import OutputFolder
from ..earlier import EARLIER, copy_to_earlier, files_matching
from ..results import RunResult, result_names, write_results
from .choosing import FittedHead

Tensors = dict[str, NDArray[np.generic]]
Lessons = Iterable[tuple[Floats, int, OutsideMarks]]

_CONFIG, _WEIGHTS, _CARD, _HEAD = "config.json", "model.safetensors", "README.md", "memory_head."
_MODEL_FILES = (_CONFIG, _WEIGHTS, "video_preprocessor_config.json", FILE_NAME, _CARD, TAUGHT_FILE)
_OWNER = "memory "
_COPIED = _OWNER + "of unknown origin"


class MemoryFolder:
    """The model that it holds moves to `earlier/1`, `earlier/2` and so on when another is saved."""

    def __init__(self, folder: OutputFolder, encoder: NamedEncoder, phases: Sequence[str], cache_dir: CacheDir) -> None:
        self._folder, self._encoder, self._phases = folder, encoder, list(phases)
        self._blanks = Cache("encoders", cache_dir)
        self._owner = _OWNER + digest(encoder.identity, phases)
        owner = folder.owner_of(_CONFIG) or ""
        self._old_owner = owner if owner.startswith(_OWNER) else self._owner

    def check(self, videos: Mapping[str, list[str]], replace_model: bool) -> None:
        """Before the long work. The videos' names are by split."""
        self._folder.check([*_MODEL_FILES, *result_names(videos)], self._old_owner)
        if self._old_owner != self._owner and not replace_model and (change := self._describe_change()):
            raise KeptFileError(
                f"holds a model {change}, so it is kept; choose another output folder, or give "
                f"{setting_name('replace_model')} to move it to {EARLIER}/",
                self._folder.path,
            )

    def save(self, head: FittedHead, provenance: Provenance, results: RunResult, on_outside: Lessons) -> None:
        folder = self._folder
        old = [name for name in folder.names(self._old_owner) if (folder.path / name).is_file()]
        with folder.writing(self._owner, key_file=_CONFIG) as draft:
            self._write_model(draft, head)
            teach_outside(draft, on_outside)
            write_results(draft, results, folder.path.name, provenance.model_id)
            describe_checkpoint(draft, provenance)
            new = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
            is_same = all(name in new and cmp(draft / name, folder.path / name, shallow=False) for name in old)
            earlier = None if is_same else copy_to_earlier(folder, old)
            if self._old_owner != self._owner:
                folder.adopt([name for name in old if folder.owns(name, self._old_owner)], self._owner)
        folder.remove(set(old) - new, self._owner)
        if earlier:
            progress.say(f"The model that was here is kept in {earlier}")

    def _describe_change(self) -> str | None:
        if (
            not (config := read_settings(str(self._folder.path), _CONFIG))
            or not (self._folder.path / _WEIGHTS).exists()
        ):
            return None
        phases = [name for _, name in sorted(config["id2label"].items(), key=lambda item: int(item[0]))]
        if phases != self._phases:
            return f"of other phases ({listed(phases, 20)}, not {listed(self._phases, 20)})"
        with self._folder.writing() as scratch:  # It is left empty, so nothing is published.
            new = self._write_blank(scratch / "blank")
            shutil.rmtree(scratch / "blank")
        old = _encoder_tensors(self._folder.path)
        is_same = old.keys() == new.keys() and all(np.array_equal(old[name], new[name]) for name in new)
        return None if is_same else "with another encoder"

    def _write_model(self, folder: Path, head: FittedHead) -> None:
        tensors = self._write_blank(folder) | {_HEAD + name: array for name, array in head.arrays.items()}
        save_file(tensors, folder / _WEIGHTS, {"format": "pt"})
        of_head = asdict(head.settings) | {
            "id2label": dict(enumerate(self._phases)),
            "label2id": {name: index for index, name in enumerate(self._phases)},
            "states_per_phase": head.design.states_per_phase,
            "head_shapes": {name: array.shape for name, array in head.arrays.items()},
        }
        write_json(folder / _CONFIG, (read_settings(str(folder), _CONFIG) or {}) | of_head)

    def _write_blank(self, folder: Path) -> Tensors:
        """Write the files of an untrained model, and return its encoder's tensors. Only the first time needs torch."""
        key = self._encoder.files_key
        with suppress(OSError):  # Another process may be making room in the cache.
            if key and (cached := self._blanks.find(key)):
                shutil.copytree(cached, folder, ignore=shutil.ignore_patterns(_WEIGHTS, ".*"), dirs_exist_ok=True)
                return _encoder_tensors(cached)
        encoder = self._encoder.load()
        encoder.build_model(("first", "second")).save_pretrained(folder)
        encoder.processor.save_pretrained(folder)
        if key:
            with suppress(InputError):  # A cache that cannot be written to costs only time.
                self._blanks.add(key, lambda draft: shutil.copytree(folder, draft, dirs_exist_ok=True))
        return _encoder_tensors(folder)


class ScoresFolder:
    """A saved model's folder, for a run that only scores it."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder, self._owner = folder, folder.owner_of(_CONFIG) or ""

    def check(self, videos: Mapping[str, list[str]]) -> None:
        self._folder.check(result_names(videos), self._owner)

    def save(self, results: RunResult, provenance: Provenance, model_id: str) -> None:
        """The card is written anew, unless a person has edited it."""
        folder, owner = self._folder, self._owner
        stale = {name for name in folder.names(owner) if name.startswith("predictions/") and "test" in results}
        with folder.writing(owner) as draft:
            write_results(draft, results, folder.path.name, model_id)
            if all(folder.owns(name, owner) for name in (FILE_NAME, _CARD)):
                card = card_for_folder(folder.path, "OWNER/surgformer", provenance.save(draft, folder.path))
                write_text(draft / _CARD, card)
            new = set(files_matching(draft, ["**/*"]))
            if owner == _COPIED:
                progress.say(f"The files that were here are kept in {copy_to_earlier(folder, stale | new)}")
        folder.remove(stale - new, owner)


def take_over_copied_model(folder: OutputFolder) -> None:
    """Recognise a memory model whose hidden ledger was left behind, or deleted.

    Nothing shows whether its files were edited, so whatever replaces one of them keeps it in `earlier/`.
    """
    if folder.owner_of(_CONFIG) is not None or not (folder.path / FILE_NAME).is_file():
        return
    if is_memory_model(str(folder.path)):
        code = (path.name for path in Path(__file__).parents[2].glob("model/[!_]*.py"))
        results = ("validation_scores.json", "test_scores.json", "predictions/**/*")
        folder.adopt(files_matching(folder.path, [*_MODEL_FILES, *code, *results]), _COPIED)


def is_memory_model(model: str) -> bool:
    return (read_settings(model, _CONFIG) or {}).get("model_type") == "surgformer_memory"


def _encoder_tensors(folder: Path) -> Tensors:
    return {name: array for name, array in load_file(folder / _WEIGHTS).items() if not name.startswith(_HEAD)}
