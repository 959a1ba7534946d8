import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, f1_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from surgformer_hf import InputError, Timeline
from surgformer_hf.evaluation.agreement import score_agreement
from surgformer_hf.evaluation.bootstrap import Bootstrap
from tests.support.timelines import from_runs

PHASES = ("a", "b", "c", "never")


def agreement(*raters):
    ratings = {
        f"rater {number}": {name: Timeline(ids, PHASES) for name, ids in videos.items()}
        for number, videos in enumerate(raters)
    }
    return score_agreement(ratings, Bootstrap(draws=50))


def random_labels(seed, raters):
    """(raters, 120), of two videos end to end, with habits of their own and seconds that each left unlabelled."""
    random = np.random.default_rng(seed)
    own = np.array([random.choice([-1, 0, 1, 2], 120, p=random.dirichlet([3, 5, 5, 5])) for _ in range(raters)])
    ids = np.where(random.random((raters, 120)) < 0.4, own, np.arange(120) % 3)
    return ids[:, (ids >= 0).all(axis=0)], [{"one": row[:50], "two": row[50:]} for row in ids]


@given(st.integers(0, 999))
def test_two_raters_get_scikit_learns_kappa_over_the_seconds_that_both_labelled(seed):
    shared, raters = random_labels(seed, 2)
    found = agreement(*raters)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(*shared))
    assert found["compared_seconds"] == shared.shape[1]
    assert found["per_phase"]["b"]["kappa"] == pytest.approx(cohen_kappa_score(*(shared == 1)))
    assert found["per_phase"]["b"]["agreement"] == pytest.approx(100 * f1_score(*(shared == 1)))
    assert found["per_phase"]["never"]["kappa"] is None


@given(st.integers(0, 999), st.integers(3, 5))
def test_more_raters_get_statsmodels_fleiss_kappa(seed, count):
    shared, raters = random_labels(seed, count)
    found = agreement(*raters)
    assert found["kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(shared.T)[0]))
    assert found["pairs"][0]["kappa"] == pytest.approx(cohen_kappa_score(shared[0], shared[1]))


def test_boundaries_and_what_is_left_out():
    anna = {"one": from_runs([(0, 20), (1, 20), (2, 20)]), "hers": from_runs([(0, 7)])}
    ben = {"one": from_runs([(-1, 5), (0, 18), (1, 27)])}
    found = agreement(anna, ben)
    assert found["videos_left_out"] == ["hers"]
    assert found["left_out_seconds"] == 5 + 10 + 7
    assert found["boundaries"]["median_seconds"] == 3
    assert found["boundaries"]["unmatched"] == 1


def test_raters_with_no_second_in_common_are_refused():
    with pytest.raises(InputError, match="labelled by all"):
        agreement({"one": from_runs([(0, 5)])}, {"one": from_runs([(-1, 5), (1, 5)])})
