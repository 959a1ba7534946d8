import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surgformer_hf.evaluation.mean_durations import GroupSeconds, compare_groups, difference, estimate_durations


def archive(random, cases=300, spot_checks=20, chosen=0):
    """One skewed phase, which the model makes a third too short. People choose the longest cases."""
    true = random.gamma(3, 60, (cases, 1)).round()
    predicted = (true * 2 / 3 + random.normal(0, 10, true.shape)).clip(0).round()
    order = np.argsort(-true[:, 0])
    spot, unchecked = np.split(random.permutation(order[chosen:]), [spot_checks])
    return GroupSeconds(true[order[:chosen]], predicted[unchecked], true[spot], predicted[spot]), true


def only(group, **options):
    ((duration,),) = estimate_durations(group, **options)
    return duration


def test_checked_cases_give_the_figures_of_pandas_and_scipy():
    one, other = (np.random.default_rng(size).gamma(2, 50, (size, 1)).round() for size in (7, 12))
    other[:2] = 0
    groups = {"one": GroupSeconds.apart(one, one[:0]), "other": GroupSeconds.apart(other, other[:0])}
    first, (_, _, found, compared) = compare_groups(groups, ["Access"])
    expected = pd.Series(other[:, 0])
    assert (found.basis, found.n, found.absent, first.difference) == ("checked", 12, 2, None)
    assert [found.median, *found.quartiles] == pytest.approx(expected.quantile([0.5, 0.25, 0.75]).tolist())
    assert found.interval == pytest.approx(tuple(stats.ttest_1samp(expected, 0).confidence_interval()))
    welch = stats.ttest_ind(other[:, 0], one[:, 0], equal_var=False)
    assert [*compared.interval, compared.p_value] == pytest.approx([*welch.confidence_interval(), welch.pvalue])


def test_the_corrected_mean_counts_chosen_cases_by_their_share():
    group, _ = archive(np.random.default_rng(0), chosen=60)
    rest = np.concatenate([group.predicted, group.spot_predicted]).mean()
    rest += (group.spot_checked - group.spot_predicted).mean()
    found = only(group)
    assert (found.basis, found.n) == ("corrected", 300)
    assert found.mean == pytest.approx(0.2 * group.chosen.mean() + 0.8 * rest)


@pytest.mark.parametrize("chosen", [0, 60])
def test_corrected_intervals_hold_the_truth_and_medians_are_corrected_too(chosen):
    random = np.random.default_rng(1)
    found = [only(archive(random, chosen=chosen)[0]) for _ in range(300)]
    assert 0.92 < np.mean([each.interval[0] < 180 < each.interval[1] for each in found]) < 0.995
    assert np.mean([each.median for each in found]) == pytest.approx(stats.gamma(3, scale=60).median(), rel=0.05)


def test_predictions_that_are_all_a_third_short_give_the_true_quartiles():
    group, true = archive(np.random.default_rng(0))
    unchecked = true[:280]
    found = only(GroupSeconds(true[:0], unchecked * 2 / 3, group.spot_checked, group.spot_checked * 2 / 3))
    expected = np.quantile([*unchecked, *group.spot_checked], [0.5, 0.25, 0.75], method="inverted_cdf")
    assert [found.median, *found.quartiles] == pytest.approx(expected)


def test_with_too_few_spot_checks_nothing_is_inferred_from_predictions():
    group, _ = archive(np.random.default_rng(0), spot_checks=9, chosen=3)
    ((checked, predicted),) = estimate_durations(group)
    assert (checked.basis, checked.n, predicted.basis, predicted.n) == ("checked", 12, "predicted", 288)
    assert checked.interval is not None
    assert predicted.interval is None
    assert difference(predicted, [checked, predicted]) == ("predicted", 0, None, None)
    assert difference(predicted, [checked]) is None


def test_errors_that_are_all_equal_give_no_interval_unless_they_may_be_exact():
    group, _ = archive(np.random.default_rng(0))
    assert only(group._replace(spot_checked=group.spot_predicted + 5), may_be_exact=True).interval is None
    exact = group._replace(spot_checked=group.spot_predicted)
    assert only(exact).interval is None
    everyone = np.concatenate([group.predicted, group.spot_predicted])[:, 0]
    expected = stats.ttest_1samp(everyone, 0).confidence_interval()
    assert only(exact, may_be_exact=True).interval == pytest.approx(tuple(expected))


def test_a_gross_error_in_one_phase_widens_the_interval_of_another():
    group, _ = archive(np.random.default_rng(0))
    two = GroupSeconds(*(np.hstack([seconds, seconds]) for seconds in group))
    before = estimate_durations(two)[0][0]
    two.spot_checked[0, 1] += 500
    after = estimate_durations(two)[0][0]
    assert after.mean == before.mean
    assert np.ptp(after.interval) > 1.1 * np.ptp(before.interval)


def test_an_unknown_phase_is_left_out_of_its_n():
    checked = np.array([[10, np.nan], [20, 5], [30, 0]])
    access, added = estimate_durations(GroupSeconds.apart(checked, np.array([[12, np.nan]])))
    assert [(each.basis, each.n) for each in access] == [("checked", 3), ("predicted", 1)]
    assert [(each.basis, each.n, each.mean, each.absent) for each in added] == [("checked", 2, 2.5, 1)]


def test_the_spot_checks_that_are_said_to_halve_an_interval_do_so():
    random = np.random.default_rng(2)
    first = [only(archive(random, 3000)[0]) for _ in range(30)]
    more = round(np.median([each.spot_checks_to_halve for each in first]))
    then = [only(archive(random, 3000, 20 + more)[0]) for _ in range(30)]
    widths = [np.mean([np.ptp(each.interval) for each in found]) for found in (first, then)]
    assert widths[1] / widths[0] == pytest.approx(0.5, abs=0.08)
    assert only(archive(random, 30)[0]).spot_checks_to_halve is None
