"""The tests against SciPy and against worked cases."""

import math

import numpy as np
import pytest
from scipy import stats

from study.analysis.statistics import Estimate, holm, redrawn_half_width, unpaired_p

VALUES = np.array([0.02, 0.05, 0.01, 0.04])


def test_the_correction_widens_the_plain_paired_test():
    plain, corrected = stats.ttest_1samp(VALUES, 0), Estimate.of_redrawn(VALUES, 0.25)
    assert Estimate.of_redrawn(VALUES, 0).p() == pytest.approx(plain.pvalue)
    assert Estimate.of_redrawn(VALUES, 0).interval == pytest.approx(tuple(plain.confidence_interval()))
    assert corrected.p() == pytest.approx(2 * stats.t.sf(plain.statistic / math.sqrt(1 + 4 * 0.25), 3))
    assert corrected.p(against=corrected.interval[0]) == pytest.approx(0.05)


@pytest.mark.parametrize("values", [[], [0.1], [0.1 + 0.2, 0.3, 0.3], [0, 0, 0], [0.1, np.nan, 0.2]])
def test_there_is_no_test_without_a_spread(values):
    estimate = Estimate.of_redrawn(np.array(values), 0.25)
    found = [estimate.p(), *estimate.interval, estimate.detectable(0.05), estimate.repeats_to_detect(0.1, 0.05)]
    assert np.isnan(found).all()


def test_holm_counts_only_the_tests_that_were_made():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])
    np.testing.assert_allclose(holm(np.array([np.nan, 0.2])), [np.nan, 0.2])


def test_the_unpaired_test_is_students_and_needs_a_spread():
    other = np.array([0.03, 0.06, 0.08])
    assert unpaired_p(VALUES, other) == pytest.approx(stats.ttest_ind(VALUES, other).pvalue)
    assert np.isnan([unpaired_p(VALUES, other[:1]), unpaired_p(np.ones(3), np.zeros(3))]).all()


def test_the_summarys_intervals_are_those_of_an_estimate():
    estimate = Estimate.of_redrawn(VALUES, 0.25)
    half = redrawn_half_width(np.array([4, 1, 4]), np.array([estimate.sd, np.nan, 0]), np.array(0.25))
    np.testing.assert_allclose(half, [estimate.interval[1] - estimate.mean, np.nan, np.nan])


@pytest.mark.parametrize(
    ("n", "alpha"), [(2, 0.05), (2, 1e-5), (3, 1e-5), (3, 0.05), (3, 0.01), (10, 0.001), (40, 0.05)]
)
def test_the_detectable_difference_has_the_stated_power(n, alpha):
    shift = Estimate(n, 0.0, 1.0).detectable(alpha) * math.sqrt(n)
    samples = np.random.default_rng(0).normal(shift / math.sqrt(n), 1, (40_000, n))
    assert (stats.ttest_1samp(samples, 0, axis=1).pvalue < alpha).mean() == pytest.approx(0.8, abs=0.01)


def test_repeats_needed_is_the_first_count_that_detects_and_may_not_exist():
    estimate = Estimate.of_redrawn(VALUES, 0.25)
    needed = estimate.repeats_to_detect(0.035, 0.05)
    assert estimate.detectable(0.05, needed) <= 0.035 < estimate.detectable(0.05, needed - 1)
    assert estimate.repeats_to_detect(0.035, 0.05, folds=5) == math.ceil(needed / 5)
    assert estimate.repeats_to_detect(0.02, 0.05) == math.inf
