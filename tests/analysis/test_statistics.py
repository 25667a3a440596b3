"""The tests against SciPy and against worked cases."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from study.analysis.statistics import Estimate, holm, unpaired_p

VALUES = np.array([0.02, 0.05, 0.01, 0.04])


def estimate_of(values, variance, patients=1000, is_folded=False, is_random=True, least=None):
    values = np.array([values])
    return Estimate.of(values.mean(1), values, variance, patients, is_folded, is_random, least)[0]


def test_without_variance_over_patients_it_is_the_paired_t_test():
    plain, ours = stats.ttest_1samp(VALUES, 0), estimate_of(VALUES, 0)
    assert (ours.p(), *ours.interval) == pytest.approx((plain.pvalue, *plain.confidence_interval()))


def test_under_folds_it_is_welchs_test():
    welch = stats.ttest_ind_from_stats(VALUES.mean(), VALUES.std(ddof=1), 4, 0, 0.2, 100, equal_var=False)
    variance = 0.2**2 / 100 * 99 / 100
    assert estimate_of(VALUES, variance, 100, is_folded=True).p() == pytest.approx(welch.pvalue)
    assert estimate_of(VALUES, variance, 100).p() > welch.pvalue


@pytest.mark.parametrize("least", [None, 0, -1])
@pytest.mark.parametrize("variance", [0, 1e-5, 1e-3])
def test_the_interval_ends_where_the_test_begins_to_reject(least, variance):
    estimate = estimate_of(0.9 + VALUES / 2, variance, least=least)
    assert [estimate.p(end) for end in estimate.interval] == pytest.approx([0.05, 0.05])


@pytest.mark.parametrize("right", [0, 1, 700, 999, 1000])
def test_a_share_of_patients_gets_wilsons_interval(right):
    share = right / 1000
    wilson = stats.binomtest(right, 1000).proportion_ci(method="wilson")
    assert estimate_of([share], share * (1 - share) / 1000, least=0).interval == pytest.approx(wilson, abs=1e-4)


@pytest.mark.parametrize(
    ("values", "patients", "obstacle"),
    [([0.1], 50, "one repeat"), ([-0.02, -0.02015], 50, "two repeats"), (VALUES, 1, "too few patients")],
)
def test_some_estimates_have_no_test(values, patients, obstacle):
    estimate = estimate_of(values, 1e-6, patients)
    assert estimate.obstacle == obstacle
    assert np.isnan([estimate.p(), estimate.detectable(0.05), estimate.repeats_to_detect(0.1, 0.05)]).all()


@pytest.mark.parametrize(("values", "is_random"), [([0.1] * 3, True), ([0.1] * 2, False), ([0.1], False)])
def test_equal_differences_and_deterministic_fits_are_tested_by_their_patients(values, is_random):
    expected = 2 * stats.t.sf(0.1 / 0.04 * math.sqrt(0.999), 999)
    assert estimate_of(values, 0.04**2, is_random=is_random).p() == pytest.approx(expected)


def test_cells_that_never_differ_are_not_proved_equal():
    estimate = estimate_of([0, 0, 0], 0, patients=20)
    assert estimate.p() == 1 and estimate.interval == pytest.approx((-0.1, 0.1), abs=0.01)


def test_holm_counts_only_the_tests_that_were_made():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])
    np.testing.assert_allclose(holm(np.array([np.nan, 0.2])), [np.nan, 0.2])


def test_the_unpaired_test_is_students_and_needs_a_spread():
    other = np.array([0.03, 0.06, 0.08])
    assert unpaired_p(VALUES, other) == pytest.approx(stats.ttest_ind(VALUES, other).pvalue)
    assert np.isnan([unpaired_p(VALUES, other[:1]), unpaired_p(np.ones(3), np.zeros(3))]).all()


@pytest.mark.parametrize(
    ("n", "alpha"), [(2, 0.05), (2, 1e-5), (3, 1e-5), (3, 0.05), (3, 0.01), (10, 0.001), (40, 0.05)]
)
def test_the_detectable_difference_has_the_stated_power(n, alpha):
    shift = Estimate(0.0, n, 1.0, 0.0, 1000, is_random=False).detectable(alpha) * math.sqrt(n)
    samples = np.random.default_rng(0).normal(shift / math.sqrt(n), 1, (40_000, n))
    assert (stats.ttest_1samp(samples, 0, axis=1).pvalue < alpha).mean() == pytest.approx(0.8, abs=0.01)


def test_repeats_needed_is_the_first_count_that_detects_and_may_not_exist():
    estimate = estimate_of(VALUES, 1e-4)
    needed = estimate.repeats_to_detect(0.033, 0.05)
    assert replace(estimate, n=needed).detectable(0.05) <= 0.033 < replace(estimate, n=needed - 1).detectable(0.05)
    assert estimate.repeats_to_detect(0.033, 0.05, folds=5) == math.ceil(needed / 5)
    assert estimate.repeats_to_detect(0.02, 0.05) == math.inf
