import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from surgformer_hf.model import phase_memory
from surgformer_hf.model.memory_classifiers import LinearClassifier
from surgformer_hf.model.phase_memory import RunningCentre
from surgformer_hf.training.memory.fitting import TrainingSet, divided, principal_components
from tests.training.memory.examples import accuracy, fitted, operation


@settings(max_examples=8)
@given(st.integers(0, 999), st.booleans())
def test_without_shrinkage_the_classifier_is_scikit_learns(seed, previous_step):
    def rows(centred):
        return np.hstack([centred, np.concatenate([centred[:1], centred[:-1]])]) if previous_step else centred

    examples = [operation(seed), operation(seed + 1, (5, 9, 40, 7))]
    starts = [(own, int(share * len(own.labels))) for own in examples for share in (0, 0.2, 0.4, 0.6)]
    tails = [RunningCentre(0.75).push(own.read_features()[start:]) for own, start in starts]
    reference = LinearDiscriminantAnalysis("lsqr", priors=[0.25] * 4).fit(
        np.concatenate(list(map(rows, tails))), np.concatenate([own.labels[start:] for own, start in starts])
    )
    training = TrainingSet(examples, 4, 0.75, ())
    arrays = training.projection.folded_into(training.linear(1, 1e-12, previous_step))
    ours, theirs = LinearClassifier(arrays).push(tails[0]), reference.decision_function(rows(tails[0]))
    np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=2e-3)


def test_a_fold_that_is_left_out_lends_its_labels_no_weight():
    examples = [operation(seed) for seed in range(3)]
    scrambled = [*examples[:2], examples[2]._replace(labels=np.repeat([1, 0, 3, 2], (20, 60, 10, 30)))]
    answers = []
    for own in (examples, scrambled):
        training = TrainingSet(own, 4, 0.75, ())
        answers.append(LinearClassifier(training.linear(1, 1, without=2)).push(training.inputs[2]).argmax(-1))
        np.testing.assert_allclose(4 / training.hmm(4, without=2).advance, (20, 60, 10, 30))
    assert (answers[0] == answers[1]).mean() > 0.95


def test_the_videos_of_one_operation_share_a_fold():
    examples = [operation(seed)._replace(operation=name) for seed, name in enumerate("abacdefb")]
    assert TrainingSet(examples, 4, 0.75, ()).folds == [0, 1, 0, 2, 3, 4, 0, 1]


def test_a_long_recording_is_centred_as_a_whole_though_it_is_read_in_pieces(monkeypatch):
    whole = fitted([operation(1)]).arrays["weight"]
    monkeypatch.setattr(phase_memory, "_STEPS_AT_ONCE", 7)
    np.testing.assert_allclose(fitted([operation(1)]).arrays["weight"], whole, atol=1e-3)


@given(st.lists(st.integers(-1, 2), min_size=1, max_size=30).filter(lambda ids: max(ids) >= 0), st.integers(1, 4))
def test_a_phases_parts_stay_within_it(ids, parts):
    labels = np.array(ids)
    np.testing.assert_array_equal(divided(labels, parts) // parts, labels)


def test_the_principal_components_are_the_largest():
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(40, 40))).Q
    variances = np.array([900, 400, 100] + [1] * 37)
    components, found = principal_components(basis * variances @ basis.T, 3)
    np.testing.assert_allclose(found, [100, 400, 900], rtol=1e-3)
    np.testing.assert_allclose(abs(components[::-1] @ basis[:, :3]), np.eye(3), atol=1e-3)


def test_unseen_patients_are_labelled_best_offline_and_worst_frame_by_frame():
    memory = fitted([operation(seed, noise=2) for seed in range(4)]).memory()
    unseen = [operation(seed, noise=2) for seed in range(10, 30)]
    online = accuracy(lambda features: memory.start().push(features), unseen)
    assert online > accuracy(memory.classify, unseen) + 0.05
    assert online < accuracy(lambda features: memory.smooth(features, memory.smoothing_weight)[1], unseen)


def test_partly_labelled_recordings_give_the_phases_their_whole_length():
    examples = [operation(seed, noise=0.3) for seed in range(4)]
    partly = [own._replace(labels=np.where(np.arange(120) % 10 < 3, own.labels, -1)) for own in examples]
    advance = fitted(partly, states_per_phase=4).memory().hmm.advance
    assert 4 / advance == pytest.approx([20, 60, 10, 30], rel=0.25)


@pytest.mark.parametrize("given", [{}, {"classify_states": True}, {"head": "tcn", "tcn_epochs": 1}])
def test_a_phase_with_no_example_is_never_predicted(given):
    memory = fitted([operation(seed, (20, 60, 0, 30)) for seed in range(3)], **given).memory()
    assert 2 not in memory.start().push(operation(5).read_features()).argmax(-1)
