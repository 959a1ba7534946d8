"""The best that guided labelling can start from for each case, without running a network."""

import threading
from contextlib import suppress

from ..cases.case import Case, Cases
from ..cases.label_folder import LabelFolder
from ..model.hmm import Ids
from ..prediction.guide.adviser import Adviser
from ..prediction.guide.prior import Prior
from ..project import Project
from ..results.folder import Result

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
        key = case, case.seconds(), result
        with self._lock:
            adviser = self._recent.pop(key, None) or self._build(case, result, cases)
            self._recent = dict(list(self._recent.items())[-_OTHERS_KEPT:]) | {key: adviser}
            return adviser

    def _build(self, case: Case, result: Result | None, cases: Cases) -> Adviser:
        examples = self._examples(case, cases)
        if result:
            with suppress(ValueError):  # The screen says why a result of other phases is not shown.
                return Adviser(Prior.from_prediction(result.timeline(self._phases), examples), "prediction")
        return Adviser(Prior.from_order(len(self._phases), case.seconds(), examples), "order")

    def _examples(self, case: Case, cases: Cases) -> list[Ids]:
        examples: list[Ids] = []
        for other in cases:
            with suppress(ValueError, OSError):  # The archive lists the cases that cannot be read.
                if other != case and (labels := self._labels.read(other)).state == "checked":
                    examples.append(labels.timeline(self._phases).phase_ids)
            if len(examples) == _MOST_EXAMPLES:
                break
        return examples
