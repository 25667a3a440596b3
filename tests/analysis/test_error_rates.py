"""Coverage, false verdicts and power in seeded simulations. benchmarks/error_rates.py runs more of them."""

import math
from dataclasses import replace

import pytest

from study.analysis.power import detectable_difference
from tests.analysis.simulated import DEFAULT, NOISY, SCENARIOS, Scenario, simulate

STUDIES = 200


def margin(share):
    """Two standard errors of a simulated share."""
    return 2 * math.sqrt(share * (1 - share) / STUDIES)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if not scenario.first_look])
def test_intervals_cover_the_truth_and_equal_cells_seldom_get_a_verdict(name):
    for metric in ("accuracy", "auc"):
        coverage, false, _ = simulate(SCENARIOS[name], metric, STUDIES)
        assert coverage >= 0.93 and false <= 0.05 + margin(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["accuracy", "auc"])
def test_the_default_design_finds_three_points_in_three_studies_of_ten(metric):
    assert simulate(DEFAULT, metric, 1000)[2] >= 0.3


def test_noisy_training_yields_few_false_verdicts():
    coverage, false, _ = simulate(NOISY, "accuracy", STUDIES)
    assert coverage >= 0.93 and false <= 0.05 + margin(0.05)


@pytest.mark.parametrize("scenario", [DEFAULT, Scenario(780, published=156)], ids=["folds", "fixed"])
def test_what_a_design_is_said_to_detect_is_found_about_four_times_in_five(scenario):
    dataset = scenario.dataset()
    tests = [split.test for split in scenario.splits(dataset, seed=0)]
    gain = detectable_difference(dataset.cases["group"].to_numpy(), tests, scenario.spec(dataset).split.folds or 1, 1)
    *_, power = simulate(replace(scenario, level=0.9 - gain / 2), "accuracy", STUDIES, gain)
    assert power == pytest.approx(0.8, abs=0.1)
