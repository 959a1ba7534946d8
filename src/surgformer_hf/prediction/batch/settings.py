"""What a run of `predict` is asked to do, and what each of its results records of that."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from ...cases.case import Case
from ...cases.labelled import LabelSource
from ...checkpoints.model_files import read_settings
from ...checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ...checkpoints.provenance import seen_by
from ...results.output_options import OutputOptions
from ...runtime.feature_store import picture_times
from ...runtime.loading import load_parts
from ...runtime.manifest import is_export
from ...runtime.predictor import Predictor
from ...runtime.run_options import RunOptions
from ...storage.files import digest
from ...storage.identity import sample_of
from ...stored_prediction import StoredModel, StoredPrediction, StoredSettings
from ...timeline import Timeline
from ..search import Search


@dataclass(frozen=True)
class BatchSettings:
    """
    Attributes:
        fast: The fields of `Search` that the user chose, if there is to be one. The others depend on the model.
        smoothing_weight: The checkpoint's by default.
        delay: The seconds of later frames that each answer may use.
        references: Labels to show on the pages. They are read in the model's phases.
        workers: Cases at once; sized to the machine by default.
        cache_dir: Where the feature store is, if not in the usual cache.
    """

    model: str
    running: RunOptions = field(default_factory=RunOptions)
    fast: Mapping[str, Any] | None = None
    smooth: bool = False
    smoothing_weight: float | None = None
    delay: int = 0
    outputs: OutputOptions = field(default_factory=OutputOptions)
    references: LabelSource | None = None
    workers: int | None = None
    cache_dir: str | os.PathLike[str] | None = None


class Request:
    """The settings, completed by the model's own. It tells whether a stored result is what they ask for."""

    def __init__(self, settings: BatchSettings, predictor: Predictor) -> None:
        self._settings, self._predictor = settings, predictor
        self.search = None if settings.fast is None else Search.suited_to(predictor, **settings.fast)
        self.weight = (settings.smoothing_weight or predictor.head.smoothing_weight) if settings.smooth else None
        self.delay, self.suffixes = settings.delay, settings.outputs.suffixes
        self._seen = set(map(sample_of, seen_by(settings.model)))
        self._labels_digest = (read_settings(settings.model, PROVENANCE_FILE) or {}).get("labels_digest")
        self._rounded_fingerprint = cache(partial(rounded_fingerprint, settings.model, settings.running.num_frames))
        folder = Path(os.path.normpath(Path(settings.model).absolute()))
        self._model_name = folder.name if folder.exists() else settings.model

    def stored_model(self, case: Case) -> StoredModel:
        is_seen = not self._seen.isdisjoint(case.file_samples())
        return StoredModel(self._model_name, self._predictor.fingerprint, self._labels_digest, is_seen)

    def stored_settings(self, case: Case, dtype: str | None, truth: Timeline | None) -> StoredSettings:
        outputs = self._settings.outputs
        return StoredSettings(
            num_frames=self._predictor.settings.num_frames,
            frame_interval=self._predictor.settings.frame_interval,
            dtype=dtype,
            fast=asdict(self.search) if self.search else None,
            smoothing_weight=self.weight,
            picture_times=picture_times(case),
            reference=None if truth is None else digest(truth.phase_ids.tolist()),
            formats=tuple(outputs.formats),
            thumbnails=bool(outputs.thumbnails),
            challenge_fps=outputs.challenge_fps,
        )

    def has_its_answers(self, case: Case, stored: StoredPrediction) -> bool:
        found, wanted = stored.settings, self.stored_settings(case, None, None)
        return (
            (found.picture_times, stored.delay) == (wanted.picture_times, self.delay)
            and (found.num_frames, found.frame_interval) == (wanted.num_frames, wanted.frame_interval)
            and (found.fast, found.smoothing_weight) == (wanted.fast, wanted.smoothing_weight)
            and self._is_same_model(stored)
            and self._predictor.accepts(found.dtype)
        )

    def has_its_outputs(self, case: Case, stored: StoredPrediction, truth: Timeline | None) -> bool:
        found, wanted = stored.settings, self.stored_settings(case, None, truth)
        # Older releases made thumbnails unless they were told not to.
        may_differ = self._settings.outputs.thumbnails is None and stored.package_version is None
        return (
            (found.formats, found.reference) == (wanted.formats, wanted.reference)
            and found.challenge_fps == wanted.challenge_fps
            and (found.thumbnails == wanted.thumbnails or may_differ or "review" not in wanted.formats)
        )

    def _is_same_model(self, stored: StoredPrediction) -> bool:
        if stored.model.fingerprint == self._predictor.fingerprint:
            return True
        may_be_rounded = stored.package_version is None and stored.settings.dtype in ("float16", "bfloat16")
        if not may_be_rounded or is_export(Path(self._settings.model)):
            return False
        return stored.model.fingerprint == self._rounded_fingerprint(stored.settings.dtype)


def rounded_fingerprint(name: str, num_frames: int | None, dtype: str) -> str:
    """The one that release 0.2 gave to results in half precision on torch, as it took it from the rounded weights."""
    import torch

    parts = load_parts(name, num_frames)
    parts.graph.to(getattr(torch, dtype))
    return parts.manifest.identify()
