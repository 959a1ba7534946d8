"""The simulation at its full size, with more kinds of data, is the `coverage` benchmark."""

import numpy as np
import pytest

from surgformer_hf.evaluation.bootstrap import Bootstrap

TRIALS = 600


def trials(groups):
    """Skewed accuracies around 80, of one to three videos for each group, which are much alike."""
    random = np.random.default_rng(groups)
    for _ in range(TRIALS):
        group_of = np.arange(groups).repeat(random.integers(1, 4, groups))
        names = [f"{group}/{number}" for number, group in enumerate(group_of)]
        bootstrap = Bootstrap(250, operation_of=dict(zip(names, map(str, group_of), strict=True)))
        one, other = 100 * random.beta(8, 2, (2, groups))[:, group_of] + random.normal(0, 1, (2, len(names)))
        yield bootstrap, names, one, other


@pytest.mark.parametrize("groups", [5, 10, 40])
def test_the_95_percent_interval_covers_the_truth_that_often(groups):
    intervals = [bootstrap.mean(one, names).percent_interval() for bootstrap, names, one, _ in trials(groups)]
    assert 0.92 <= np.mean([low <= 80 <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize("groups", [5, 10, 40])
def test_equal_methods_seldom_differ(groups):
    found = [bootstrap.mean(one - other, names).as_difference() for bootstrap, names, one, other in trials(groups)]
    assert 0.02 <= np.mean([own["p_value"] < 0.05 for own in found]) <= 0.07
