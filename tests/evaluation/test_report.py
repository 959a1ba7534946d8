import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from surgformer_hf import Timeline
from surgformer_hf.evaluation.bootstrap import Bootstrap
from surgformer_hf.evaluation.frame_scores import Rules, score_frames
from surgformer_hf.evaluation.groups import Grouping
from surgformer_hf.evaluation.report import compare, labels_digest, score_runs
from surgformer_hf.evaluation.segment_scores import confusion_matrix, edit_score, score_segments
from tests.support.timelines import from_runs, video_pairs

orders = st.lists(st.integers(0, 3), min_size=1, max_size=40).map(tuple)


@functools.cache
def levenshtein(a, b):
    if not a or not b:
        return len(a + b)
    return min(levenshtein(a[1:], b) + 1, levenshtein(a, b[1:]) + 1, levenshtein(a[1:], b[1:]) + (a[0] != b[0]))


@given(orders, orders)
def test_the_edit_score_follows_the_textbook_recursion(a, b):
    assert edit_score(np.array(a), np.array(b)) == pytest.approx(100 * (1 - levenshtein(a, b) / max(len(a), len(b))))


def test_segment_scores_of_a_worked_example():
    truth = from_runs([(0, 40), (1, 40), (2, 20)])
    prediction = from_runs([(0, 16), (1, 4), (0, 16), (1, 64)])  # IoUs: 0.4, 0, 0.4 again, and 0.625.
    found = score_segments({"v": (truth, prediction)}, Rules(3, fps=2))["per_video"]["v"]
    assert found == pytest.approx(
        {
            "edit": 50,
            "f1_at_10": 400 / 7,
            "f1_at_25": 400 / 7,
            "f1_at_50": 200 / 7,
            "transition_error_seconds": 2,
            "missed_transitions": 1,
            "duration_error_seconds": (8 + 28 + 20) / 3 / 2,
            "predicted_segments": 4,
            "true_segments": 3,
        }
    )
    assert confusion_matrix({"v": (truth, prediction)}, 3).tolist() == [[32, 8, 0], [0, 40, 0], [0, 20, 0]]


@given(video_pairs())
def test_a_perfect_prediction_has_perfect_segments(pair):
    scores = score_segments({"v": (pair[0], pair[0])}, Rules(7))
    assert (scores["edit"], scores["f1_at_50"], scores["duration_error_seconds"]) == (100, 100, 0)


def test_thirty_thousand_segments_are_scored():
    truth = np.arange(30_000) % 2
    scores = score_segments({"v": (truth, 1 - truth)}, Rules(2))
    assert scores["edit"] == pytest.approx(100 * (1 - 2 / 30_000))
    assert scores["transition_error_seconds"] == 1


def timeline(runs):
    return Timeline(from_runs(runs), ("a", "b"))


def method(errors, lengths=None):
    """Videos of 100 frames with that many wrong, where the first phase has those lengths."""
    return {
        f"v{number:02}": (
            timeline([(0, length), (1, 100 - length)]),
            timeline([(0, length + wrong), (1, 100 - length - wrong)]),
        )
        for number, (wrong, length) in enumerate(zip(errors, lengths or [50] * len(errors), strict=True))
    }


def report(runs, grouping=None, **bootstrap):
    return score_runs(runs, Rules(2), Bootstrap(**bootstrap), grouping)


def gain(runs, baselines, **bootstrap):
    return compare(runs, baselines, Rules(2), Bootstrap(**bootstrap))["strict"]["accuracy"]


def test_intervals_are_seeded_and_near_students():
    errors = np.random.default_rng(0).integers(30, 50, 8)
    first, again, other = (report([method(errors)], seed=seed)["intervals"] for seed in (0, 0, 1))
    assert first == again
    assert first != other
    assert first["strict"]["accuracy"] == pytest.approx(
        stats.ttest_1samp(100 - errors, 0).confidence_interval(), abs=0.3
    )


def test_repeating_each_video_within_its_operation_makes_nothing_surer():
    errors, operations = np.array([5, 10, 20, 30, 45]), {f"v{number:02}": str(number // 8) for number in range(40)}
    alone, repeated = report([method(errors)]), report([method(errors.repeat(8))], operation_of=operations)
    assert repeated["intervals"]["strict"]["accuracy"] == pytest.approx(alone["intervals"]["strict"]["accuracy"])
    found = gain([method(errors.repeat(8))], [method(errors.repeat(8) + 1)], operation_of=operations)
    assert found["p_value"] == 1 / 16


def test_runs_give_a_mean_and_a_deviation():
    strict = report([method([wrong] * 3) for wrong in (10, 12, 14)])["strict"]
    assert strict["accuracy"] == pytest.approx(88)
    assert strict["accuracy_std"] == pytest.approx(2)


def test_pairing_finds_a_small_steady_gain_among_unlike_videos():
    errors = np.arange(0, 40, 4)
    found = gain([method(errors)], [method(errors + 1)])
    assert found["difference"] == pytest.approx(1)
    assert found["interval"] == pytest.approx([1, 1])
    assert found["p_value"] < 0.01
    assert gain([method(errors)], [method(errors)])["p_value"] == 1
    with pytest.raises(ValueError, match="same videos"):
        gain([method(errors)], [method(errors[1:])])


def test_p_is_that_of_the_paired_t_test():
    ours, theirs = np.random.default_rng(1).integers(0, 40, (2, 12))
    expected = stats.ttest_rel(ours, theirs).pvalue
    assert gain([method(ours)], [method(theirs)], draws=20_000)["p_value"] == pytest.approx(expected, rel=0.05)


def test_the_spread_between_seeds_widens_intervals_and_can_explain_a_difference():
    ours, theirs = ([method([wrong] * 12) for wrong in seeds] for seeds in ((2, 12, 22), (4, 14, 24)))
    assert report(ours)["intervals"]["strict"]["accuracy"][0] < 70
    assert gain(ours, theirs)["p_value"] == pytest.approx(stats.ttest_ind([2, 12, 22], [4, 14, 24]).pvalue)


def test_durations_get_a_bias_limits_of_agreement_and_misses():
    errors = np.array([-4, 2, 8, 50])
    durations = report([method(errors)])["durations"]
    reach = 1.96 * errors.std(ddof=1)
    assert durations["a"]["bias_seconds"] == 14
    assert durations["a"]["limits_of_agreement"] == pytest.approx([14 - reach, 14 + reach])
    assert durations["a"]["missed"] == 0
    assert durations["b"]["missed"] == 1


def test_groups_are_scored_apart_and_differ_by_welchs_test():
    errors, lengths = [2, 4, 9, 1, 20, 11, 30], [20, 25, 22, 31, 40, 60, 45]
    videos = method(errors, lengths)
    grouping = Grouping("centre", {"Lyon": list(videos)[:4], "Oslo": list(videos)[4:]})
    lyon, oslo = report([videos], grouping, draws=20_000)["by_group"]["groups"].values()
    assert lyon["strict"]["accuracy"]["mean"] == 96
    assert lyon["durations"]["a"]["predicted"]["mean"] == 28.5
    expected = stats.ttest_ind(lengths[4:], lengths[:4], equal_var=False)
    found = oslo["durations"]["a"]["labelled"]["against_first"]
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=0.05)
    assert found["interval"] == pytest.approx(expected.confidence_interval(), abs=0.5)


def test_a_video_that_is_labelled_in_part_has_no_say_in_its_groups_durations():
    videos = method([0, 0]) | {"part": (timeline([(0, 5), (-1, 95)]), timeline([(0, 100)]))}
    (group,) = report([videos], Grouping("centre", {"Lyon": list(videos)}))["by_group"]["groups"].values()
    assert group["durations"]["a"]["labelled"]["mean"] == 50


def test_the_labels_digest_changes_with_one_second_and_not_with_order_or_padding():
    one, other = timeline([(0, 5), (1, 5)]), timeline([(0, 6), (1, 4)])
    assert labels_digest([one, other]) == labels_digest([other, timeline([(0, 5), (1, 5), (-1, 2)])])
    assert labels_digest([one]) != labels_digest([other])


@given(video_pairs())
def test_f1_with_misses_is_the_published_f1_or_else_zero(pair):
    scores = score_frames({"v": pair}, "strict", Rules(7)).by_video
    expected = np.where(np.isnan(scores["recall"]), np.nan, np.nan_to_num(scores["f1"]))
    np.testing.assert_allclose(scores["f1_with_misses"], expected)
