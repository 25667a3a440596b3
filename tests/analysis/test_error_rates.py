"""False and true verdicts in seeded simulations, through the product's own splitter, bootstrap and comparison."""

import gc
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from study.analysis.results import Results
from study.analysis.statistics import holm
from study.analysis.trials import Scored, TrialResult
from study.data.splits import make_split
from tests.analysis.invented import dataset, planned

PATIENTS, ARMS = 400, 4


@pytest.fixture(autouse=True)
def quick_collections():
    """statsmodels collects garbage on each call, and would walk all of PyTorch's objects every time."""
    gc.freeze()
    yield
    gc.unfreeze()


def simulate(out, repeats, fixed, studies, gain=0.0):
    """The shares of studies with a winner, by our verdict and by a plain paired t-test with Holm's adjustment.

    A study draws new patients, each with two images that share most of their features. Each arm is a nearest-mean
    classifier on five features of its own, with some noise from training. The arms are equally good, but for the last
    one's `gain`.
    """
    keys = {"grid": {"lr": [1, 2, 3, 4]}, "baseline": {"lr": 1}, "repeats": repeats, "data": {"patients": PATIENTS}}
    folder, plan = planned(out, **keys)
    data = dataset(folder.output.store, patients=PATIENTS)
    names, patient = data.cases["image"].to_numpy(), data.cases["group"].to_numpy()
    rng, ours, plain = np.random.default_rng(0), 0, 0
    for seed in range(studies):
        # A feature times the label's sign: an image is classified rightly when the weighted sum is above 0.
        signed = rng.normal(0.3, 0.9, (ARMS, PATIENTS, 5))[:, patient] + rng.normal(0, 0.45, (ARMS, len(patient), 5))
        signed[-1] += gain
        splits = [make_split(data, plan.spec.split, "grouped", seed, repeat, fixed) for repeat in range(repeats)]
        trials, accuracies = {}, np.empty((ARMS, repeats))
        for trial in plan.trials:
            arm, split = list(plan.cells).index(trial.cell), splits[trial.repeat]
            weights = signed[arm, split.train].mean(0) + rng.normal(0, 0.05, 5)
            is_right, labels = signed[arm, split.test] @ weights > 0, data.labels[split.test]
            predicted = np.where(is_right, labels, 1 - labels)
            accuracies[arm, trial.repeat] = is_right.mean()
            scored = {"test": Scored(split.test, labels, np.eye(2)[predicted], predicted)}
            trials[trial.id] = TrialResult(trial, "finished", scored=scored, metrics={"test_accuracy": is_right.mean()})
        parts = [(repeat, part, cases) for repeat, split in enumerate(splits) for part, cases in vars(split).items()]
        repeat, part, cases = zip(*parts, strict=True)
        sizes = list(map(len, cases))
        table = pd.DataFrame({"repeat": np.repeat(repeat, sizes), "split": np.repeat(part, sizes)})
        table = table.assign(image=names[np.concatenate(cases)], protocol="grouped")
        results = Results(plan, folder, trials, data.cases, table)
        assert results.designs["grouped"].fixed_test == fixed
        ours += any(row.decided for row in results.compared)
        plain += (holm(stats.ttest_1samp(accuracies[1:] - accuracies[0], 0, axis=1).pvalue) < 0.05).any()
    return ours / studies, plain / studies


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(
    ("repeats", "studies"), [(5, 150), *(pytest.param(n, 1000, marks=pytest.mark.slow) for n in (3, 10))]
)
def test_equal_arms_yield_a_false_winner_in_at_most_one_study_of_twenty(tmp_path, repeats, studies, fixed):
    ours, plain = simulate(tmp_path, repeats, fixed, studies)
    print(f"a false winner in {ours:.1%} of studies; with a plain paired test in {plain:.1%}")
    simulation_error = math.sqrt(0.05 * 0.95 / studies)
    assert ours <= 0.05 + 2 * simulation_error and ours < plain


@pytest.mark.parametrize("fixed", [False, True])
def test_a_real_difference_is_found(tmp_path, fixed):
    assert simulate(tmp_path, 10, fixed, studies=40, gain=0.5)[0] >= 0.8
