import numpy as np
import pytest
from sklearn.metrics import roc_curve

from study.analysis.clinical import choose_threshold
from study.config.sections import AnalysisSpec
from tests.analysis.invented import invent


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("wanted", [0.5, 0.9, 0.95, 1.0])
def test_the_threshold_is_the_most_specific_that_reaches_the_sensitivity(wanted, kind):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = np.arange(60) % 3 == 0
        scores = (rng.normal(size=60) + truth).round(seed % 3).astype(kind)
        called = scores > choose_threshold(truth, scores, "sensitivity", wanted)
        false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
        assert called[truth].mean() >= wanted
        assert called[~truth].mean() == pytest.approx(false[true >= wanted].min())


def test_a_stated_sensitivity_holds_on_each_validation_set_and_survives_in_the_plan(tmp_path):
    results = invent(tmp_path, lambda *_: 1.0, analysis={"sensitivity": 0.95})
    assert results.trials["val_threshold_sensitivity"].between(0.95, 0.99).all()
    assert type(results.plan).load(results.folder).spec.analysis.target == ("sensitivity", 0.95)


def test_two_targets_for_the_one_threshold_are_refused():
    with pytest.raises(ValueError, match="only one of sensitivity and specificity"):
        AnalysisSpec(sensitivity=0.95, specificity=0.9)
