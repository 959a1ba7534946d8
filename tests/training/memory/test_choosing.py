from contextlib import nullcontext

import numpy as np
import pytest

from surgformer_hf import progress
from surgformer_hf.timeline import Timeline
from surgformer_hf.training.memory import choosing
from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.choosing import choose_interval, clearly_best, refit_head
from tests.training.memory.examples import LOOKS, WIDTH, accuracy, example, fitted, gestures, operation


def online(head):
    return lambda features: head.memory().start().push(features)


@pytest.mark.parametrize(("briefest", "interval"), [(3, 1), (5, 1), (6, 2), (11, 2), (12, 4), (300, 4)])
def test_the_interval_gives_the_briefest_phase_a_few_frames(briefest, interval):
    labels = Timeline(np.repeat([0, 1, 2], [400, briefest, 400]), ("a", "b", "c"))
    assert choose_interval([labels] * 2) == interval


def test_sparse_labels_and_one_slip_do_not_make_a_phase_brief():
    sparse = np.where(np.arange(200) % 20 == 0, np.repeat([0, 1], 100), -1)
    slipped = np.repeat([0, 1, 0, 1], [50, 1, 49, 100])
    assert choose_interval([Timeline(ids, ("a", "b")) for ids in (sparse, slipped)]) == 4


def test_only_clear_evidence_displaces_the_default():
    default = np.full(4, 0.7)
    erratic, steady = default + np.array([[0.3, -0.1, 0.2, -0.1], [0.03, 0.02, 0.03, 0.02]])
    assert clearly_best([default, erratic]) == 0
    assert clearly_best([default, erratic, steady]) == 2
    assert clearly_best([default[:1], steady[:1]]) == 0


def test_it_finds_the_head_that_tells_gestures_by_their_movement():
    examples, unseen = [gestures(seed) for seed in range(4)], [gestures(9)]
    chosen, plain = fitted(examples, 3), fitted(examples, 3, classify_states=False, previous_step=False)
    assert chosen.design.classify_states
    assert not plain.design.classify_states
    assert accuracy(online(chosen), unseen) > 0.95 > accuracy(online(plain), unseen)


def test_what_is_given_is_not_chosen():
    given = {"states_per_phase": 5, "shrinkage": 7.0, "evidence_weight": 0.01, "smoothing_weight": 3.0}
    assert given.items() <= fitted([gestures(seed) for seed in range(3)], 3, **given).chosen().items()


def test_two_operations_or_a_phase_of_one_alone_give_the_defaults():
    two = fitted([gestures(seed) for seed in range(2)], 3)
    examples = [gestures(seed) for seed in range(4)]
    examples[0].labels[:6] = 3
    lone = fitted(examples, 4)
    for head in (two, lone):
        assert not head.is_chosen
        assert not head.design.classify_states
    assert two.expected_accuracy is None
    assert lone.lone_phases == [3]


def test_among_many_videos_a_phase_of_one_alone_stops_no_choice():
    examples = [gestures(seed, 8) for seed in range(8)]
    examples[0].labels[:6] = 3
    assert fitted(examples, 4).design.classify_states


@pytest.mark.parametrize("smooth", [False, True])
def test_confidence_and_the_expected_accuracy_hold_on_new_operations(smooth):
    def drifting(seed):
        """Errors last for some steps, as in real video, which makes an HMM too sure."""
        own = operation(seed)
        drift = np.random.default_rng(seed).normal(0, 1.9, (12, WIDTH)).repeat(10, axis=0)
        return example(own.read_features() + drift, own.labels, seed)

    head = fitted([drifting(seed) for seed in range(20)], head="linear", evidence_weight=1, smoothing_weight=1)
    memory, unseen = head.memory(), [drifting(seed) for seed in range(100, 160)]
    answer = (lambda features: memory.smooth(features, 1)[1]) if smooth else online(head)
    found = accuracy(answer, unseen)
    assert 0.5 < found < 0.93
    assert np.mean([answer(own.read_features()).max(-1) for own in unseen]) == pytest.approx(found, abs=0.05)
    assert head.expected_accuracy[smooth] == pytest.approx(100 * found, abs=6)


def test_other_video_is_unfamiliar_and_a_new_operation_is_not():
    memory = fitted([operation(seed) for seed in range(8)]).memory()
    new = operation(20).read_features()
    other = new + np.float32(8) * np.random.default_rng(0).choice([-1, 1], WIDTH).astype(np.float32)
    assert memory.is_unfamiliar(new) is False
    assert memory.is_unfamiliar(other) is True
    assert memory.is_unfamiliar(np.concatenate([other[:40], new])) is False

    stream = memory.start()
    assert stream.unfamiliar is None
    stream.push(other)
    assert stream.unfamiliar is True


@pytest.mark.parametrize("operations", [1, 2])
def test_a_model_of_one_or_two_operations_judges_too(operations):
    """As with a real encoder, features are wide, and a patient's own looks are a small part of a frame's."""
    looks = np.random.default_rng(0).normal(size=(5, 200))

    def features(seed, labels):
        random = np.random.default_rng(seed)
        return looks[labels] + random.normal(0, 0.2, 200) + random.normal(0, 1, (len(labels), 200))

    labels = np.arange(4).repeat(100)
    memory = fitted([example(features(seed, labels), labels, seed) for seed in range(operations)]).memory()
    assert memory.is_unfamiliar(features(20, labels)) is False
    assert memory.is_unfamiliar(features(21, np.full(100, 4)) + looks[4]) is True


def test_training_videos_that_share_a_surgeon_do_not_make_the_next_one_unfamiliar():
    random, labels = np.random.default_rng(0), np.arange(4).repeat(50)
    looks = random.normal(size=(5, 200))
    ours = [looks[labels] + random.normal(0, 0.25, (200, 200)) for _ in range(4)]
    memory = fitted([example(features, labels, n) for n, features in enumerate(ours[:3])]).memory()
    assert memory.is_unfamiliar(ours[3] + 0.35 * looks[4]) is False
    assert memory.is_unfamiliar(ours[3] + looks[4]) is True


def test_operations_that_cannot_be_tested_on_teach_and_have_no_other_say():
    examples = [operation(seed) for seed in range(3)]
    wrong = example(operation(3).read_features(), operation(3).labels[::-1], "wrong")
    alone, counted, helped = (fitted(further + examples) for further in ([], [wrong], [wrong._replace(testing=None)]))
    assert helped.tested_operations == 3
    assert helped.expected_accuracy[0] > counted.expected_accuracy[0] + 10
    assert not np.allclose(helped.arrays["weight"], alone.arrays["weight"])


def test_operations_from_before_a_phase_was_added_do_not_teach_its_absence():
    def before_it_was_added(seed, unknown_phases):
        labels = (whole := operation(seed, (20, 30, 30, 30))).labels
        return whole._replace(labels=np.where(labels == 2, 1, labels), testing=None, unknown_phases=unknown_phases)

    def head(unknown_phases):
        return fitted([operation(0, (20, 30, 30, 30)), *(before_it_was_added(n, unknown_phases) for n in range(1, 7))])

    def recall(head):
        unseen = [operation(seed, (20, 30, 30, 30)) for seed in range(20, 30)]
        return np.mean([online(head)(each.read_features()).argmax(-1)[each.labels == 2] == 2 for each in unseen])

    careful, careless = head((2,)), head(())
    assert recall(careful) > 0.7
    assert recall(careless) < 0.1
    assert (careful.settings.least_steps[2], careless.settings.least_steps[2]) == (30, 0)


def test_choosing_reports_its_progress():
    class Shares(progress.Reporter):
        def task(self, description, total):
            return nullcontext(lambda amount: shares.append(amount / total))

    shares = []
    with progress.reporting_to(Shares()):
        fitted([gestures(seed) for seed in range(4)], 3)
    assert max(shares) < 0.2
    assert 0.8 < sum(shares) <= 1


def test_a_few_frames_cannot_be_worked_out_from_the_head():
    random = np.random.default_rng(0)
    examples = [example(random.normal(size=(4, 600)), np.array([0, 0, 1, 1]), name) for name in "abc"]
    assert fitted(examples, 2).arrays["familiar_components"].shape == (3, 600)


def test_the_least_length_of_each_usual_phase_is_kept():
    lengths = [(20, 60, 10, 30), (25, 40, 0, 35), (30, 70, 12, 28)]
    assert fitted([operation(n, own) for n, own in enumerate(lengths)]).settings.least_steps == [20, 40, 0, 28]


def test_a_refit_keeps_the_settings_and_learns_from_the_other_examples():
    head = fitted([gestures(seed) for seed in range(4)], 3)
    swapped = [own._replace(labels=np.array([1, 0, 2])[own.labels]) for own in map(gestures, (5, 6))]
    again = refit_head(swapped[:1], 3, MemoryArguments(), head)
    assert again.chosen() == head.chosen()
    assert accuracy(online(again), swapped[1:]) > 0.9


@pytest.mark.slow
def test_a_tcn_is_chosen_where_it_is_clearly_better(monkeypatch):
    def either_sign(seed):
        """No linear classifier tells a look and its opposite from another look and its opposite."""
        random, labels = np.random.default_rng(seed), np.tile(np.repeat([0, 1], 5), 8)
        labels = np.roll(labels, seed * 3)
        features = LOOKS[labels] * random.choice([-1, 1], (80, 1)) + random.normal(0, 0.1, (80, WIDTH))
        return example(features, labels, seed % 3)

    monkeypatch.setattr(choosing, "_STEPS_FOR_A_TCN", 0)
    head = fitted([either_sign(seed) for seed in range(12)], 2, centring=0)
    assert head.design.head == "tcn"
    assert accuracy(online(head), [either_sign(20)]) > 0.9
