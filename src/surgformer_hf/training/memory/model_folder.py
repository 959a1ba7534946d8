"""A memory model's folder. Training again is the usual thing, so it needs no torch, and keeps the earlier model."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from filecmp import cmp
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ... import progress
from ...checkpoints.model_card import describe_checkpoint
from ...checkpoints.model_files import read_settings
from ...checkpoints.provenance import FILE_NAME, Provenance
from ...errors import InputError, KeptFileError, listed, setting_name
from ...runtime.stored_encoder import NamedEncoder
from ...storage.cache import Cache, CacheDir
from ...storage.files import digest, write_json
from ...storage.output_folder import OutputFolder
from ..results import RunResult, result_names, write_results
from .choosing import FittedHead

Tensors = dict[str, NDArray[np.generic]]

_CONFIG, _WEIGHTS, _HEAD = "config.json", "model.safetensors", "memory_head."
_MODEL_FILES = (_CONFIG, _WEIGHTS, "video_preprocessor_config.json", FILE_NAME, "README.md")
_OWNER, _EARLIER = "memory ", "earlier"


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
                f"{setting_name('replace_model')} to move it to {_EARLIER}/",
                self._folder.path,
            )

    def save(self, head: FittedHead, provenance: Provenance, results: RunResult) -> None:
        folder = self._folder
        old = [name for name in folder.names(self._old_owner) if (folder.path / name).is_file()]
        with folder.writing(self._owner, key_file=_CONFIG) as draft:
            self._write_model(draft, head)
            write_results(draft, results, folder.path.name, provenance.model_id)
            describe_checkpoint(draft, provenance)
            new = {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
            is_same = all(name in new and cmp(draft / name, folder.path / name, shallow=False) for name in old)
            earlier = None if is_same else self._keep(old)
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
        own = asdict(head.settings) | {
            "id2label": dict(enumerate(self._phases)),
            "label2id": {name: index for index, name in enumerate(self._phases)},
            "states_per_phase": head.design.states_per_phase,
            "head_shapes": {name: array.shape for name, array in head.arrays.items()},
        }
        write_json(folder / _CONFIG, (read_settings(str(folder), _CONFIG) or {}) | own)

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

    def _keep(self, names: list[str]) -> Path:
        kept = next(
            path for number in count(1) if not (self._folder.path / (path := Path(_EARLIER, str(number)))).exists()
        )
        with self._folder.writing(kept.as_posix()) as draft:
            for name in names:
                (draft / kept / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._folder.path / name, draft / kept / name)
        return self._folder.path / kept


def _encoder_tensors(folder: Path) -> Tensors:
    return {name: array for name, array in load_file(folder / _WEIGHTS).items() if not name.startswith(_HEAD)}
