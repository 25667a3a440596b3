import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.calibration import Calibration, net_benefit
from study.analysis.scored import Scored
from study.analysis.scored_sets import ScoredSet
from study.data.summary import DataSummary
from tests.analysis.invented import invent


def measured(truth, probabilities, patients, temperature=1.0):
    data = DataSummary("scans", "", ("a", "b"), 1, False, len(truth), 0, {})
    cases = pd.DataFrame({"patient": pd.Series(patients, dtype="str"), "group": patients})
    scores = np.column_stack([1 - probabilities, probabilities])
    trials = {0: Scored(np.arange(len(truth)), truth.astype(int), scores, scores.argmax(1))}
    scored = ScoredSet(None, "test", data, cases, trials, PatientBootstrap(data, cases, "mean"), 1)
    return Calibration(scored, {0: temperature}).scores


def test_values_and_intervals_are_those_of_a_logistic_regression_with_clustered_errors():
    rng, patients = np.random.default_rng(0), np.arange(1200) // 3
    risk = rng.normal(0, 1.5, 400)
    truth = (rng.random(400) < expit(risk))[patients]
    logits = 0.4 * (risk[patients] + rng.normal(0, 0.3, 1200)) - 2
    found = measured(truth, expit(logits), patients, temperature=0.5)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": patients}}
    slope = sm.GLM(truth, sm.add_constant(logits), sm.families.Binomial()).fit(**clustered)
    intercept = sm.GLM(truth, np.ones(1200), sm.families.Binomial(), offset=logits).fit(**clustered)
    for name, fit in {"calibration_slope": slope, "calibration_intercept": intercept}.items():
        assert found[name] == pytest.approx((fit.params[-1], *fit.conf_int()[-1]), rel=2e-3)
    assert found["calibration_slope"].low > 1 and found["calibration_intercept"].low > 1
    assert found["scaled_calibration_slope"].value == pytest.approx(slope.params[1] / 2)
    assert found["brier"].value == pytest.approx(brier_score_loss(truth, expit(logits)))


@pytest.mark.parametrize("probabilities", [[0, 0.2, 0.9, 1], [0.5] * 4])
def test_separated_or_constant_predictions_have_no_slope(probabilities):
    found = measured(np.array([0, 0, 1, 1] * 5), np.array(probabilities * 5, float), np.arange(20))
    assert np.isnan(found["calibration_slope"]).all()
    assert np.isfinite([*found["brier"], *found["calibration_intercept"]]).all()


@pytest.mark.parametrize("positive", [2, None])
def test_three_classes_are_judged_on_the_pooled_folds(tmp_path, positive):
    data = {"classes": ("a", "b", "c"), "positive": positive}
    results = invent(tmp_path, lambda *_: 3.0, data=data, split={"folds": 3}, repeats=1)
    found = results.evaluation.query("cell_name == 'classifier'").set_index("metric")["value"]
    test = results.predictions.query("split == 'test'")
    scores = np.stack(test["scores"])
    event, chance = (
        (test["label"] == "c", scores[:, 2]) if positive else (test["label"] == test["predicted"], scores.max(1))
    )
    slope = sm.Logit(event.to_numpy(), sm.add_constant(logit(chance))).fit(disp=0).params[1]
    assert found["calibration_slope"] == pytest.approx(slope, rel=1e-4)
    assert found["brier"] == pytest.approx(brier_score_loss(test["label"], scores, labels=["a", "b", "c"]))
    assert found["scaled_brier"] < found["brier"]


def test_the_temperature_is_fitted_on_validation_alone(tmp_path):
    def temperatures(name, test_skill):
        results = invent(tmp_path / name, lambda cell, repeat, part: 1.0 if part == "val" else test_skill)
        return results.calibration[0].temperatures

    assert temperatures("good", 3.0) == temperatures("bad", -3.0)


def test_net_benefit_weighs_false_positives_by_the_odds():
    truth, probabilities = np.array([True, True, False, False, False]), np.array([0.9, 0.3, 0.8, 0.2, 0.1])
    assert net_benefit(truth, probabilities, np.array([0.2, 0.5, 0.95])) == pytest.approx([(2 - 2 / 4) / 5, 0, 0])
