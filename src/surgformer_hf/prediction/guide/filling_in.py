"""What the case screen shows between the things that a person said, and what it asks them next.

It is worked out anew after each edit and lies behind the labels, so it can never move one.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...labels.formats.own import ACCEPTED, INFERRED, SEEN
from ...labels.saved.spans import FROM_A_PERSON, Labelling, Span, decided
from ...model.hmm import Ids
from ...outside import Stretches, seconds_in, stretches_where
from ...timeline import UNLABELLED, runs_of
from .adviser import Advice, Adviser, Answer, Mask

RELIABLE_ACCURACY = 0.9
"""Below this expected accuracy, answers bear out only what lies between two that agree."""


@dataclass(frozen=True)
class Filling:
    """
    Attributes:
        guess: A phase wherever there is one to show, with the source that it gets if a person lets it stand.
        advice: None where the guide was not asked.
    """

    guess: tuple[Span, ...]
    advice: Advice | None = None


@dataclass(frozen=True, eq=False)
class Filler:
    """
    Attributes:
        predicted: The model's phase at each second, if there is a prediction to show.
        adviser: None where nobody may wait for one, and then only the prediction is shown.
        outside: The stretches that were found to be outside the body.
    """

    phases: Sequence[str]
    predicted: Ids | None = None
    adviser: Adviser | None = None
    outside: Stretches = ()

    def fill(self, labelling: Labelling) -> Filling:
        if labelling.checked:
            return Filling(())
        seconds, said = labelling.seconds, decided(labelling.said)
        is_said = seconds_in((span[:2] for span in said), seconds)
        advice = self._advise(self.adviser, labelling) if self.adviser else None
        guess, is_borne_out = _fitted(self.predicted, seconds), np.zeros(seconds, dtype=bool)
        if advice and labelling.answered:
            guess = self._ids(said, _fitted(advice.phase_ids, seconds))
            is_borne_out = _borne_out(guess, said, advice.expected_accuracy >= RELIABLE_ACCURACY)
        elif advice and self.predicted is not None:
            guess = _giving_way(guess, _fitted(advice.phase_ids, seconds), is_said)
        for row in labelling.unconfirmed:
            if not any(row.start <= at < row.end and phase != row.phase for at, phase in labelling.answered.items()):
                guess[row.start : row.end], is_borne_out[row.start : row.end] = self._id_of(row.phase), True
        self._keep_starts(guess, labelling, is_said)
        runs = runs_of(2 * guess + is_borne_out)
        spans = (
            Span(start, end, self.phases[guess[start]], INFERRED if is_borne_out[start] else ACCEPTED)
            for start, end, _ in runs
            if guess[start] != UNLABELLED
        )
        return Filling(tuple(spans), advice)

    def _advise(self, adviser: Adviser, labelling: Labelling) -> Advice:
        labelling = labelling.fitted(adviser.seconds)
        answered = labelling.answered
        answers = [Answer(second, None) for second in labelling.skipped]
        answers += [Answer(second, self._id_of(phase)) for second, phase in answered.items()]
        fixed = [
            (span.start, span.end, self._id_of(span.phase))
            for span in decided(labelling.said)
            if not (span.source == SEEN and span.start in answered)
        ]
        # Nothing usually comes before the first phase, so its start says nothing of any other.
        starts = [(second, phase_id) for second, phase_id in self._starts(labelling) if phase_id > 0]
        outside = labelling.outside.over(self.outside, labelling.seconds) or ()
        advice = adviser.advise(answers, fixed, starts, unasked=seconds_in(outside, labelling.seconds))
        # An answer that the others outvote stands, and only the person can change it. So they are asked once more.
        times_asked = Counter(answer.second for answer in labelling.answers)
        outvoted = (at for at, phase in answered.items() if advice.phase_ids[at] != self._id_of(phase))
        if (again := next((second for second in outvoted if times_asked[second] == 1), None)) is not None:
            return replace(advice, question=again, questions_left=advice.questions_left + 1)
        return advice

    def _keep_starts(self, guess: Ids, labelling: Labelling, is_said: Mask) -> None:
        """No guess lets a phase begin before the second at which a person started it."""
        for start, phase_id in self._starts(labelling):
            breaks = np.flatnonzero((guess[:start] != phase_id) | is_said[:start])
            guess[breaks.max(initial=-1) + 1 : start] = UNLABELLED

    def _starts(self, labelling: Labelling) -> list[tuple[int, int]]:
        phase_ids = self._ids(labelling.said, np.full(labelling.seconds, UNLABELLED))
        return [(start, int(phase_ids[start])) for start in labelling.starts if phase_ids[start] != UNLABELLED]

    def _ids(self, spans: Sequence[Span], behind: Ids) -> Ids:
        for start, end, phase, _ in spans:
            behind[start:end] = self._id_of(phase)
        return behind

    def _id_of(self, phase: str | None) -> int:
        return self.phases.index(phase) if phase else UNLABELLED


def _fitted(phase_ids: Ids | None, seconds: int) -> Ids:
    fitted = np.full(seconds, UNLABELLED)
    if phase_ids is not None:
        fitted[: len(phase_ids)] = phase_ids[:seconds]
    return fitted


def _giving_way(predicted: Ids, inferred: Ids, is_said: Mask) -> Ids:
    """Until a question is answered, the prediction changes only next to an edit, so that nothing changes unseen.

    A boundary of the model's at which an edit ends was seen and left alone. It may vanish, and never moves.
    """
    boundaries = {start for start, _, _ in runs_of(predicted)} | {len(predicted)}
    edges = {edge for stretch in stretches_where(is_said) for edge in stretch}
    for start, end, differs in runs_of((predicted != inferred) & ~is_said):
        edited_edges = {start, end} & edges
        would_move = edited_edges <= boundaries and not {start, end} <= boundaries
        if differs and edited_edges and not would_move:
            predicted[start:end] = inferred[start:end]
    return predicted


def _borne_out(phase_ids: Ids, said: Sequence[Span], is_reliable: bool) -> Mask:
    """The seconds that follow from a person's word. The others are little more than the model's, and no test of it."""
    is_given = seconds_in((span[:2] for span in said if span.source in FROM_A_PERSON), len(phase_ids))
    is_borne_out = np.zeros(len(phase_ids), dtype=bool)
    for start, end, _ in runs_of(phase_ids):
        if len(given := start + np.flatnonzero(is_given[start:end])):
            is_borne_out[slice(start, end) if is_reliable else slice(given[0], given[-1])] = True
    return is_borne_out
