"""Guided labelling. A program gives the answers, from drawn or made-up labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgformer_hf import InputError, Timeline
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.model.hmm import PhaseHMM
from surgformer_hf.prediction.guide import ensemble
from surgformer_hf.prediction.guide.adviser import Adviser, Answer
from surgformer_hf.prediction.guide.guide import Guide
from surgformer_hf.prediction.guide.prior import Prior

PHASES = ("Access", "Dissection", "Repair", "Closure")
TRUTH = np.repeat([0, 1, 2, 3], [70, 260, 40, 230])


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    path = tmp_path_factory.mktemp("blank") / "blank.mp4"
    write_video(path, np.zeros((len(TRUTH), 16, 16, 3), np.uint8), fps=1)
    return path


def answer_all(guide, ask, truth=TRUTH):
    asked = []
    while (second := ask()) is not None:
        assert second not in asked
        asked.append(second)
        guide.answer(second, PHASES[truth[second]])
    return asked


def quiz(adviser, truth, answers=()):
    """The last advice, and the answers that led to it."""
    answers = list(answers)
    while (second := (advice := adviser.advise(answers)).question) is not None:
        answers.append(Answer(second, truth[second]))
    return advice, answers


def by_order(seconds=600):
    return Adviser(Prior.from_order(len(PHASES), seconds), "order")


def by_prediction(phase_ids):
    return Adviser(Prior.from_prediction(Timeline(phase_ids, PHASES)), "prediction")


def test_the_order_of_the_phases_alone_labels_an_operation_and_then_every_boundary_exactly(blank):
    guide = Guide(blank, phases=PHASES)
    assert guide.expected_accuracy < 0.7
    asked = answer_all(guide, guide.question)
    assert all(type(second) is int for second in asked)
    assert len(asked) <= 25
    assert guide.expected_accuracy >= 0.99
    assert np.mean(guide.timeline.phase_ids == TRUTH) >= 0.98

    assert len(answer_all(guide, guide.boundary_question)) <= 12
    assert guide.timeline.phase_ids.tolist() == TRUTH.tolist()


def test_other_operations_labels_give_the_order_and_lengths_at_any_rate_and_in_any_listing(blank):
    reversed_truth = len(PHASES) - 1 - TRUTH
    example = Timeline(TRUTH.repeat(2), PHASES[::-1], fps=2)
    guide = Guide(blank, phases=PHASES, examples=[example] * 5)
    assert np.mean(guide.timeline.phase_ids == reversed_truth) > 0.6


@pytest.mark.parametrize("model", ["memory_checkpoint", "checkpoint"])
def test_either_kind_of_model_guides_and_its_nonsense_is_overruled(model, video, request):
    guide = Guide([video], request.getfixturevalue(model))
    truth = np.repeat([0, 2], [17, 24])
    while (second := guide.question()) is not None:
        guide.answer(second, guide.phases[truth[second]])
    assert guide.timeline.phase_ids.tolist() == truth.tolist()
    assert guide.timeline.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_undo_restores_everything_and_a_later_answer_replaces_an_earlier(blank):
    guide = Guide(blank, phases=PHASES)
    first, before = guide.question(), guide.timeline
    guide.answer(first, "Closure")
    guide.answer(first + 0.5, "Access")
    assert guide.timeline.phase_at(first) == "Access"
    guide.undo()
    assert guide.timeline.phase_at(first) == "Closure"
    guide.undo()
    guide.undo()
    assert guide.question() == first
    assert guide.timeline.phase_ids.tolist() == before.phase_ids.tolist()


def test_what_cannot_be_told_is_asked_nearby_and_a_wholly_unclear_recording_ends_soon_with_no_claim(blank):
    guide = Guide(blank, phases=PHASES)
    guide.answer(100, "Dissection")
    guide.answer(160, "Repair")
    for second in (0, 30, 60, 250, 300, 350, 400, 450, 500, 550, 599):
        guide.answer(second, "Dissection" if second < 100 else "Repair")
    guide.answer(unclear := guide.question(), None)
    assert 3 < abs(guide.question() - unclear) < 30

    guide, skips = Guide(blank, phases=PHASES), 0
    while (second := guide.question()) is not None:
        guide.answer(second, None)
        skips += 1
    assert skips < 40
    assert guide.expected_accuracy < 0.7


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda video: Guide(video), "needs a model"),
        (lambda video: Guide(video, phases="Access"), "a list of the phases"),
        (lambda video: Guide(video, phases=["Access", "Access"]), "Access"),
        (lambda _: Guide([], phases=PHASES), "no video"),
        (lambda video: Guide(video.with_name("absent.mp4"), phases=PHASES), "no such file"),
        (lambda video: Guide(video, phases=PHASES).answer(600, "Access"), "outside the recording"),
        (lambda video: Guide(video, phases=PHASES).answer(-1, "Access"), "outside the recording"),
        (lambda video: Guide(video, phases=PHASES).answer(float("nan"), "Access"), "outside the recording"),
        (lambda video: Guide(video, phases=PHASES).answer(5, "Lunch"), "not one of the phases"),
    ],
)
def test_bad_input_is_named(blank, call, cause):
    with pytest.raises(InputError, match=cause):
        call(blank)


def test_a_phase_that_a_confident_prediction_lacks_is_found():
    advice, answers = quiz(by_prediction(np.where(TRUTH == 2, 1, TRUTH)), TRUTH)
    assert np.mean(advice.phase_ids[TRUTH == 2] == 2) > 0.8
    assert len(answers) <= 20


def test_a_slip_is_asked_about_again_and_then_outvoted():
    adviser = by_prediction(TRUTH)
    answers = [Answer(150, 1), Answer(250, 1), Answer(200, 3)]
    advice = adviser.advise(answers)
    assert advice.doubted == [200]
    assert advice.phase_ids[200] == 3
    assert advice.question == 202
    assert adviser.advise([*answers, Answer(202, 1)]).phase_ids[200] == 1


def test_edited_stretches_hold_are_never_asked_about_and_move_what_lies_between():
    fixed = [(0, 100, 0), (100, 101, 3), (101, 150, -1), (300, 320, 1), (560, 600, 1)]
    advice = by_order().advise([Answer(310, 2)], fixed)
    for start, end, phase_id in fixed:
        assert set(advice.phase_ids[start:end]) == {phase_id}
        assert not start <= advice.question < end
    assert set(advice.phase_ids[320:560]) == {1}


def test_seconds_without_a_picture_stay_unlabelled_and_unasked():
    is_blank = (np.arange(600) >= 300) & (np.arange(600) < 400)
    advice, answers = quiz(Adviser(Prior.from_order(4, 600), "order", is_blank), TRUTH)
    assert (advice.phase_ids == -1).tolist() == is_blank.tolist()
    assert not any(is_blank[second] for second, _ in answers)


def test_it_claims_no_more_than_it_has_where_phases_recur():
    random, gaps = np.random.default_rng(0), []
    for _ in range(4):
        truth = np.repeat(np.tile([0, 1, 2, 1, 3], 3), random.integers(4, 20, 15))
        advice, _ = quiz(by_order(len(truth)), truth)
        gaps.append(advice.expected_accuracy - np.mean(advice.phase_ids == truth))
    assert np.mean(gaps) < 0.03


def test_uneven_steps_give_what_the_models_hmm_gives_second_by_second(monkeypatch):
    monkeypatch.setattr(ensemble, "_VARIANTS", [ensemble._Variant(1, 0, None)])
    monkeypatch.setattr(ensemble, "_GRID_POINTS", 30)
    prior, observed = Prior.from_order(4, 200), np.array([13, 14, 90, 171])
    log_emissions = np.zeros((200, 4))
    log_emissions[observed] = -5 * np.random.default_rng(0).random((4, 4))
    course = prior.course
    hmm = PhaseHMM(np.outer(course.first_phase, [1 / 3] * 3), 3 / course.lengths, course.next_phase)
    found = ensemble.Ensemble(prior).posterior(observed, log_emissions[observed])
    assert found[observed] == pytest.approx(hmm.posterior(log_emissions)[observed])


@settings(max_examples=40)
@given(st.data(), st.integers(1, 80), st.integers(2, 6))
def test_any_answers_and_edits_give_sound_advice(data, seconds, phases):
    second, phase = st.integers(0, seconds - 1), st.integers(0, phases - 1)
    answers = data.draw(st.lists(st.builds(Answer, second, st.none() | phase), max_size=30))
    fixed = data.draw(st.lists(st.tuples(second, st.integers(0, 90), st.integers(-1, phases - 1)), max_size=8))
    predicted = np.array(data.draw(st.lists(phase, min_size=seconds, max_size=seconds)))
    prior = Prior.from_prediction(Timeline(predicted, tuple("abcdef"[:phases])))
    advice = Adviser(prior, "prediction").advise(answers, fixed)
    assert advice.probabilities.sum(axis=1) == pytest.approx(1)
    assert 0 <= advice.expected_accuracy <= 1
    assert {advice.question, advice.boundary_question}.isdisjoint(second for second, _ in answers)
