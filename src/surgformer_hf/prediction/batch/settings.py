"""What a run of `predict` is asked to do, and what each of its results records of that."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...cases.case import Case
from ...cases.labelled import LabelSource
from ...checkpoints.model_files import find_optional_file
from ...checkpoints.provenance import provenance_of
from ...migrations.results import OlderResults
from ...outside import TAUGHT_FILE, Stretches
from ...results.finished import AskedAnswers
from ...results.output_options import OutputOptions
from ...runtime.feature_store import picture_times
from ...runtime.predictor import Predictor
from ...runtime.run_options import RunOptions
from ...storage.files import digest
from ...storage.identity import sample_of
from ...storage.ledger import checksum
from ...stored_prediction import StoredModel, StoredPrediction, StoredSettings
from ...timeline import Timeline
from ..outside import OutsideFinder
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


class PageExtras(NamedTuple):
    """What people add to a case's page.

    Attributes:
        truth: Labels to show beside the prediction.
        hidden: Stretches from which no picture may be shown.
    """

    truth: Timeline | None
    hidden: Stretches


class Request:
    """The settings, completed by the model's own. It tells whether a stored result is what they ask for."""

    def __init__(self, settings: BatchSettings, predictor: Predictor) -> None:
        self._settings, self._predictor = settings, predictor
        self.search = None if settings.fast is None else Search.suited_to(predictor, **settings.fast)
        self.weight = (settings.smoothing_weight or predictor.head.smoothing_weight) if settings.smooth else None
        self.delay, self.suffixes = settings.delay, settings.outputs.suffixes
        self.outside_finder = OutsideFinder(settings.model, predictor, settings.cache_dir)
        taught = find_optional_file(settings.model, TAUGHT_FILE)
        self.finder_version = digest(taught and checksum(taught))
        self._answers = AskedAnswers(
            predictor.fingerprint,
            settings.smooth,
            self.weight,
            self.delay,
            asdict(self.search) if self.search else None,
        )
        self._older = OlderResults(settings.model, predictor, settings.outputs.thumbnails)
        self._provenance = provenance_of(settings.model)
        self._seen = set(map(sample_of, self._provenance.seen_recordings))
        folder = Path(os.path.normpath(Path(settings.model).absolute()))
        self._model_name = folder.name if folder.exists() else settings.model

    @property
    def shows_pictures(self) -> bool:
        """Whether pages get thumbnails from which the outside of the body must be kept."""
        outputs = self._settings.outputs
        return bool(outputs.thumbnails) and not outputs.keep_outside

    def can_look_outside(self) -> bool:
        """For a Surgformer, this opens the default encoder."""
        is_wanted = self._predictor.head.is_stateful or self._settings.outputs.find_outside
        return is_wanted and self.outside_finder.can_look

    def stored_model(self, case: Case) -> StoredModel:
        is_seen, provenance = not self._seen.isdisjoint(case.file_samples()), self._provenance
        return StoredModel(
            self._model_name,
            self._predictor.fingerprint,
            provenance.labels_digest,
            is_seen,
            provenance.lacks_training_record,
        )

    def stored_settings(
        self, case: Case, page: PageExtras, dtype: str | None = None, outside_finder: str | None = None
    ) -> StoredSettings:
        outputs = self._settings.outputs
        return StoredSettings(
            num_frames=self._predictor.settings.num_frames,
            frame_interval=self._predictor.settings.frame_interval,
            dtype=dtype,
            is_rounded_on_request=self._predictor.asked_dtype is not None and dtype != "float32",
            fast=asdict(self.search) if self.search else None,
            smoothing_weight=self.weight,
            picture_times=picture_times(case),
            reference=None if page.truth is None else digest(page.truth.phase_ids.tolist()),
            formats=tuple(outputs.formats),
            thumbnails=bool(outputs.thumbnails),
            keep_outside=bool(outputs.thumbnails) and outputs.keep_outside,
            outside_marks=digest(page.hidden) if page.hidden else None,
            outside_finder=outside_finder,
            challenge_fps=outputs.challenge_fps,
        )

    def has_its_answers(self, case: Case, stored: StoredPrediction) -> bool:
        found, steps = stored.settings, self._predictor.settings
        return (
            (found.num_frames, found.frame_interval) == (steps.num_frames, steps.frame_interval)
            and self._accepts_precision(found)
            and self._answers.are_in(self._older.upgraded(stored))
            and found.picture_times == picture_times(case)
        )

    def _accepts_precision(self, found: StoredSettings) -> bool:
        """Any machine's usual precision will do. A Surgformer's that was asked for holds only while it is."""
        predictor = self._predictor
        if found.is_rounded_on_request and not (predictor.asked_dtype or predictor.head.is_stateful):
            return False
        return predictor.accepts(found.dtype)

    def has_its_outside(self, stored: StoredPrediction) -> bool:
        """A result that nothing has looked through is left so, unless its pictures are to be shown."""
        if stored.settings.outside_finder is None:
            return not (self.shows_pictures and self.can_look_outside())
        return stored.settings.outside_finder == self.finder_version

    def has_its_outputs(self, case: Case, stored: StoredPrediction, page: PageExtras) -> bool:
        found, wanted = self._older.upgraded(stored).settings, self.stored_settings(case, page)
        deciding = ["formats", "reference", "challenge_fps"]
        if "review" in wanted.formats:
            deciding += ["thumbnails", "keep_outside", "outside_marks"]
        return all(getattr(found, name) == getattr(wanted, name) for name in deciding) and self.has_its_outside(stored)
