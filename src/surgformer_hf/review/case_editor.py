"""One case's labels under a person's hands: what an edit makes of them, and which second is asked about next."""

from functools import lru_cache

import numpy as np

from ..errors import InputError
from ..labels.formats.own import ACCEPTED, INFERRED
from ..labels.saved import edits
from ..labels.saved.edits import Edit, Edited, Guess
from ..labels.saved.spans import Labelling, layered
from ..labels.saved.store import fitted_labels
from ..model.video_index import MAX_SECONDS
from ..prediction.guide.adviser import Advice
from ..prediction.guide.filling_in import Filler
from ..records import Record
from ..storage.files import digest

_LIKELY_ANSWERS, _LEAST_CHANCE = 4, 0.02
_SPOT_CHECK_EDITS = (
    edits.AnswerQuestion
    | edits.TakeBack
    | edits.MarkChecked
    | edits.Unmark
    | edits.MarkOutside
    | edits.MarkLookedThrough
)
_EDITS_OF_THE_GUESS = edits.Accept | edits.MarkChecked | edits.Relabel | edits.Clear | edits.MoveBoundary
_MOST_GUESSED_SHARE = 0.1

# An edit starts from the labels that the last one ended with, and a likely answer has been worked out ahead.
_fill = lru_cache(maxsize=16)(Filler.fill)


class CaseEditor:
    """It keeps no labels. The page sends those that it shows with each edit, so an edit can be sent again.

    A spot check measures the model, so it is labelled by answers alone, with every boundary settled.
    """

    def __init__(self, record: Record, seconds: int, filler: Filler) -> None:
        self.record, self.seconds, self._filler = record, seconds, filler

    def stored(self) -> Labelling:
        """The labels on disk, as long as the recording."""
        labels = self.record.labels
        if labels.hold:
            return labels.labelling.fitted(self.seconds).replace(checked=self.record.state == "checked")
        labelling = fitted_labels(labels.labelling, self.seconds)
        if self.record.is_spot_check and any(span.source == ACCEPTED for span in labelling.spans):
            return labelling.replace(checked=False, rest=())  # It was checked by accepting, before it was drawn.
        return labelling

    def received(self, labelling: Labelling) -> Labelling:
        """Labels from a page, which may be an earlier version or an earlier page's draft."""
        labelling.check(self.record.phases, MAX_SECONDS + 1)
        return fitted_labels(labelling, self.seconds)

    def guess(self, labelling: Labelling) -> Guess:
        """Labels that cannot be read are never passed off by a prediction in their place."""
        if self.record.problem and self.record.labels.hold:
            return ()
        return _fill(self._filler, self._counting(labelling)).guess

    def advice(self, labelling: Labelling) -> Advice | None:
        """None for a case that is checked."""
        return _fill(self._filler, self._counting(labelling)).advice

    @property
    def has_model(self) -> bool:
        return self._filler.adviser is not None and self._filler.adviser.basis != "order"

    def question(self, labelling: Labelling, settling: bool = False) -> int | None:
        """The second to ask about. With `settling`, the questions go on until every boundary is known exactly."""
        if (advice := self.advice(labelling)) is None:
            return None
        if advice.question is None and (settling or self.record.is_spot_check):
            return advice.boundary_question
        return advice.question

    def likely_questions(self, labelling: Labelling, second: int) -> list[int]:
        """The seconds that the likely answers for that second lead to, the likeliest first."""
        if (advice := self.advice(labelling)) is None or second >= len(advice.probabilities):
            return []
        chances = advice.probabilities[second]
        likely = [phase for phase in np.argsort(-chances)[:_LIKELY_ANSWERS] if chances[phase] >= _LEAST_CHANCE]
        answered = (self.apply(labelling, edits.AnswerQuestion(second, self.record.phases[phase])) for phase in likely)
        questions = (self.question(each.labelling, settling=True) for each in answered)
        return list(dict.fromkeys(question for question in questions if question is not None))

    def apply(self, labelling: Labelling, edit: Edit, shown: str | None = None) -> Edited:
        """`shown` is the digest of the guess that the person saw, which a new prediction may have replaced since."""
        guess = self.guess(labelling)
        if (phase := getattr(edit, "phase", None)) and phase not in self.record.phases:
            raise InputError(f"“{phase}” is not among the phases that the app was started with")
        if isinstance(edit, _EDITS_OF_THE_GUESS) and shown not in (None, digest(guess)):
            return Edited(labelling, "The suggestion has just changed, so nothing was done. Look at it again")
        if not self.record.is_spot_check:
            return edit.apply(labelling, guess)
        if not isinstance(edit, _SPOT_CHECK_EDITS):
            return Edited(labelling, "A spot check is labelled by answers alone")
        if isinstance(edit, edits.MarkChecked) and (reason := self.why_unfinished(labelling)):
            return Edited(labelling, reason)
        return edit.apply(self._counting(labelling), [span._replace(source=INFERRED) for span in guess])

    def why_unfinished(self, labelling: Labelling) -> str | None:
        """Why a spot check may not be marked as checked yet."""
        if not self.record.is_spot_check or labelling.checked:
            return None
        if self.question(labelling) is not None:
            return "A spot check is finished only when no question is left"
        guessed = sum(span.end - span.start for span in self.guess(labelling) if span.source == ACCEPTED)
        if not labelling.answered or guessed > _MOST_GUESSED_SHARE * self.seconds:
            return "Too little follows from your answers. Pick moments on the ribbon that you can tell, and answer them"
        return None

    def _counting(self, labelling: Labelling) -> Labelling:
        """What was accepted from a model before a case was drawn as a spot check does not count."""
        if not self.record.is_spot_check or labelling.checked:
            return labelling
        given = (span for span in labelling.stretches if span.source != ACCEPTED)
        return labelling.replace(stretches=layered(labelling.seconds, given))
