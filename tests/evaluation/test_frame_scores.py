import json

import evaluate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import surgformer_hf
from surgformer_hf.evaluation.frame_scores import MEASURES, Rules, relaxed_caveat, score_frames
from surgformer_hf.evaluation.protocols import PROTOCOLS
from surgformer_hf.evaluation.segment_scores import score_segments
from tests.support import FIXTURES
from tests.support.timelines import from_runs, video_pairs

CHOLEC80 = Rules(7, forgiveness="cholec80")
EDGE_CASES = [json.loads(line) for line in (FIXTURES / "metrics" / "edge_cases.jsonl").read_text().splitlines()]


def summary(videos, protocol, rules=CHOLEC80):
    return score_frames(dict(zip("abcdefgh", videos, strict=False)), protocol, rules).summary()


@pytest.fixture(scope="module")
def metric():
    return evaluate.load(surgformer_hf.METRIC_PATH)


@pytest.mark.parametrize("case", EDGE_CASES, ids=lambda case: case["name"])
def test_the_metric_matches_the_published_script(metric, case):
    truth, prediction = from_runs(case["truth_runs"]), from_runs(case["prediction_runs"])
    found = metric.compute(predictions=prediction, references=truth, video_ids=["v"] * len(truth), fps=case["fps"])
    for protocol, figures in case["expected"].items():
        for name, expected in figures.items():
            assert found[protocol][name] == pytest.approx(expected, abs=1e-4), (protocol, name)


def test_the_metric_takes_batches_and_single_rows(metric):
    metric.add_batch(predictions=[0, 0], references=[0, 0], video_ids=[1, 1])
    metric.add(prediction=1, reference=0, video_ids=2)
    metric.add_batch(predictions=np.array([1]), references=np.array([1]), video_ids=[2])
    per_video = metric.compute()["strict"]["per_video"]
    assert {name: scores["accuracy"] for name, scores in per_video.items()} == {"1": 100, "2": 50}


def test_the_metric_refuses_a_video_whose_rows_are_apart_unless_it_has_their_times(metric):
    rows = {"predictions": [0, 1, 0], "references": [0, 1, 1], "video_ids": ["a", "b", "a"]}
    with pytest.raises(ValueError, match="rows of video a are not together"):
        metric.compute(**rows)
    assert metric.compute(**rows, time=[0, 0, 1])["strict"]["accuracy"] == 75


@pytest.mark.parametrize("timing", [("time", "seconds"), ("time",)])
def test_sparse_rows_in_any_order_and_repeated_score_as_their_seconds_do(metric, timing):
    random = np.random.default_rng(0)
    truth = from_runs([(0, 30), (-1, 5), (1, 25), (2, 30)])
    videos = {name: (truth, np.clip(np.roll(truth, shift), 0, None)) for name, shift in (("a", 2), ("b", -4))}
    rows = [
        {"predictions": prediction[row], "references": truth[row], "video_ids": name, "time": 4 * row, "seconds": 4}
        for name, (_, prediction) in videos.items()
        for row in range(len(truth))
    ]
    rows = random.permutation(rows + rows[:3])
    found = metric.compute(
        **{key: [row[key] for row in rows] for key in ("predictions", "references", "video_ids", *timing)}
    )
    each_second = {name: (truth.repeat(4), prediction.repeat(4)) for name, (_, prediction) in videos.items()}
    for protocol in PROTOCOLS:
        assert found[protocol] == score_frames(each_second, protocol, CHOLEC80).summary()
    assert found["segments"] == score_segments(each_second, CHOLEC80)


def test_time_without_a_row_is_unlabelled(metric):
    found = metric.compute(
        predictions=[0, 0, 0], references=[0, 0, 1], video_ids=["v"] * 3, time=[0, 1, 90], seconds=[1, 2, 1]
    )
    assert found["strict"]["accuracy"] == 75


@pytest.mark.parametrize(
    ("timing", "cause"),
    [
        ({"time": [3, 3]}, "two different references at 3 s"),
        ({"time": [-1, 0]}, "0 or more"),
        ({"time": [0, 1], "seconds": [0, 1]}, "above 0"),
        ({"time": [0, 1e12]}, "in seconds"),
    ],
)
def test_the_metric_refuses_impossible_times(metric, timing, cause):
    with pytest.raises(ValueError, match=cause):
        metric.compute(predictions=[0, 1], references=[0, 1], video_ids=["v", "v"], **timing)


def test_the_metric_refuses_probabilities(metric):
    with pytest.raises(ValueError, match="whole phase ids"):
        metric.compute(predictions=[0.9, 0.2], references=[1, 0], video_ids=["v", "v"])


@given(st.lists(video_pairs(), min_size=1, max_size=4), st.sampled_from(PROTOCOLS))
def test_a_perfect_prediction_scores_100(videos, protocol):
    scores = summary([(truth, truth) for truth, _ in videos], protocol)
    assert [scores[measure] for measure in MEASURES] == [100] * 5


@given(video_pairs(), st.sampled_from(PROTOCOLS[1:]))
def test_relaxed_accuracy_is_never_below_strict(pair, protocol):
    assert summary([pair], protocol)["accuracy"] >= summary([pair], "strict")["accuracy"]


@given(st.lists(video_pairs(), min_size=2, max_size=4), st.sampled_from(PROTOCOLS))
def test_the_order_of_videos_does_not_matter(videos, protocol):
    forwards, backwards = summary(videos, protocol), summary(videos[::-1], protocol)
    for name in forwards.keys() - {"per_video"}:
        assert forwards[name] == pytest.approx(backwards[name])


@given(video_pairs())
def test_strict_figures_agree_with_scikit_learn(pair):
    scores, present = summary([pair], "strict"), np.unique(pair[0])
    assert scores["accuracy"] == pytest.approx(100 * metrics.accuracy_score(*pair))
    for measure in MEASURES[1:]:
        theirs = getattr(metrics, f"{measure}_score")(*pair, labels=present, average=None, zero_division=0)
        # Where the published script has 0 / 0, scikit-learn has 0.
        assert [scores[f"{measure}_per_phase"][phase] or 0 for phase in present] == pytest.approx(100 * theirs)


def test_unlabelled_frames_are_left_out():
    pair = from_runs([(0, 20), (-1, 50), (1, 20)]), from_runs([(0, 25), (4, 40), (1, 25)])
    scores = summary([pair], "strict")
    assert (scores["accuracy"], scores["precision"]) == (100, 100)


def test_other_phase_sets_forgive_one_step_within_the_tolerance():
    pair = from_runs([(3, 20), (5, 20)]), from_runs([(3, 26), (5, 14)])
    assert summary([pair], "relaxed")["accuracy"] == 100
    assert summary([pair], "relaxed", Rules(7))["accuracy"] == 85
    assert summary([pair], "relaxed", Rules(7, 2, 2, "cholec80"))["accuracy"] == 95


@pytest.mark.parametrize(("seconds", "has_caveat"), [(39, True), (40, False)])
def test_relaxed_scores_get_a_caveat_where_the_windows_cover_most_of_a_phase(seconds, has_caveat):
    truth = from_runs([(0, 500), (1, seconds), (-1, 3), (0, 500)])
    assert bool(relaxed_caveat({"v": (truth, truth)}, Rules(3))) == has_caveat
