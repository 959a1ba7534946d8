import numpy as np
import pytest
from sklearn import metrics

from surgformer_hf import Timeline
from surgformer_hf.evaluation.confidence import confidence_scores
from surgformer_hf.evaluation.verdict import judge_confidence, judge_learning_curve, judge_phases, sum_up


def test_confidence_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([0.4] * 3, 40).repeat(4, axis=0)  # An answer holds for 4 s, so there are ties.
    named = probabilities.argmax(axis=1)
    truth = np.where(random.random(160) < 0.6, named, random.integers(-1, 3, 160))
    found = confidence_scores([(Timeline(truth, "abc"), Timeline(named, "abc", probabilities=probabilities))])

    probabilities, named, truth = (each[truth >= 0] for each in (probabilities, named, truth))
    confidence, right = probabilities.max(axis=1), named == truth
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(right, confidence))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities))
    assert found["mean_confidence"] == pytest.approx(100 * confidence.mean())
    assert found["sure_errors"] == pytest.approx(100 * np.mean(confidence[~right] >= 0.9))
    assert sum(own["share"] * own["accuracy"] for own in found["bins"]) / 100 == pytest.approx(found["accuracy"])


@pytest.mark.parametrize(
    ("confidence", "sure_errors", "auroc", "words"),
    [
        (92, 48, 0.8, "too high"),
        (70, 5, 0.8, "too low"),
        (82, 22, 0.8, "can be believed:"),
        (82, 60, 0.8, "only on the whole"),
        (82, 22, 0.55, "a poor guide"),
    ],
)
def test_the_verdict_on_confidence(confidence, sure_errors, auroc, words):
    scores = {"accuracy": 81, "mean_confidence": confidence, "sure_errors": sure_errors, "auroc": auroc}
    assert words in judge_confidence(scores)


@pytest.mark.parametrize(("last", "words"), [(80, "should help: from 2 to 4"), (64, "added little")])
def test_the_verdict_on_more_labels_rests_on_the_last_doubling(last, words):
    points = [{"operations": n, "accuracy": own, "jaccard": own} for n, own in enumerate((52, 63, 64, last), start=1)]
    assert words in judge_learning_curve(points)


def test_the_verdict_names_weak_phases_and_their_commonest_error():
    report = {
        "phases": ["A", "B", "C", "D"],
        "strict": {"jaccard_per_phase": [60, 25, 100, None]},
        "confusion_matrix": [[90, 0, 0, 0], [60, 20, 0, 0], [0, 0, 9, 0], [0, 0, 0, 0]],
        "durations": {phase: {"videos": videos} for phase, videos in zip("ABCD", (5, 1, 5, 0), strict=True)},
    }
    verdicts = judge_phases(report)
    assert [(verdict.grade, verdict.remark) for verdict in verdicts] == [
        ("fair", "40% of its predictions are B"),
        ("weak", "75% of it is taken for A; only 1 video has it"),
        ("good", ""),
        ("never labelled", "the model will never predict it"),
    ]
    assert sum_up(verdicts).startswith("Weak: B.")
