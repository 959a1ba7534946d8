"""All that is known of one case, and what it may be used for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from ..cases.case import Case
from ..errors import listed
from ..labels.saved.store import Labels
from ..outside import OutsideMarks, Stretches
from ..timeline import UNLABELLED, Timeline
from .problem import Problem
from .vouching import VouchedLabels, Voucher

if TYPE_CHECKING:
    from ..results.folder import Result

State = Literal["new", "predicted", "in progress", "checked", "problem"]
Use = Literal["training", "testing", "figures", "clips"]
FigureBasis = Literal["checked", "predicted"]

# Scoring a model against what was accepted from a model flatters it, and so does a study that takes that for measured.
_MOST_ACCEPTED_SHARE = 0.1
_LEAST_TESTED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Record:
    """A snapshot of one case. Each timeline has a sample for every second of the recording, in today's phases.

    | Use | Takes |
    |---|---|
    | `for_training` | Every second that a person gave, and all of a checked case |
    | `for_testing` | A case that is mostly labelled by a person or from their answers, and at most a tenth accepted |
    | `for_figures` | A checked case's labels; else the prediction under the person's edits |
    | `for_clips` | The same; with no prediction, the seconds that a person gave |

    Each is None where the case may not serve, and `why_not` gives the reason.

    Attributes:
        seconds: The recording's true length, or None if nothing has measured it.
        is_cut_off: Whether the recording stops before its file says that it does.
        vouched: Its labels, if it has any that count.
        labels: Those labels as the case screen opens them, whether they count or not.
        result: What `predict` stored of this very recording.
        phase_of: For each phase of the result that is one of today's, its id; -1 for one that is left out.
        unconfirmed: A doubt that does not make it a problem, and that a person's confirmation would settle.
        twins: The other names under which the same recording was found.
        columns: Its values in `cases.csv`, by heading.
        doubted_seconds: Those at which a person could not tell the phase.
        is_spot_check: Whether a study drew it to measure the model by, so that no model may learn it.
    """

    case: Case
    phases: tuple[str, ...]
    seconds: int | None = None
    is_cut_off: bool = False
    problem: Problem | None = None
    vouched: VouchedLabels | None = None
    labels: Labels = field(default_factory=Labels)
    result: "Result | None" = None
    phase_of: Mapping[str, int] = field(default_factory=dict)
    unconfirmed: Problem | None = None
    twins: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    outside_marks: OutsideMarks = field(default_factory=OutsideMarks)
    doubted_seconds: tuple[int, ...] = ()
    is_spot_check: bool = False

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def files(self) -> tuple[Path, ...]:
        return self.case.files

    @cached_property
    def state(self) -> State:
        if self.problem:
            return "problem"
        if self.vouched:
            return "checked" if self.vouched.is_checked else "in progress"
        return "predicted" if self._has_prediction else "new"

    @property
    def waits_for(self) -> Problem | None:
        """What confirming the case would settle."""
        if self.problem:
            return self.problem if self.problem.can_confirm else None
        return self.unconfirmed

    @cached_property
    def remark(self) -> str | None:
        """The one thing that most calls for a look, in a line."""
        if self.problem:
            return str(self.problem)
        if self.is_cut_off:
            return "its recording is cut off"
        if self.unconfirmed:
            return str(self.unconfirmed)
        if self.state == "checked":
            return None
        if self.result and not self._has_prediction:
            return f"its prediction has {listed(self._foreign_phases)}, not among the phases; train and predict again"
        if self._is_unfamiliar:
            return "unfamiliar to the model"
        return f"its prediction lacks {listed(self.missing_phases)}" if self.missing_phases else None

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """What a reader of its figures should know."""
        if self.problem:
            return ()
        is_predicted = self._has_prediction and self.state != "checked"
        applies = {
            "cut off": self.is_cut_off,
            "unfamiliar": is_predicted and self._is_unfamiliar,
            "not judged": is_predicted and self.result is not None and self.result.prediction.unfamiliar is None,
            "lacks a phase": bool(self.missing_phases),
            "accepted": self._is_much_accepted,
            "labels stop early": self.unconfirmed is not None and self.unconfirmed.doubt == "gaps",
            "unknown phase": bool(self.unknown_phases),
            "not confirmed": self.vouched is not None and bool((self.vouched.vouchers == Voucher.UNCONFIRMED).any()),
        }
        return tuple(flag for flag, holds in applies.items() if holds)

    @cached_property
    def prediction(self) -> Timeline | None:
        """The model's answer, without probabilities; None if it has phases that are not today's."""
        if not (self.result and self._has_prediction):
            return None
        stored, phase_ids = self.result.prediction, np.full(self.seconds or self.result.seconds, UNLABELLED)
        for segment in stored.segments:
            phase_ids[round(segment.start) : round(segment.end)] = self.phase_of[segment.phase]
        return Timeline(
            phase_ids,
            self.phases,
            uses_later_frames=stored.uses_later_frames,
            delay=stored.delay,
            unfamiliar=stored.unfamiliar,
        )

    @cached_property
    def timeline(self) -> Timeline | None:
        """Each second's phase as the app shows it: the labels, over the prediction."""
        if self.problem or not self.vouched:
            return None if self.problem else self.prediction
        labelled = self.vouched.given_by(Voucher.ACCEPTED)
        if self.vouched.is_checked or self.prediction is None:
            return Timeline(labelled, self.phases)
        phase_ids = np.where(self.vouched.vouchers >= Voucher.ACCEPTED, labelled, self.prediction.phase_ids)
        return Timeline(phase_ids, self.phases, uses_later_frames=self.prediction.uses_later_frames)

    @cached_property
    def vouchers(self) -> NDArray[np.int8]:
        """For each second of `timeline`, its `Voucher`."""
        others = Voucher.MODEL if self._has_prediction and not self.problem else Voucher.NOBODY
        if self.problem or not self.vouched:
            return np.full(self.seconds or 0, others, np.int8)
        return np.maximum(self.vouched.vouchers, np.int8(others))

    def seconds_from(self, *vouchers: Voucher) -> int:
        """How many seconds these vouch for."""
        counts = np.bincount(self.vouchers, minlength=len(Voucher))
        return int(counts[list(vouchers)].sum())

    @property
    def unlabelled_seconds(self) -> int | None:
        """The seconds of `timeline` that have no phase."""
        return None if self.timeline is None else int((self.timeline.phase_ids == UNLABELLED).sum())

    @cached_property
    def unknown_phases(self) -> tuple[str, ...]:
        """The phases that were added after it was labelled, or that its prediction's model does not have."""
        unknown = set(self.vouched.unknown_phases if self.vouched else ())
        if self._has_prediction and self.state != "checked":
            known = set(self.phase_of.values())
            unknown |= {phase for phase_id, phase in enumerate(self.phases) if phase_id not in known}
        return tuple(phase for phase in self.phases if phase in unknown)

    @cached_property
    def missing_phases(self) -> tuple[str, ...]:
        """The usual phases that its prediction lacks or nearly lacks, and that no person has supplied."""
        if self.state == "checked" or not (self.result and self.result.prediction.missing_phases and self.timeline):
            return ()
        least_seconds = {self.phase_of[phase]: least for phase, least in self.result.prediction.missing_phases.items()}
        supplied = set(self.vouched.given_by(Voucher.ANSWERS).tolist()) if self.vouched else set()
        durations = self.timeline.durations
        return tuple(
            phase
            for phase_id, phase in enumerate(self.phases)
            if durations[phase] < least_seconds.get(phase_id, 0) and phase_id not in supplied
        )

    @property
    def outside(self) -> Stretches | None:
        """Where the scope is outside the body; None if neither a model nor a person has looked."""
        if self.seconds is None:
            return None
        return self.outside_marks.over(self.result.prediction.outside if self.result else None, self.seconds)

    @cached_property
    def for_training(self) -> Timeline | None:
        return None if self.why_not("training") else self._labelled_by(self._weakest_for_training)

    @cached_property
    def for_testing(self) -> Timeline | None:
        return None if self.why_not("testing") else self._labelled_by(Voucher.ANSWERS)

    @property
    def for_figures(self) -> Timeline | None:
        return None if self.why_not("figures") else self.timeline

    @cached_property
    def for_clips(self) -> Timeline | None:
        if self.why_not("clips"):
            return None
        return self.timeline if self._is_covered else self._labelled_by(Voucher.PERSON)

    @property
    def basis(self) -> FigureBasis | None:
        """What its figures rest on."""
        if self.why_not("figures"):
            return None
        return "checked" if self.state == "checked" else "predicted"

    @property
    def study_basis(self) -> FigureBasis | None:
        """As `basis`, but a case that is over a tenth accepted counts as predicted."""
        return "predicted" if self.basis and self._is_much_accepted else self.basis

    @cached_property
    def durations(self) -> dict[str, float | None] | None:
        """The seconds in each phase of `for_figures`. Those of an unknown phase are None."""
        if self.for_figures is None:
            return None
        return {**self.for_figures.durations, **dict.fromkeys(self.unknown_phases)}

    def why_not(self, use: Use) -> str | None:
        """The reason why the case may not serve for that use, or None if it may."""
        if self.problem:
            return str(self.problem)
        if use == "training":
            return self._why_not_trained_on()
        if use == "testing":
            return self._why_not_tested()
        if use == "figures" and self.is_cut_off:
            return "its recording is cut off"
        if self._is_covered or (use == "clips" and self._has_labels_by(Voucher.PERSON)):
            return None
        if self._has_prediction:
            return "it is unfamiliar to the model, and is not checked"
        return "it is not checked, and has no prediction"

    def _why_not_trained_on(self) -> str | None:
        if self.is_spot_check:
            return "it is a spot check of the study"
        return None if self._has_labels_by(self._weakest_for_training) else "no person has labelled any of it"

    def _why_not_tested(self) -> str | None:
        if self._is_much_accepted:
            return "over a tenth of it was accepted from a model"
        if not self._has_labels_by(Voucher.ANSWERS):
            return "no person has labelled any of it"
        if self.seconds_from(Voucher.PERSON, Voucher.ANSWERS) <= _LEAST_TESTED_SHARE * len(self.vouchers):
            return "no more than half of it is labelled"
        return None

    @property
    def _weakest_for_training(self) -> Voucher:
        return Voucher.ACCEPTED if self.state == "checked" else Voucher.PERSON

    def _labelled_by(self, weakest: Voucher) -> Timeline:
        assert self.vouched is not None
        return Timeline(self.vouched.given_by(weakest), self.phases)

    def _has_labels_by(self, weakest: Voucher) -> bool:
        return self.vouched is not None and bool((self.vouched.given_by(weakest) != UNLABELLED).any())

    @property
    def _is_covered(self) -> bool:
        """Whether a person, or a model that knows such recordings, has decided every second."""
        return self.state == "checked" or (self._has_prediction and not self._is_unfamiliar)

    @cached_property
    def _is_much_accepted(self) -> bool:
        if self.vouched is None:
            return False
        return self.seconds_from(Voucher.ACCEPTED) > _MOST_ACCEPTED_SHARE * len(self.vouchers)

    @property
    def _foreign_phases(self) -> list[str]:
        return [phase for phase in self.result.prediction.phases if phase not in self.phase_of] if self.result else []

    @cached_property
    def _has_prediction(self) -> bool:
        return self.result is not None and not self._foreign_phases

    @property
    def _is_unfamiliar(self) -> bool:
        return bool(self.result and self.result.prediction.unfamiliar)
