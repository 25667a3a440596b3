"""The tests against SciPy and statsmodels, and their error rates in seeded simulations."""

import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from study.analysis.statistics import Estimate, holm, unpaired_p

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


@pytest.mark.parametrize("seed", range(5))
def test_holm_and_the_unpaired_test_equal_the_references(seed):
    rng = np.random.default_rng(seed)
    p, first, second = rng.random(7) ** 3, rng.random(3), rng.random(5)
    expected = np.insert(multipletests(p, method="holm")[1], 2, np.nan)
    np.testing.assert_allclose(holm(np.insert(p, 2, np.nan)), expected)
    assert unpaired_p(first, second) == pytest.approx(stats.ttest_ind(first, second).pvalue)


@pytest.mark.parametrize(("n", "alpha"), [(2, 0.05), (3, 0.05), (3, 0.01), (10, 0.001), (40, 0.05)])
def test_the_detectable_difference_has_the_stated_power(n, alpha):
    shift = Estimate(n, 0.0, 1.0).detectable(alpha) * math.sqrt(n)
    assert stats.nct.sf(stats.t.isf(alpha / 2, n - 1), n - 1, shift) == pytest.approx(0.8, abs=0.01)


def test_repeats_needed_is_the_first_count_that_detects_and_may_not_exist():
    estimate = Estimate.of_redrawn(VALUES, 0.25)
    needed = estimate.repeats_to_detect(0.035, 0.05)
    assert estimate.detectable(0.05, needed) <= 0.035 < estimate.detectable(0.05, needed - 1)
    assert estimate.repeats_to_detect(0.035, 0.05, folds=5) == math.ceil(needed / 5)
    assert estimate.repeats_to_detect(0.02, 0.05) == math.inf


def simulate(seed, repeats, gain=0.0, fixed=False, studies=3000, arms=4):
    """The shares of studies with a winner, by our test and by the plain paired one.

    A study draws 400 patients and splits them 64/16/20. Each arm is a nearest-mean classifier on five features of
    its own, fitted to a noisy part of the training set. All arms are equally good, but for the last one's `gain`.
    """
    rng, ours, plain = np.random.default_rng(seed), 0, 0
    for _ in range(studies):
        # A feature times the label's sign: a patient is classified rightly when the weighted sum is above 0.
        signed = rng.normal(0.3, 1, (arms, 400, 5))
        signed[-1] += gain
        orders = [np.r_[:80, 80 + rng.permutation(320)] if fixed else rng.permutation(400) for _ in range(repeats)]
        weights = [signed[:, order[80:336]].mean(1) + rng.normal(0, 0.05, (arms, 5)) for order in orders]
        right = np.array([(signed[:, o[:80]] * w[:, None]).sum(2) > 0 for o, w in zip(orders, weights, strict=True)])
        gaps = (right[:, 1:] * 1.0 - right[:, :1]).swapaxes(0, 1)
        estimates = [
            Estimate.of_fixed(gap.mean(1), gap.mean(0).var() / 80, 80)
            if fixed
            else Estimate.of_redrawn(gap.mean(1), 80 / 256)
            for gap in gaps
        ]
        ours += (holm(np.array([estimate.p() for estimate in estimates])) < 0.05).any()
        plain += (holm(np.array([Estimate.of_redrawn(gap.mean(1), 0).p() for gap in gaps])) < 0.05).any()
    return ours / studies, plain / studies


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("repeats", [3, pytest.param(10, marks=pytest.mark.slow)])
def test_equal_arms_yield_a_false_winner_in_at_most_one_study_of_twenty(repeats, fixed):
    ours, plain = simulate(0, repeats, fixed=fixed)
    print(f"a false winner in {ours:.1%} of studies; with a plain paired test in {plain:.1%}")
    assert ours <= 0.05 < plain


@pytest.mark.parametrize("fixed", [False, True])
def test_a_real_difference_is_found(fixed):
    assert simulate(0, 10, gain=0.5, fixed=fixed, studies=200)[0] >= 0.8
