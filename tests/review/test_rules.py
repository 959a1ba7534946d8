"""The rules of editing, on a case without a recording. What a person set never moves, and nothing unseen is theirs."""

import random

import msgspec
import numpy as np
import pytest

from surgformer_hf.cases.case import Case
from surgformer_hf.labels.saved import edits
from surgformer_hf.labels.saved.spans import FROM_A_PERSON, Labelling, decided
from surgformer_hf.prediction.guide.adviser import Adviser
from surgformer_hf.prediction.guide.filling_in import Filler
from surgformer_hf.prediction.guide.prior import Prior
from surgformer_hf.records import Record
from surgformer_hf.review.case_editor import CaseEditor
from surgformer_hf.storage.files import digest
from tests.support.review import PHASES, predicted

ACCESS, REPAIR, CLOSURE = PHASES


class Screen:
    def __init__(self, seconds=240, runs=None, outside=(), is_spot_check=False):
        timeline = runs and predicted(runs)
        prior = Prior.from_prediction(timeline) if runs else Prior.from_order(len(PHASES), seconds)
        shown = timeline.phase_ids if runs and not is_spot_check else None
        filler = Filler(PHASES, shown, Adviser(prior, "prediction" if runs else "order"), outside)
        self.editor = CaseEditor(Record(Case("a", ()), PHASES, is_spot_check=is_spot_check), seconds, filler)
        self.labelling = self.editor.stored()

    def do(self, *some_edits):
        for edit in some_edits:
            self.labelling, self.message, _ = self.editor.apply(self.labelling, edit)
        return self

    def answer_all(self, phase_at):
        asked = []
        while (second := self.editor.question(self.labelling)) is not None:
            self.do(edits.AnswerQuestion(second, phase_at(second)))
            asked.append(second)
        return asked

    @property
    def rows(self):
        return [tuple(span) for span in decided(self.labelling.spans)]

    @property
    def segments(self):
        return edits.segments(edits.shown(self.labelling, self.editor.guess(self.labelling)))


def truth(second):
    return PHASES[(second >= 47) + (second >= 178)]


def test_the_half_that_nobody_saw_is_no_label():
    starts = (edits.StartPhase(second, phase) for second, phase in [(0, ACCESS), (40, REPAIR), (100, CLOSURE)])
    screen = Screen().do(*starts, edits.Watch(100, 120), edits.Watch(200, 210))
    assert screen.rows == [(0, 40, ACCESS, "set"), (40, 100, REPAIR, "set"), (100, 120, CLOSURE, "set")]
    assert screen.segments[-1] == (120, 240, None)


@pytest.mark.parametrize("then", [[], [edits.Accept(169)]], ids=["as it is", "accepted"])
def test_a_start_among_answers_stays_where_it_was_set_and_erases_none(then):
    answers = [edits.AnswerQuestion(*each) for each in [(20, ACCESS), (72, REPAIR), (200, CLOSURE), (220, REPAIR)]]
    screen = Screen().do(*answers, edits.StartPhase(169, CLOSURE), edits.Watch(169, 180), *then)
    screen.do(edits.AnswerQuestion(100, REPAIR))
    assert next(start for start, _, phase in screen.segments if phase == CLOSURE) == 169
    assert (169, 180, CLOSURE, "set") in screen.rows
    assert screen.labelling.answered.keys() == {20, 72, 100, 200, 220}


def test_two_starts_on_a_prediction_leave_nothing_of_the_model_between_them():
    screen = Screen(runs=[(0, 60), (1, 40), (0, 30), (2, 110)])
    screen.do(edits.StartPhase(50, REPAIR), edits.StartPhase(150, CLOSURE), edits.MarkChecked(0))
    assert (50, 150, REPAIR, "set") in screen.rows


def test_cannot_tell_replaces_an_earlier_answer_for_that_second():
    screen = Screen().do(edits.AnswerQuestion(20, CLOSURE), edits.AnswerQuestion(20))
    assert screen.rows == []
    assert screen.do(edits.TakeBack(0)).rows == [(20, 21, CLOSURE, "seen")]


def test_a_segment_that_is_given_the_phase_before_it_joins_that_one():
    screen = Screen(runs=[(0, 60), (1, 90), (2, 90)]).do(edits.MoveBoundary(60, by=5), edits.Relabel(100, ACCESS))
    assert screen.segments[0] == (0, 150, ACCESS)


def test_a_suggestion_that_has_changed_since_it_was_shown_is_not_accepted():
    earlier, screen = Screen(runs=[(0, 240)]), Screen(runs=[(1, 240)])
    shown = digest(earlier.editor.guess(earlier.labelling))
    assert earlier.editor.apply(earlier.labelling, edits.MarkChecked(0), shown).labelling.checked
    assert screen.editor.apply(screen.labelling, edits.MarkChecked(0), shown).labelling == screen.labelling


def test_no_question_is_asked_outside_the_body_unless_a_person_clears_the_stretch():
    assert not [second for second in Screen(outside=((30, 200),)).answer_all(truth) if 30 <= second < 200]
    marked = Screen().do(edits.MarkOutside(0, outside=(30, 200)))
    assert not [second for second in marked.answer_all(truth) if 30 <= second < 200]
    cleared = Screen(outside=((30, 200),)).do(edits.MarkOutside(0, inside=(30, 200)))
    assert [second for second in cleared.answer_all(truth) if 30 <= second < 200]


def test_a_spot_check_is_labelled_by_answers_with_every_boundary_settled():
    screen = Screen(runs=[(0, 60), (1, 90), (2, 90)], is_spot_check=True)
    screen.labelling = Screen(runs=[(0, 60), (1, 180)]).do(edits.Accept(0)).labelling  # From before it was drawn.
    before = screen.labelling
    for edit in (edits.Accept(100), edits.Relabel(100, REPAIR), edits.MarkChecked(0)):
        assert screen.do(edit).labelling == before
    asked = screen.answer_all(truth)
    assert {46, 47, 177, 178} <= set(asked)
    screen.do(edits.MarkChecked(0))
    assert screen.segments == [(0, 47, ACCESS), (47, 178, REPAIR), (178, 240, CLOSURE)]
    assert {source for *_, source in screen.rows} == {"seen", "inferred"}


def test_a_spot_check_is_not_finished_by_being_unable_to_tell():
    screen = Screen(runs=[(0, 60), (1, 90), (2, 90)], is_spot_check=True).do(edits.AnswerQuestion(5, ACCESS))
    screen.answer_all(lambda _: None)
    assert not screen.do(edits.MarkChecked(0)).labelling.checked
    assert "Too little follows" in screen.message


SECONDS = 60
ACTIONS = (*2 * ("answer", "start", "watch"), "boundary", "relabel", "clear", "accept", "check", "other")


def by_second(spans, sources):
    return {at: span.phase for span in spans if span.source in sources for at in range(span.start, span.end)}


class Person:
    """Does random things, and knows which seconds each of them is about without asking the rules."""

    def __init__(self, seed, screen):
        self.random, self.screen, self.starts = random.Random(seed), screen, set()

    def next_edit(self):
        """An edit, and the seconds that it may change."""
        choose, screen = self.random, self.screen
        second, phase = choose.randrange(SECONDS), choose.choice(PHASES)
        theirs = by_second(screen.labelling.spans, FROM_A_PERSON)
        segment = next(range(start, end) for start, end, _ in screen.segments if second < end)
        match choose.choice(ACTIONS):
            case "answer":
                return edits.AnswerQuestion(second, choose.choice([phase, phase, None])), {second}
            case "start":
                return edits.StartPhase(second, phase), {second, *self._reach_of_start(second, theirs)}
            case "watch":
                end = min(second + choose.randint(1, 12), SECONDS)
                return edits.Watch(second, end), set(range(second, end)) - theirs.keys()
            case "boundary":
                old = choose.choice([start for start, _, _ in screen.segments])
                new = min(max(old + choose.randint(-4, 4), 0), SECONDS - 1)
                if old:
                    return edits.MoveBoundary(old, to=new), {*range(*sorted((old, new))), *({new} - theirs.keys())}
            case "relabel":
                return edits.Relabel(second, phase), set(segment)
            case "clear":
                return edits.Clear(second), set(segment)
            case "accept":
                return edits.Accept(second), set()
            case "check":
                return (edits.Unmark if screen.labelling.checked else edits.MarkChecked)(0), set()
        if screen.labelling.answers and choose.random() < 0.7:
            return edits.TakeBack(0), {screen.labelling.answers[-1].second}
        return edits.MarkOutside(0, outside=(second, second + 3)), set()

    def _reach_of_start(self, second, theirs):
        """Unlabelled time since an earlier start or up to a later one, and the rest of a stretch of their own."""
        earlier = min((start for start in self.starts if start < second), default=second)
        later = max((start for start in self.starts if start > second), default=second)
        own = by_second(self.screen.labelling.stretches, FROM_A_PERSON)
        rest = second
        while rest in own and own[rest] == own[second]:
            rest += 1
        self.starts.add(second)
        return {*(set(range(earlier, later)) - theirs.keys()), *range(second, rest)}


@pytest.mark.parametrize("seed", range(6))
def test_whatever_a_person_does_their_seconds_stay_and_no_others_become_theirs(seed):
    screen = Screen(SECONDS, runs=[(0, 15), (1, 20), (0, 5), (2, 20)] if seed % 2 else None)
    person, past = Person(seed, screen), []
    for _ in range(250):
        if past and person.random.random() < 0.08:
            screen.labelling = past.pop()
        reloaded = msgspec.json.decode(msgspec.json.encode(screen.labelling), type=Labelling)
        assert screen.editor.received(reloaded) == screen.labelling

        past.append(before := screen.labelling)
        segments_before = screen.segments
        edit, may_change = person.next_edit()
        after = screen.do(edit).labelling
        person.starts.update(after.starts if isinstance(edit, edits.MoveBoundary) else ())
        was, now = (by_second(decided(each.said), FROM_A_PERSON) for each in (before, after))
        changed = {at for at in was.keys() | now.keys() if was.get(at, "none") != now.get(at, "none")}
        assert changed <= may_change, edit

        shown = by_second(edits.shown(after, screen.editor.guess(after)), FROM_A_PERSON)
        saved = by_second(after.spans, FROM_A_PERSON)
        assert now.items() <= shown.items() and now.items() <= saved.items()
        assert all(saved[at] is None and after.checked for at in saved.keys() - now.keys())
        if isinstance(edit, edits.MarkChecked):
            assert screen.segments == segments_before
        if isinstance(edit, edits.Accept):
            seen = np.repeat(*zip(*((phase, end - start) for start, end, phase in segments_before), strict=True))
            assert all(
                seen[at] == phase for at, phase in by_second(after.stretches, ["accepted"]).items() if at not in now
            )
