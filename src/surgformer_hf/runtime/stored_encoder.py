"""Running an encoder over recordings, by way of the feature store. What is stored needs neither torch nor decoding."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import progress
from ..cases.case import Case
from ..checkpoints.model_files import require_model
from ..errors import InputError, counted, setting_name
from ..migrations.feature_store import take_over_entry
from ..migrations.features import key_in_release_0_2
from ..storage.cache import Cache, CacheDir
from ..storage.files import digest, printable
from ..storage.identity import file_stamp, sample_of
from .encoding import encode_steps
from .feature_store import Entry, Features, Index, RecordingFacts, key_of
from .loading import Checkpoint, LazyNetwork
from .manifest_cache import ManifestCache
from .predictor import Floats, Predictor, PredictorSettings
from .run_options import RunOptions
from .workers import CaseProgress, Workers, size_of

if TYPE_CHECKING:
    from ..checkpoints.encoders import Encoder
    from .torch_models import ModelParts

_ANY_PHASES = ("first", "second")  # Only the encoder is run.
_MOST_EXACT_FIRST = ("float32", "float16", "bfloat16", "int8")
_SECONDS_BETWEEN_SAVES = 2
_LONGEST_STEP = 3600


class StoredEncoder:
    """Gives a case's features, one for each step, and computes only those that are not stored.

    Those of the most exact stored precision are taken, whichever it is, unless the user has named a better one.
    """

    def __init__(self, predictor: Predictor, cache_dir: CacheDir = None) -> None:
        self.predictor, self._cache_dir = predictor, cache_dir
        self._store = Cache("features", cache_dir)

    @property
    def identity(self) -> str:
        """Changes with the network, its step and a precision that the user names, and not with the machine."""
        return self.identity_in(self.predictor.asked_dtype or "float32")

    def identity_in(self, dtype: str) -> str:
        return digest(self.predictor.network_fingerprint, dtype, self.predictor.settings.step_seconds)

    def shared_among(self, workers: Workers) -> "StoredEncoder":
        return StoredEncoder(workers.share(self.predictor), self._cache_dir)

    def stored(self, case: Case, wait: bool = True) -> Features | None:
        """The features, if all of them are stored. The network is not loaded for this.

        Args:
            wait: Whether to hash a recording that has not been hashed since it was touched. Otherwise it is known
                by its sample until then.
        """
        case.check()
        key = key_of(case, wait)
        is_hashed = wait or case.identity(wait=False) != sample_of(key)
        for dtype in filter(self.predictor.accepts, _MOST_EXACT_FIRST):
            if not (self._store.folder / self.identity_in(dtype)).is_dir():
                continue
            if features := self._find(key, dtype, case) if is_hashed else self._find_by_sample(key, dtype):
                _note_damage(case, features.facts)
                return features
        return None

    def features(self, case: Case, advance: progress.Advance | None = None, cores: int | None = None) -> Features:
        """The features, which are encoded now as far as they are not stored.

        Args:
            advance: Is told of each further share of the recording that is encoded. Without it, a task is shown.
            cores: How many its decoding may use, if not all.
        """
        stamp = file_stamp(case.files)
        if features := self.stored(case):
            return features
        dtype = self.predictor.network.dtype
        entry = self._entry(dtype, key_of(case))
        with entry.writing() as is_writable, ExitStack() as stack:
            index = entry.index()
            if index and index.is_whole:  # Another process has just finished it.
                return entry.features(index, dtype)
            advance = advance or stack.enter_context(progress.task(f"Encoding {printable(case.name)}", 1))
            encoded = self._encode(case, stamp, index if is_writable else None, advance, cores)
            stretches = stack.enter_context(closing(encoded))
            if not is_writable:
                progress.note(f"{self._store.folder}: cannot be written to, so new features are not kept")
                parts, indices = zip(*stretches, strict=True)
                values = np.concatenate(parts)
                return Features(lambda: values, indices[-1].seconds, dtype, indices[-1].facts)
            for rows, further in stretches:
                index = entry.extend(index, rows, further)
            assert index is not None
            return entry.features(index, dtype)

    def features_of(self, cases: Sequence[Case]) -> list[Features]:
        """The features of each, in order. Several recordings are encoded at once, and the first failure stops all."""
        found = [self.stored(case) for case in cases]
        if missing := [position for position, features in enumerate(found) if not features]:
            workers, sizes = Workers(), {position: size_of(cases[position]) for position in missing}
            shared = self.shared_among(workers)
            what = counted(len(missing), "recording", "recordings") if missing[1:] else cases[missing[0]].name
            with progress.task(f"Encoding {printable(what)}", sum(sizes.values())) as advance:

                def encode(position: int) -> Features:
                    return shared.features(cases[position], CaseProgress(sizes[position], advance), workers.cores_each)

                with closing(workers.each(encode, missing)) as ended:
                    for position, future in ended:
                        found[position] = future.result()
        return [features for features in found if features]

    def _encode(
        self, case: Case, stamp: str, earlier: Index | None, advance: progress.Advance, cores: int | None
    ) -> Generator[tuple[Floats, Index]]:
        """Yield the further rows a few seconds' work at a time, and only if the recording is still what was hashed."""
        from ..cases.joined_video import JoinedVideo

        recording, done = case.open(), earlier.steps if earlier else 0
        if cores and isinstance(recording, JoinedVideo):
            recording.limit_cores(cores)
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

    def _entry(self, dtype: str, key: str) -> Entry:
        return Entry(self._store, self.identity_in(dtype), key)

    def _find(self, key: str, dtype: str, case: Case) -> Features | None:
        entry = self._entry(dtype, key)
        if (index := entry.index()) and index.is_whole:
            return entry.features(index, dtype)
        return take_over_entry(self._entry(dtype, key_in_release_0_2(case)), entry, case, dtype)

    def _find_by_sample(self, key: str, dtype: str) -> Features | None:
        """Only if just one recording with that sample is stored."""
        sample, _, timing = key.partition("-")
        paths = list((self._store.folder / self.identity_in(dtype)).glob(f"{sample}-*{timing}.json"))
        if len(paths) == 1 and (index := (entry := self._entry(dtype, paths[0].stem)).index()) and index.is_whole:
            return entry.features(index, dtype)
        return None


class NamedEncoder(StoredEncoder):
    """The encoder of a backbone or a checkpoint. It runs just as a model that is trained on it will in `predict`.

    torch is imported only for a first meeting, or where it is the back end.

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
        cache_dir: CacheDir = None,
        step_seconds: int | None = None,
        **choices: Any,
    ) -> None:
        require_model(name)
        options, known = options or RunOptions(), ManifestCache(name, "encoder", choices)
        self.load: Callable[[], Encoder] = cache(lambda: _load_encoder(name, choices))
        checkpoint = Checkpoint(name, self._load_parts, known, options)
        self.files_key, self.manifest = known.key, checkpoint.manifest
        self.width: int = self.manifest.head_arrays["weight"].shape[-1]
        predictor = self.manifest.predictor(LazyNetwork(checkpoint.network), options.dtype)
        super().__init__(replace(predictor, settings=_with_step(predictor.settings, step_seconds)), cache_dir)

    def _load_parts(self) -> "ModelParts":
        from .torch_models import split_model

        encoder = self.load()
        return split_model(encoder.build_model(_ANY_PHASES), None, encoder.processor)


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


def _note_damage(case: Case, facts: RecordingFacts) -> None:
    """The reader says so itself while it decodes, which stored features spare."""
    if times := facts.damaged_times:
        progress.note(f"{case.name}: damaged; {len(times)} of the frames that were read, from {times[0]:.1f} s on")
