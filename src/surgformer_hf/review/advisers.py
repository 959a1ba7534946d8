"""The best that guided labelling can start from for each case, without running a network."""

import threading
from contextlib import suppress

from ..cases.case import Case, Cases
from ..cases.joined_video import seconds_without_picture
from ..cases.label_folder import LabelFolder
from ..model.hmm import Ids
from ..prediction.guide.adviser import Adviser
from ..prediction.guide.prior import Prior
from ..project import Project
from ..results.folder import Result
from ..runtime.loading import open_predictor
from ..runtime.manifest_cache import ManifestCache
from ..runtime.stored_encoder import StoredEncoder
from ..storage.identity import file_stamp
from ..timeline import UNLABELLED

# More would hardly change what is counted from them, and each is read before the first question.
_MOST_EXAMPLES = 50
_OTHERS_KEPT = 2  # For cases that are open in other tabs.


class Advisers:
    def __init__(self, phases: tuple[str, ...], labels: LabelFolder, project: Project | None) -> None:
        self._phases, self._labels, self._project = phases, labels, project
        self._lock = threading.Lock()
        self._recent: dict[object, Adviser] = {}

    def of(self, case: Case, result: Result | None, cases: Cases) -> Adviser:
        """The same from one answer to the next, until the recording, its result or the model changes."""
        key = case, file_stamp(case.files), result, self._model_stamp()
        with self._lock:
            adviser = self._recent.pop(key, None) or self._build(case, result, cases)
            self._recent = dict(list(self._recent.items())[-_OTHERS_KEPT:]) | {key: adviser}
            return adviser

    def _build(self, case: Case, result: Result | None, cases: Cases) -> Adviser:
        with suppress(ValueError, OSError):  # A model that cannot be read, or is just being replaced, is done without.
            if adviser := self._from_model(case):
                return adviser
        examples = self._examples(case, cases)
        if result:
            with suppress(ValueError):  # The screen says why a result of other phases is not shown.
                timeline = result.timeline(self._phases)
                return Adviser(
                    Prior.from_prediction(timeline, examples), "prediction", timeline.phase_ids == UNLABELLED
                )
        return Adviser(Prior.from_order(len(self._phases), case.seconds(), examples), "order")

    def _from_model(self, case: Case) -> Adviser | None:
        """Only if the case's features are stored and the model's head is known, so that nothing imports torch."""
        if not (self._project and self._model_stamp() and ManifestCache(str(self._project.model_dir), None).recall()):
            return None
        predictor = open_predictor(self._project.model_dir)
        if predictor.settings.phase_names != self._phases or not predictor.head.is_stateful:
            return None
        if not (features := StoredEncoder(predictor, self._project.data.cache_dir).stored(case, wait=False)):
            return None
        prior = Prior.from_head(predictor.head, features.values, predictor.settings.step_seconds, features.seconds)
        return Adviser(prior, "model", seconds_without_picture(features.facts.gaps, features.seconds))

    def _model_stamp(self) -> str | None:
        with suppress(OSError):
            return file_stamp(self._project.model_dir / "config.json") if self._project else None
        return None

    def _examples(self, case: Case, cases: Cases) -> list[Ids]:
        examples: list[Ids] = []
        for other in cases:
            with suppress(ValueError, OSError):  # The archive lists the cases that cannot be read.
                if other != case and (labels := self._labels.read(other)).state == "checked":
                    examples.append(labels.timeline(self._phases).phase_ids)
            if len(examples) == _MOST_EXAMPLES:
                break
        return examples
