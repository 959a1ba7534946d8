import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from surgformer_hf.model.phase_memory import PhaseMemory, RunningCentre
from surgformer_hf.training.memory import fitting as memory_fitting
from surgformer_hf.training.memory.fitting import Example, fit_classifier, fit_head

LOOKS = np.random.default_rng(0).normal(size=(4, 12))


def operation(seed, lengths=(20, 60, 10, 30), noise=1.0):
    random = np.random.default_rng(seed)
    labels = np.arange(len(lengths)).repeat(lengths)
    features = LOOKS[labels] + random.normal(0, 2, 12) + random.normal(0, noise, (len(labels), 12))
    return Example(features.astype(np.float32), labels)


def fitted(examples):
    return PhaseMemory(fit_head(examples, 4, 4, 0.75, 0.5, 0.5), 0.75, 0.5)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_without_shrinkage_the_classifier_is_scikit_learns(seed):
    examples = [operation(seed), operation(seed + 1, (5, 9, 40, 7))]
    tails = [
        (f[int(share * len(ids)) :], ids[int(share * len(ids)) :])
        for f, ids in examples
        for share in (0, 0.2, 0.4, 0.6)
    ]
    centred = np.concatenate([RunningCentre(0.75).push(features) for features, _ in tails])
    reference = LinearDiscriminantAnalysis("lsqr", priors=[0.25] * 4).fit(
        centred, np.concatenate([t[1] for t in tails])
    )
    arrays = fit_classifier(examples, 4, 0.75, 1e-12)
    ours, theirs = centred @ arrays["weight"].T + arrays["bias"], reference.decision_function(centred)
    np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=1e-6)


def test_a_long_recording_is_centred_as_a_whole_though_it_is_read_in_pieces(monkeypatch):
    whole = fit_classifier([operation(1)], 4, 0.75, 1)
    monkeypatch.setattr(memory_fitting, "_STEPS_AT_ONCE", 7)
    np.testing.assert_allclose(fit_classifier([operation(1)], 4, 0.75, 1)["weight"], whole["weight"], atol=1e-9)


def test_unseen_patients_are_labelled_best_offline_and_worst_frame_by_frame():
    memory = fitted([operation(seed, noise=2) for seed in range(4)])

    def accuracy(label):
        return np.mean([label(features) == ids for features, ids in (operation(s, noise=2) for s in range(10, 30))])

    alone = accuracy(lambda features: memory.classify(RunningCentre(0.75).push(features)).argmax(-1))
    online = accuracy(lambda features: memory.start().push(features).argmax(-1))
    assert alone + 0.05 < online < accuracy(lambda features: memory.smooth(features, 0.5)[0])


def test_partly_labelled_recordings_give_the_phases_their_whole_length():
    examples = [operation(seed, noise=0.3) for seed in range(4)]
    partly = [Example(features, np.where(np.arange(120) % 10 < 3, labels, -1)) for features, labels in examples]
    assert 4 / fitted(partly).hmm.advance == pytest.approx([20, 60, 10, 30], rel=0.25)


def test_a_phase_with_no_example_is_never_predicted():
    memory = fitted([operation(seed, (20, 60, 0, 30)) for seed in range(3)])
    assert memory.start().push(operation(5).features)[:, 2].max() < 1e-20
