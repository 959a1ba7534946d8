"""From the answers so far to a phase for every second, and to the second that is best asked about next."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...model.hmm import Ids, Values
from ...timeline import UNLABELLED, runs_of
from .ensemble import Ensemble
from .prior import Prior

Basis = Literal["model", "prediction", "order"]
Mask = NDArray[np.bool_]

TARGET_ACCURACY = 0.99

# What it costs another phase, in log-probability. People slip, so several answers can outvote one, but not an edit.
_ANSWER_COST, _EDIT_COST = 6, 30
# Answers this near to each other are taken to be about the same moment.
_SAME_MOMENT_SECONDS = 8
_UNCLEAR_SECONDS = 3
_FREE = -2
# When the questions end, a boundary is usually known to within so many seconds either way.
_BOUNDARY_SECONDS = 6


class Answer(NamedTuple):
    second: int
    phase_id: int | None
    """None for "I can't tell"."""


@dataclass(frozen=True, eq=False)
class Advice:
    """
    Attributes:
        phase_ids: For each second. It is -1 only where a person left it so, or there is no picture.
        probabilities: (seconds, phases).
        confidence: For each second, the probability that its phase is right.
        question: None once 99% is expected to be right, or what doubt is left lies where the person cannot tell.
        boundary_question: None once the seconds on both sides of every change of phase have been seen.
        doubted: The answered seconds that all else speaks against.
        questions_left: About how many it will take until there is no `question`.
        questions_to_settle: About how many it will take until there is no `boundary_question` either.
    """

    phase_ids: Ids
    probabilities: Values
    confidence: Values
    expected_accuracy: float
    question: int | None
    boundary_question: int | None
    doubted: list[int]
    questions_left: int
    questions_to_settle: int


class Adviser:
    """It keeps no answers, so taking one back is leaving it out, and threads may share it.

    Args:
        without_picture: The seconds in a gap of the recording, which are never asked about and stay unlabelled.
    """

    def __init__(self, prior: Prior, basis: Basis, without_picture: Mask | bool = False) -> None:
        self._ensemble, self.basis, self._without_picture = Ensemble(prior), basis, without_picture
        self.seconds = self._ensemble.seconds

    def advise(
        self,
        answers: Sequence[Answer],
        fixed: Sequence[tuple[int, int, int]] = (),
        starts: Sequence[tuple[int, int]] = (),
        unasked: Mask | bool = False,
    ) -> Advice:
        """Infer every second's phase, and choose the next question.

        Args:
            answers: Of two for one second, the later counts.
            fixed: The stretches that a person has set, as start, end and phase id. They overrule answers.
            starts: The seconds at which a phase is known to begin, each with its id. The second before has another.
            unasked: The seconds at which nobody could tell the phase, as they are outside the body.
        """
        edited = self._edited_phases(fixed)
        latest = {second: phase_id for second, phase_id in map(self._checked, answers) if edited[second] == _FREE}
        told = {second: phase_id for second, phase_id in sorted(latest.items()) if phase_id is not None}
        probabilities = self._infer(told, edited, starts)

        doubted = [second for second, phase_id in told.items() if probabilities[second].argmax() != phase_id]
        decided = edited.copy()
        for second, phase_id in told.items():
            if second not in doubted or all(other in doubted for other in _same_moment(second, told)):
                decided[second] = phase_id
        is_decided = decided != _FREE
        probabilities[is_decided] = decided[is_decided, None] == np.arange(self._ensemble.phases)
        probabilities[decided == UNLABELLED] = 1 / self._ensemble.phases
        phase_ids = np.where(is_decided, decided, probabilities.argmax(axis=1))
        doubt = np.where(is_decided, 0, np.clip(1 - probabilities.max(axis=1), 0, 1))
        labelled_seconds = max(int((phase_ids != UNLABELLED).sum()), 1)

        is_open = (edited == _FREE) & ~self._unclear([second for second in latest if second not in told])
        is_open &= ~np.asarray(unasked)
        is_open[list(told)] = False
        question = self._second_opinion(doubted, told, is_open)
        open_doubt, tolerated_doubt = np.where(is_open, doubt, 0), (1 - TARGET_ACCURACY) * labelled_seconds
        if question is None and doubt[is_open].sum() > tolerated_doubt:
            question = self._most_telling(open_doubt, np.flatnonzero(is_decided))
        expected_accuracy = float(1 - doubt.sum() / labelled_seconds)
        boundary_question = _beside_a_boundary(phase_ids, is_open)
        lumps = _doubt_around_boundaries(phase_ids, open_doubt)
        left = 0 if question is None else max(_halvings(lumps, tolerated_doubt), 1)
        return Advice(
            phase_ids,
            probabilities,
            1 - doubt,
            expected_accuracy,
            question,
            boundary_question,
            doubted,
            left,
            left + _bisections(phase_ids, is_open),
        )

    def _checked(self, answer: Answer) -> Answer:
        second, phase_id = answer
        if not 0 <= second < self.seconds:
            raise InputError(f"{second} s is outside the recording, whose last second is {self.seconds - 1}")
        if phase_id is not None and not 0 <= phase_id < self._ensemble.phases:
            raise InputError(f"there is no phase with the id {phase_id}")
        return answer

    def _edited_phases(self, fixed: Sequence[tuple[int, int, int]]) -> Ids:
        edited = np.where(self._without_picture, UNLABELLED, np.full(self.seconds, _FREE))
        for start, end, phase_id in fixed:
            if start < 0 or not UNLABELLED <= phase_id < self._ensemble.phases:
                raise InputError(f"{[start, end, phase_id]} is not a stretch of one of the phases")
            edited[start:end] = phase_id
        return edited

    def _infer(self, told: dict[int, int], edited: Ids, starts: Sequence[tuple[int, int]]) -> Values:
        changes = np.flatnonzero(np.diff(edited))
        # The HMMs need to see an edited stretch only at its ends and where they stop anyway.
        marks = np.unique([*self._ensemble.grid, *changes, *(changes + 1)])
        marks = marks[edited[marks] >= 0]
        seconds = np.array([*told, *marks], dtype=np.int64)
        is_other = np.array([*told.values(), *edited[marks]])[:, None] != np.arange(self._ensemble.phases)
        costs = np.repeat([_ANSWER_COST, _EDIT_COST], [len(told), len(marks)])
        log_likelihoods = np.where(is_other, -costs[:, None], 0.0)
        for start, phase_id in starts:
            if start > 0 and edited[start - 1] == _FREE and start - 1 not in told:
                seconds = np.append(seconds, start - 1)
                is_ruled_out = np.arange(self._ensemble.phases) == phase_id
                log_likelihoods = np.vstack([log_likelihoods, -_EDIT_COST * is_ruled_out])
        return self._ensemble.posterior(seconds, log_likelihoods)

    def _unclear(self, skipped: Sequence[int]) -> Mask:
        """Each further "I can't tell" at the edge of an unclear stretch doubles it, so a long one is soon left."""
        is_unclear, reach_at = np.zeros(self.seconds, dtype=bool), dict[int, int]()
        for second in skipped:
            touching = [reach for other, reach in reach_at.items() if abs(other - second) <= 3 * reach]
            reach = reach_at[second] = 2 * max(touching) if touching else _UNCLEAR_SECONDS
            is_unclear[max(second - reach, 0) : second + reach + 1] = True
        return is_unclear

    def _second_opinion(self, doubted: Sequence[int], told: dict[int, int], is_open: Mask) -> int | None:
        """A second beside an answer that is either a slip or a surprise, unless one has been answered already."""
        for second in doubted:
            if not _same_moment(second, told):
                for nearby in (second + 2, second - 2):
                    if 0 <= nearby < self.seconds and is_open[nearby]:
                        return nearby
        return None

    def _most_telling(self, doubt: Values, decided: Ids) -> int:
        """The most doubtful second of the stretch that holds the most doubt in all.

        An answer tells of about a phase's length, and of nothing beyond another answer. A long stretch that may hide a
        phase thus gets its turn, though each of its seconds is far less doubtful than one beside a boundary.
        """
        seconds, reach = np.arange(self.seconds), round(self._ensemble.phase_seconds)
        walls = np.concatenate([[0], decided, [self.seconds]])
        next_wall = np.searchsorted(walls, seconds, side="right")
        start = np.maximum(seconds - reach, walls[next_wall - 1])
        end = np.minimum(seconds + reach + 1, walls[next_wall])
        running = np.concatenate([[0], np.cumsum(doubt)])
        around = running[end] - running[start]
        centre = around.argmax()
        return int(start[centre] + (doubt * around)[start[centre] : end[centre]].argmax())


def _same_moment(second: int, told: dict[int, int]) -> list[int]:
    return [other for other in told if 0 < abs(other - second) <= _SAME_MOMENT_SECONDS]


def _doubt_around_boundaries(phase_ids: Ids, doubt: Values) -> Values:
    """The doubt summed from the middle of each segment to that of the next."""
    middles = [(start + end) // 2 for start, end, _ in runs_of(phase_ids)]
    return np.add.reduceat(doubt, np.unique([0, *middles]))


def _halvings(lumps: Values, tolerated: float) -> int:
    """How many answers bring the doubt down to that, if each halves the largest lump."""
    heap, total, count = (-lumps).tolist(), lumps.sum(), 0
    heapq.heapify(heap)
    while total > tolerated:
        total += heapq.heapreplace(heap, heap[0] / 2) / 2
        count += 1
    return count


def _bisections(phase_ids: Ids, is_open: Mask) -> int:
    """How many answers settle the boundaries that still have an open second beside them."""
    unsettled = (at for at in np.flatnonzero(np.diff(phase_ids)) + 1 if is_open[at - 1] or is_open[at])
    widths = [is_open[max(at - _BOUNDARY_SECONDS, 0) : at + _BOUNDARY_SECONDS].sum() for at in unsettled]
    return int(np.ceil(np.log2(np.add(widths, 1)).sum()))


def _beside_a_boundary(phase_ids: Ids, is_open: Mask) -> int | None:
    """A change is drawn where it is as likely to lie before as after, so asking there is a bisection."""
    after = np.flatnonzero(np.diff(phase_ids)) + 1
    sides = np.column_stack([after, after - 1]).ravel()
    return next(iter(sides[is_open[sides]].tolist()), None)
