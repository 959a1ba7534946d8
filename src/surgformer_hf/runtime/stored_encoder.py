"""Running an encoder over recordings, by way of the feature store. What is stored needs neither torch nor decoding."""

import os
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import progress
from ..cases.case import Case
from ..checkpoints.model_files import require_model
from ..errors import InputError, setting_name
from ..storage.cache import cache_folder
from ..storage.files import digest, printable
from ..storage.identity import file_stamp, sample_of
from .encoding import encode_steps
from .feature_store import Entry, Features, Index, RecordingFacts, key_of, older_key_of
from .loading import LazyNetwork, load_predictor
from .manifest_cache import ManifestCache
from .predictor import Floats, Network, Predictor, PredictorSettings
from .run_options import RunOptions, is_as_exact

if TYPE_CHECKING:
    from ..checkpoints.encoders import Encoder

PathLike = str | os.PathLike[str]

_ANY_PHASES = ("first", "second")  # Only the encoder is run.
_MOST_EXACT_FIRST = ("float32", "float16", "bfloat16", "int8")
_SECONDS_BETWEEN_SAVES = 2
_LONGEST_STEP = 3600


class StoredEncoder:
    """Gives a case's features, one for each step, and computes only those that are not stored.

    Features that are stored in a more exact precision than the predictor's serve as well.
    """

    def __init__(self, predictor: Predictor, cache_dir: PathLike | None = None) -> None:
        self.predictor = predictor
        self._store = cache_folder("features", cache_dir)

    @property
    def identity(self) -> str:
        """Changes with anything that changes the features."""
        return self._folder(self.predictor.network.dtype).name

    def stored(self, case: Case, wait: bool = True) -> Features | None:
        """The features, if all of them are stored.

        Args:
            wait: Whether to hash a recording that has not been hashed since it was touched. Otherwise it is known
                by its sample until then.
        """
        case.check()
        key = key_of(case, wait)
        is_hashed = wait or case.identity(wait=False) != sample_of(key)
        for dtype in _MOST_EXACT_FIRST:
            if not (folder := self._folder(dtype)).is_dir():
                continue
            features = _find(folder, key, dtype, case) if is_hashed else _find_by_sample(folder, key, dtype)
            # Asking a network for its precision may load it, so that comes last.
            if features and (dtype == "float32" or is_as_exact(dtype, self.predictor.network.dtype)):
                _note_damage(case, features.facts)
                return features
        return None

    def features(self, case: Case, advance: progress.Advance | None = None) -> Features:
        """`advance` is told of each further share of the recording that is encoded. Without it, a task is shown."""
        stamp = file_stamp(case.files)
        if features := self.stored(case):
            return features
        dtype = self.predictor.network.dtype
        entry = Entry(self._folder(dtype), key_of(case))
        with entry.writing() as is_writable, ExitStack() as stack:
            index = entry.index()
            if index and index.is_whole:  # Another process has just finished it.
                return entry.features(index, dtype)
            advance = advance or stack.enter_context(progress.task(f"Encoding {printable(case.name)}", 1))
            encoded = self._encode(case, stamp, index if is_writable else None, advance)
            stretches = stack.enter_context(closing(encoded))
            if not is_writable:
                progress.note(f"{self._store}: cannot be written to, so new features are not kept")
                parts, indices = zip(*stretches, strict=True)
                values = np.concatenate(parts)
                return Features(lambda: values, indices[-1].seconds, dtype, indices[-1].facts)
            for rows, index in stretches:
                entry.extend(rows, index)
            assert index is not None
            return entry.features(index, dtype)

    def _encode(
        self, case: Case, stamp: str, earlier: Index | None, advance: progress.Advance
    ) -> Generator[tuple[Floats, Index]]:
        """Yield the further rows a few seconds' work at a time, and only if the recording is still what was hashed."""
        recording, done = case.open(), earlier.steps if earlier else 0
        total = self.predictor.settings.count_steps(recording.seconds)
        done = min(done, total - 1)
        advance(done / total)
        batches: list[Floats] = []
        due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        for batch in encode_steps(recording.frames_at, self.predictor, range(done, total)):
            batches.append(batch)
            done += len(batch)
            advance(len(batch) / total)
            if done == total or time.monotonic() >= due:
                require_unchanged(case, stamp)
                facts = RecordingFacts.of(recording, earlier.facts if earlier else None)
                index = Index.of(case, recording.seconds, done, batch.shape[1], done == total, facts)
                yield np.concatenate(batches), index
                batches, due = [], time.monotonic() + _SECONDS_BETWEEN_SAVES

    def _folder(self, dtype: str) -> Path:
        return self._store / digest(self.predictor.network_fingerprint, dtype, self.predictor.settings.step_seconds)


class NamedEncoder(StoredEncoder):
    """The encoder of a backbone or a checkpoint. torch is imported only for a first meeting, or to encode a frame.

    It runs on the accelerator, if there is one, and in float32, unless the options say otherwise.

    Args:
        step_seconds: Between features, if not the encoder's frame interval.
        choices: The keywords of `load_encoder`.

    Attributes:
        load: Gives the encoder as torch holds it.
        files_key: Changes with the encoder's files and the choices. None if the files alone do not make it.
        width: Of a feature.
    """

    def __init__(
        self,
        name: str,
        options: RunOptions | None = None,
        cache_dir: PathLike | None = None,
        step_seconds: int | None = None,
        **choices: Any,
    ) -> None:
        require_model(name)
        options = options or RunOptions()
        self._options = replace(options, dtype=options.dtype or "float32")
        self.load: Callable[[], Encoder] = cache(lambda: _load_encoder(name, choices))
        known = ManifestCache(name, "encoder", choices)
        if (manifest := known.recall()) is None:
            from .torch_models import split_model

            encoder = self.load()
            manifest = known.remember(split_model(encoder.build_model(_ANY_PHASES), None, encoder.processor).manifest)
        self.files_key, self.manifest = known.key, manifest
        self.width: int = manifest.head_arrays["weight"].shape[-1]
        predictor = manifest.predictor(LazyNetwork(self._load_network, self._options.dtype))
        super().__init__(replace(predictor, settings=_with_step(manifest.settings, step_seconds)), cache_dir)

    def _load_network(self) -> Network:
        import torch

        options, encoder = self._options, self.load()
        if options.device is None and options.backend in (None, "torch") and torch.accelerator.is_available():
            options = replace(options, device=str(torch.accelerator.current_accelerator()))
        return load_predictor(encoder.build_model(_ANY_PHASES), options, encoder.processor).network


def require_unchanged(case: Case, stamp: str) -> None:
    if file_stamp(case.files) != stamp:
        raise InputError("changed while it was read; run the command again once it is complete", case.files[-1])


def _load_encoder(name: str, choices: dict[str, Any]) -> "Encoder":
    from ..checkpoints.encoders import load_encoder

    return load_encoder(name, **choices)


def _with_step(settings: PredictorSettings, step_seconds: int | None) -> PredictorSettings:
    if step_seconds is None:
        return settings
    if not 1 <= step_seconds <= _LONGEST_STEP:
        raise InputError(f"{setting_name('every')} must be from 1 to {_LONGEST_STEP} seconds, not {step_seconds}")
    interval = settings.frame_interval if settings.num_frames > 1 else step_seconds
    if interval % step_seconds:
        raise InputError(f"{setting_name('every')} must divide the {interval} s between a clip's frames")
    return replace(settings, frame_interval=interval, step_seconds=step_seconds)


def _find(folder: Path, key: str, dtype: str, case: Case) -> Features | None:
    entry = Entry(folder, key)
    if (index := entry.index()) and index.is_whole:
        return entry.features(index, dtype)
    older = Entry(folder, older_key_of(case))
    if not (found := older.index()) or found.taken_over or not found.is_whole:
        return None
    recording = case.open()  # An older index does not say whether the recording is cut off, or has gaps.
    if recording.seconds != found.seconds:
        return None
    index = Index.of(case, found.seconds, found.steps, found.width, True, RecordingFacts.of(recording))
    with entry.writing() as is_writable:
        if not is_writable:
            return older.features(index, dtype)
        entry.take_over(older, index)
    return entry.features(index, dtype)


def _find_by_sample(folder: Path, key: str, dtype: str) -> Features | None:
    """Only if just one recording with that sample is stored."""
    sample, _, timing = key.partition("-")
    paths = list(folder.glob(f"{sample}-*{timing}.json"))
    if len(paths) == 1 and (index := (entry := Entry(folder, paths[0].stem)).index()) and index.is_whole:
        return entry.features(index, dtype)
    return None


def _note_damage(case: Case, facts: RecordingFacts) -> None:
    """The reader says so itself while it decodes, which stored features spare."""
    if times := facts.damaged_times:
        progress.note(f"{case.name}: damaged; {len(times)} of the frames that were read, from {times[0]:.1f} s on")
