"""One group of a study: which of its cases are a random sample, and the durations that the estimator takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from ..evaluation.frame_scores import Floats
from ..evaluation.mean_durations import FEWEST_SPOT_CHECKS, GroupSeconds
from ..records import Record, Voucher
from ..spot_checks import SpotChecks


@dataclass(frozen=True, eq=False)
class Group:
    """Its arrays have a column for each phase, and a last one for the whole operation.

    Attributes:
        records: Those that count.
    """

    name: str
    records: Sequence[Record]
    phases: Sequence[str]
    draw: SpotChecks

    @cached_property
    def checked(self) -> list[Record]:
        return [record for record in self.records if record.study_basis == "checked"]

    @cached_property
    def predicted(self) -> list[Record]:
        return [record for record in self.records if record.study_basis == "predicted"]

    @cached_property
    def in_turn(self) -> list[Record]:
        """The cases from which spot checks are drawn, in their random order. What people chose to check is not."""
        drawn = [record for record in self.checked if record.is_spot_check and not _is_unfamiliar(record)]
        return sorted([*drawn, *self.predicted], key=lambda record: self.draw.turn(record.case.identity(wait=False)))

    @cached_property
    def spot_checks(self) -> list[Record]:
        """Those that are done, up to the first that is not. Passing over a hard case would leave no random sample."""
        return list(takewhile(_is_done, self.in_turn)) if self.drawn else []

    @cached_property
    def drawn(self) -> list[Record]:
        return [record for record in self.records if record.is_spot_check]

    @cached_property
    def due(self) -> list[Record]:
        """The spot checks that wait for a person, in their order."""
        return (
            [record for record in self.in_turn if record.is_spot_check and not _is_done(record)] if self.drawn else []
        )

    def undrawn(self, count: int) -> list[Record]:
        """The cases that must be drawn for the group to have so many spot checks."""
        return [record for record in self.in_turn[:count] if not record.is_spot_check]

    @cached_property
    def obstacle(self) -> str | None:
        """Why its spot checks cannot correct its predictions, though there are enough of them."""
        if not self.predicted or len(self.spot_checks) < FEWEST_SPOT_CHECKS:
            return None
        makers = set(map(_maker, [*self.spot_checks, *self.predicted]))
        if None in makers or len(makers) > 1:
            return "they were not all predicted by one model; run `surgformer predict`"
        if any(record.result and record.result.prediction.model.has_seen_recording for record in self.spot_checks):
            return "the model has learnt a spot check; run `surgformer train`, and then run `surgformer predict`"
        return None

    @property
    def is_corrected(self) -> bool:
        return bool(self.predicted) and len(self.spot_checks) >= FEWEST_SPOT_CHECKS and not self.obstacle

    @cached_property
    def seconds(self) -> GroupSeconds:
        if not self.is_corrected:
            return GroupSeconds.apart(self.checked_seconds, self.predicted_seconds)
        return GroupSeconds(
            self._as_recorded(record for record in self.checked if record not in self.spot_checks),
            self.predicted_seconds,
            self._as_recorded(self.spot_checks),
            self._by_the_model(self.spot_checks),
        )

    @cached_property
    def checked_seconds(self) -> Floats:
        return self._as_recorded(self.checked)

    @cached_property
    def predicted_seconds(self) -> Floats:
        """Spot checks measure the model's errors, so what they correct is its answer without a person's edits."""
        return self._by_the_model(self.predicted) if self.is_corrected else self._as_recorded(self.predicted)

    def _as_recorded(self, records: Iterable[Record]) -> Floats:
        rows = []
        for record in records:
            assert record.durations is not None and record.for_figures is not None
            rows.append([*map(record.durations.get, self.phases), sum(record.for_figures.durations.values())])
        return self._array(rows)

    def _by_the_model(self, records: Iterable[Record]) -> Floats:
        rows = []
        for record in records:
            assert record.prediction is not None
            seconds, known = list(record.prediction.durations.values()), set(record.phase_of.values())
            rows.append([*(each if index in known else None for index, each in enumerate(seconds)), sum(seconds)])
        return self._array(rows)

    def _array(self, rows: list[list[float | None]]) -> Floats:
        return np.array(rows, dtype=float).reshape(len(rows), len(self.phases) + 1)


def _is_done(record: Record) -> bool:
    return record.is_spot_check and record.state == "checked" and not record.seconds_from(Voucher.ACCEPTED)


def _is_unfamiliar(record: Record) -> bool:
    """Such a case counts only once it is checked, so it is like none of the predicted ones."""
    return bool(record.result and record.result.prediction.unfamiliar)


def _maker(record: Record) -> tuple[object, ...] | None:
    """The model, and the settings that change its answer."""
    if record.result is None or record.prediction is None:
        return None
    stored = record.result.prediction
    settings = stored.settings
    return stored.model.fingerprint or stored.model.name, stored.delay, settings.smoothing_weight, str(settings.fast)
