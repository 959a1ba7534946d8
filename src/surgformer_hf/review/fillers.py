"""The best that the case screen can fill in from, for each case, without running a network."""

import threading
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from ..cases.joined_video import seconds_without_picture
from ..model.hmm import Ids
from ..prediction.guide.adviser import Adviser
from ..prediction.guide.filling_in import Filler
from ..prediction.guide.prior import Prior
from ..records import Record
from ..runtime.loading import open_predictor
from ..runtime.manifest_cache import ManifestCache
from ..runtime.stored_encoder import StoredEncoder
from ..storage.identity import file_stamp
from ..timeline import UNLABELLED, Timeline
from .workspace import Workspace

# More would hardly change what is counted from them.
_MOST_EXAMPLES = 50
_OTHERS_KEPT = 2  # For cases that are open in other tabs.


class Fillers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._project = workspace, workspace.project
        self._lock = threading.Lock()
        self._recent: dict[object, Filler] = {}

    def of(self, record: Record, seconds: int) -> Filler:
        """The same from one answer to the next, until the recording, its result or the model changes."""
        key = record.case, seconds, record.result, record.is_spot_check, self._model_stamp()
        with self._lock:
            filler = self._recent.pop(key, None) or self._build(record, seconds)
            self._recent = dict(list(self._recent.items())[-_OTHERS_KEPT:]) | {key: filler}
            return filler

    def _build(self, record: Record, seconds: int) -> Filler:
        predicted = record.prediction.phase_ids if record.prediction and not record.is_spot_check else None
        outside = record.result.prediction.outside if record.result else None
        return Filler(record.phases, predicted, self._adviser(record, seconds), outside or ())

    def _adviser(self, record: Record, seconds: int) -> Adviser:
        with suppress(ValueError, OSError):  # A model that cannot be read, or is just being replaced, is done without.
            if adviser := self._from_model(record):
                return adviser
        examples = self._examples(record)
        if timeline := prediction_with_probabilities(record):
            return Adviser(Prior.from_prediction(timeline, examples), "prediction", timeline.phase_ids == UNLABELLED)
        return Adviser(Prior.from_order(len(record.phases), seconds, examples), "order")

    def _from_model(self, record: Record) -> Adviser | None:
        """Only if the case's features are stored and the model's head is known, so that nothing imports torch."""
        if not (self._project and self._model_stamp() and ManifestCache(str(self._project.model_dir), None).recall()):
            return None
        predictor = open_predictor(self._project.model_dir)
        if predictor.settings.phase_names != record.phases or not predictor.head.is_stateful:
            return None
        if not (features := StoredEncoder(predictor, self._project.data.cache_dir).stored(record.case, wait=False)):
            return None
        prior = Prior.from_head(predictor.head, features.values, predictor.settings.step_seconds, features.seconds)
        return Adviser(prior, "model", seconds_without_picture(features.facts.gaps, features.seconds))

    def _model_stamp(self) -> str | None:
        with suppress(OSError):
            return file_stamp(self._project.model_dir / "config.json") if self._project else None
        return None

    def _examples(self, record: Record) -> list[Ids]:
        checked = (other for other in self._workspace.records if other.state == "checked" and other.name != record.name)
        return [other.timeline.phase_ids for other in islice(checked, _MOST_EXAMPLES) if other.timeline]


def prediction_with_probabilities(record: Record) -> Timeline | None:
    """The record's prediction, in today's phases. It has probabilities unless the result's table is lost."""
    if not (record.result and record.prediction):
        return None
    stored = record.result.timeline()
    if stored.probabilities is None or len(stored) != len(record.prediction):
        return record.prediction
    ids = np.array([record.phase_of[name] for name in stored.phase_names])
    is_todays_phase = ids[:, None] == np.arange(len(record.phases))
    return replace(record.prediction, probabilities=stored.probabilities @ is_todays_phase.astype(np.float32))
