"""The methods that use later frames: coarse-to-fine search and smoothing."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf import Timeline
from surgformer_hf.evaluation.frame_scores import Rules, score_frames
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.prediction.search import Search
from surgformer_hf.runtime.smoothing import ClipHead, calibrate, count_transitions, viterbi
from tests.support import real_data
from tests.support.timelines import from_runs


def search(dense, method=Search()):  # noqa: B008
    found, computed = np.zeros_like(dense), np.zeros(len(dense), dtype=bool)
    method.fill(dense.__getitem__, 0, len(dense) - 1, found, computed)
    return found.argmax(-1), computed


@given(st.lists(st.integers(1, 200), min_size=1, max_size=7), st.integers(1, 64))
def test_the_search_is_exact_when_no_phase_returns(lengths, grid):
    truth = from_runs(list(enumerate(lengths)))
    assert np.array_equal(search(np.eye(7)[truth], Search(grid))[0], truth)


@given(st.integers(1, 100))
def test_a_phase_as_long_as_the_grid_is_never_missed(start):
    truth = from_runs([(0, start), (1, 32), (0, 50)])
    assert np.array_equal(search(np.eye(2)[truth])[0], truth)


def test_doubt_buys_one_closer_look():
    sure, unsure = (np.tile(row, (65, 1)) for row in ([0.8, 0.1, 0.1], [0.4, 0.3, 0.3]))
    assert np.flatnonzero(search(sure)[1]).tolist() == [0, 32, 64]
    assert np.flatnonzero(search(unsure)[1]).tolist() == [0, 16, 32, 48, 64]


@given(st.integers(0, 10_000))
def test_viterbi_finds_the_best_of_all_paths(seed):
    random = np.random.default_rng(seed)
    evidence, starts, moves = random.normal(size=(5, 3)), random.integers(1, 9, 3), random.integers(1, 9, (3, 3))
    start, move = (starts + 0.01) / (starts + 0.01).sum(), (moves + 0.001) / (moves + 0.001).sum(1, keepdims=True)

    def score(path):
        return np.log(start[path[0]] * move[path[:-1], path[1:]].prod()) + evidence[range(5), path].sum()

    best = max(map(list, itertools.product(range(3), repeat=5)), key=score)
    assert viterbi(evidence, {"start_counts": starts, "transition_counts": moves}).tolist() == best


def timeline(phase_runs):
    ids = from_runs(phase_runs)
    return Timeline(ids, ("a", "b"), probabilities=0.1 + 0.8 * np.eye(2)[ids])


def test_without_counts_a_flicker_goes_and_a_phase_stays():
    head = ClipHead(None)
    phase_ids, _ = head.smooth(timeline([(0, 60), (1, 3), (0, 60), (1, 60)]).probabilities, head.smoothing_weight)
    assert Timeline(phase_ids, ("a", "b")).segments == [(0, 123, "a"), (123, 183, "b")]


def test_counts_and_the_weight_come_from_labelled_videos():
    truth = timeline([(0, 200), (1, 200), (0, 200)])
    counts = count_transitions([truth], 2)
    assert counts == {"start_counts": [1, 0], "transition_counts": [[398, 1], [1, 199]], "least_steps": [400, 200]}
    flickering = timeline([(0, 80), (1, 30), (0, 90), (1, 200), (0, 200)])
    assert calibrate({"v": (truth, flickering)}, counts)["weight"] == 0.1


@pytest.fixture(scope="module")
def replay():
    def read(folder):
        found = read_annotations(find_annotation_files(real_data(folder)), PRESETS["cholec80"], ReadOptions(fps=1))
        return {key: annotation.timeline for key, annotation in found.items()}

    truth, dense = read("dacat/references"), read("dacat/predictions")

    def score(method):
        videos = {key: (truth[key].phase_ids, method(np.eye(7)[dense[key].phase_ids])) for key in truth}
        scores = score_frames(videos, "strict", Rules(7))
        segments = np.mean([1 + np.count_nonzero(np.diff(ids)) for _, ids in videos.values()])
        return np.array([scores.overall("accuracy"), scores.overall("jaccard")]), segments

    return score, score(lambda hard: hard.argmax(-1))[0], count_transitions(read("labels/cholec80-train").values(), 7)


def test_smoothing_replayed_on_dacat(replay):
    score, dense, counts = replay
    figures, segments = score(lambda hard: viterbi(hard, counts))
    assert segments <= 9
    assert (figures >= dense).all()


def test_the_search_replayed_on_dacat(replay):
    score, dense, _ = replay
    computed = []
    figures, _ = score(lambda hard: computed.append(search(hard)[1]) or search(hard)[0])
    assert np.concatenate(computed).mean() <= 1 / 18
    assert (figures >= dense).all()


def test_a_surgformer_that_is_too_sure_is_calibrated_on_validation_videos():
    truth = timeline([(0, 200), (1, 200)])
    sure = timeline([(0, 120), (1, 80), (1, 200)])
    sure = Timeline(
        sure.phase_ids, sure.phase_names, probabilities=np.eye(2, dtype=np.float32)[sure.phase_ids] * 0.98 + 0.01
    )
    counts = count_transitions([truth], 2)
    head = ClipHead(counts | calibrate({"v": (truth, sure)}, counts))
    assert head.start().push(sure.probabilities).max(-1).mean() == pytest.approx(0.8, abs=0.01)
    assert head.smooth(sure.probabilities, head.smoothing_weight)[1].max(-1).mean() == pytest.approx(0.8, abs=0.01)
