import numpy as np
import pytest
from scipy.special import expit, softmax

from study import Model, export_model
from study.analysis.scored import Scored
from study.analysis.temperature import fit_temperature, scaled


def fitted(labels, scores):
    return fit_temperature(Scored(np.arange(len(labels)), labels, scores, labels))


@pytest.mark.parametrize("overconfidence", [0.25, 1, 4])
@pytest.mark.parametrize("multilabel", [False, True])
def test_the_fit_finds_the_factor_by_which_the_logits_are_too_large(overconfidence, multilabel):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (4000, 3))
    link = expit if multilabel else lambda x: softmax(x, axis=1)
    noisy = logits + (rng.logistic if multilabel else rng.gumbel)(size=logits.shape)
    scores = link(logits * overconfidence)
    temperature = fitted((noisy > 0).astype(int) if multilabel else noisy.argmax(1), scores)
    assert temperature == pytest.approx(overconfidence, rel=0.05)
    np.testing.assert_allclose(scaled(scores, temperature, multilabel), link(logits), atol=0.02)


@pytest.mark.parametrize("score", [0.6, 1.0])
def test_twenty_right_answers_do_not_make_a_model_certain(score):
    labels = np.arange(20) % 2
    scores = np.where(np.eye(2)[labels], score, 1 - score)
    assert scaled(scores, fitted(labels, scores), False).max() == pytest.approx(21 / 22, abs=1e-3)


def test_each_member_of_an_export_is_scaled_by_the_temperature_of_its_own_validation_set(results, images, tmp_path):
    manifest = export_model(results, tmp_path / "all", ensemble=True)
    expected = []
    for member in manifest.members:
        assert member.temperature == fit_temperature(results.by_trial[member.trial].scored["val"])
        export_model(results, tmp_path / member.trial, repeat=member.repeat)
        scores = Model.load(tmp_path / member.trial).predict(images).scores
        expected.append(softmax(np.log(scores.clip(2.2e-16)) / member.temperature, axis=1))
    table = Model.load(tmp_path / "all").predict(images).table
    np.testing.assert_allclose(table[["calibrated_clear", "calibrated_spot"]], np.mean(expected, axis=0), atol=1e-4)
    assert "temperature scaling" in (tmp_path / "all" / "model_card.md").read_text()
