"""Absolute scores: their intervals, the pooling of folds, the majority class, and scores by patient."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.measurer import Measurer
from study.analysis.scored import Scored
from study.data.summary import DataSummary
from study.report.answer import answer
from study.report.charts.all_charts import all_charts
from study.report.tables import summary_table
from tests.analysis.invented import TWO_METHODS, auxcnn_wins, invent

FOLDS = {"split": {"folds": 5}, "repeats": 1}


def rows_of(results, name):
    return results.evaluation.query("cell_name == @name").set_index("metric")


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_variance_is_that_of_real_resamples_of_the_patients(multilabel):
    rng, patient = np.random.default_rng(0), np.arange(200).repeat(np.arange(200) % 3 + 1)
    truth = (rng.random((200, 3)) < 0.4 if multilabel else np.eye(3, dtype=bool)[np.arange(200) % 7 % 3])[patient]
    scores = 1 / (1 + np.exp(1 - 2 * truth - rng.normal(size=(200, 3))[patient] - rng.normal(0, 0.5, truth.shape)))
    labels, predicted = (truth, scores > 0.5) if multilabel else (truth.argmax(1), scores.argmax(1))
    arrays = labels, scores, predicted, scores[:, 0] > 0.6
    data = DataSummary("data", "", ("a", "b", "c"), 0, multilabel, 0, 0, {})
    cases = pd.DataFrame({"patient": patient.astype(str), "group": patient})
    ours = PatientBootstrap(data, cases, "mean").scores({0: Scored(np.arange(len(patient)), *arrays)})

    images, resampled = [np.flatnonzero(patient == one) for one in range(200)], []
    for drawn in rng.integers(200, size=(600, 200)):
        rows = [images[one] for one in drawn]
        codes = np.arange(200).repeat(list(map(len, rows)))
        scored = Scored(np.arange(len(codes)), *(array[np.concatenate(rows)] for array in arrays))
        resampled.append(Measurer(data, codes, "mean").by_name(scored))
    assert len(ours.names) == 38
    np.testing.assert_allclose(np.sqrt(ours.estimate().variance), pd.DataFrame(resampled).std()[ours.names], rtol=0.1)


@pytest.mark.parametrize("keys", [{}, FOLDS, {"data": {"published": True}}, {"repeats": 1}])
def test_a_score_has_the_same_interval_wherever_it_is_shown(tmp_path, keys):
    results = invent(tmp_path, **TWO_METHODS, **keys)
    rows, summary = rows_of(results, "auxcnn"), results.summary.iloc[1]
    assert {"balanced_accuracy", "mcc", "auc_spot", "threshold_sensitivity", "patient_auc"} <= set(rows.index)
    for metric, row in rows[~rows.index.str.contains("brier|calibration")].iterrows():
        assert row["low"] < row["value"] <= row["high"] <= 1
        assert [summary[f"test_{metric}_{k}"] for k in ("mean", "low", "high")] == list(row[["value", "low", "high"]])
        assert summary[f"val_{metric}_low"] < summary[f"val_{metric}_mean"]
    value, low, high = rows.loc["accuracy", ["value", "low", "high"]]
    assert summary_table(results, ["accuracy"]).rows[1][-1] == f"{value:.3f} ({low:.3f}–{high:.3f})"
    bars = next(chart for chart in all_charts(results) if chart.name == "scores").panels[0].series[1]
    assert (bars.x, bars.low, bars.high) == ([value], [low], [high])
    tested = results.splits.query("split == 'test'")
    sizes = {("test", "", tested["image"].nunique(), tested["group"].nunique())}
    assert set(results.evaluation[["cohort", "subgroup", "cases", "patients"]].itertuples(index=False)) == sizes


def test_folds_are_scored_as_one_set(tmp_path):
    results = invent(tmp_path, lambda cell, repeat, part: repeat, **FOLDS)
    test = results.predictions.query("split == 'test'")
    pooled = sk.roc_auc_score(test["label"] == "spot", np.stack(test["scores"])[:, 1])
    assert rows_of(results, "classifier")["value"]["auc"] == pytest.approx(pooled)
    assert pooled != pytest.approx(results.trials["test_auc"].mean())


def test_a_pooled_score_needs_no_fold_to_be_defined_alone(tmp_path):
    results = invent(tmp_path, **FOLDS)
    next(iter(results.by_trial.values())).scored["test"].predicted[:] = 0
    assert rows_of(results, "classifier").loc["precision", ["value", "low", "high"]].notna().all()


def test_a_perfect_score_is_as_uncertain_as_its_patients_are_few(tmp_path):
    results = invent(tmp_path, lambda *_: 99, data={"published": True})
    lows = rows_of(results, "classifier")["low"]
    assert 0.85 < lows["accuracy"] < 0.9 and 0.73 < lows["sensitivity"] == lows["auc"] < 0.8  # 30 and 15 patients.


def test_the_majority_class_is_a_row_and_no_cell(tmp_path):
    results = invent(tmp_path, data={"classes": ("a", "b", "c"), "patients": 20}, split={"folds": 3}, repeats=1)
    rows = rows_of(results, "majority class")
    assert list(rows["value"][["accuracy", "balanced_accuracy", "mcc"]]) == pytest.approx([0.35, 1 / 3, 0])
    assert list(rows.loc["auc", ["value", "low", "high"]]) == [0.5] * 3 and rows["low"]["accuracy"] < 0.3
    assert summary_table(results).rows[-1][0] == "majority class" and len(results.summary) == 1


def test_on_multi_label_data_the_majority_is_no_finding(tmp_path):
    results = invent(tmp_path, data={"classes": ("a", "b", "c"), "multilabel": True}, **FOLDS)
    share = (results.cases["label"] == "No Finding").mean()
    assert rows_of(results, "majority class")["value"]["accuracy"] == pytest.approx(share)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("select", ["accuracy", "auc", "sensitivity", "precision", "patient_mcc"])
def test_the_answer_first_says_if_the_leader_does_not_beat_the_majority_class(tmp_path, select, repeats):
    keys = {"select": select, "repeats": repeats, **TWO_METHODS}
    assert "the majority class" in answer(invent(tmp_path / "chance", lambda *_: 0, **keys))[0]
    assert "majority" not in " ".join(answer(invent(tmp_path / "skill", lambda *_: 3, **keys)))


def test_cells_are_chosen_and_compared_by_patient(tmp_path):
    results = invent(tmp_path, auxcnn_wins, select="patient_auc", **TWO_METHODS)
    means, row = results.summary["test_patient_auc_mean"], results.comparisons.iloc[0]
    assert (row["metric"], row["difference"]) == ("patient_auc", pytest.approx(means[1] - means[0]))
    assert {fit.select for fit in results.plan.fits.values()} == {"auc"}


def test_images_without_an_id_count_as_their_groups():
    cases = pd.DataFrame({"patient": pd.Series(["a", "a", "b", None, None], dtype="str"), "group": [0, 0, 0, 1, 1]})
    bootstrap = PatientBootstrap(DataSummary("data", "", ("a", "b"), 0, False, 0, 0, {}), cases, "mean")
    assert bootstrap.sizes({0: Scored(*[np.arange(5)] * 4)}) == (5, 3)
