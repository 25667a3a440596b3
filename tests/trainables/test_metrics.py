"""Our metrics against scikit-learn's, and the clinical ones against worked cases."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.clinical import Patients, choose_threshold
from study.analysis.trials import Scored
from study.data.summary import DataSummary
from tests.analysis.invented import invent
from trainables.metrics import compute_metrics, metric_names


def reference(truth, scores, called, classes, positive=None):
    """From (images, classes) arrays. What scikit-learn calls ill-defined is NaN."""
    found, undefined = {"accuracy": sk.accuracy_score(truth, called)}, {"zero_division": np.nan}
    for name, t, s, c in zip(classes, truth.T, scores.T, called.T, strict=True):
        precision, recall, f1, _ = sk.precision_recall_fscore_support(t, c, labels=[True, False], **undefined)
        found |= {
            f"precision_{name}": precision[0],
            f"sensitivity_{name}": recall[0],
            f"specificity_{name}": recall[1],
            f"f1_{name}": f1[0],
            f"auc_{name}": sk.roc_auc_score(t, s) if 0 < t.sum() < len(t) else np.nan,
            f"average_precision_{name}": sk.average_precision_score(t, s) if t.any() else np.nan,
        }
    averaged = np.array(classes)[truth.any(0)] if positive is None else [classes[positive]]
    return found | {m: np.mean([found[f"{m}_{name}"] for name in averaged] or np.nan) for m in metric_names(())[1:]}


def case(seed, size, multilabel):
    """Few distinct scores, so that there are ties, and few images, so that classes go missing."""
    rng = np.random.default_rng(seed)
    classes = ("a", "b", "c", "d")[: 2 + seed % 3]
    scores = rng.integers(0, rng.choice([2, 5, 1000]), (size, len(classes))) / 1000
    labels, predicted = (
        rng.integers(0, 2, (2, *scores.shape)) if multilabel else rng.integers(0, len(classes), (2, size))
    )
    positive = seed % 2 if len(classes) == 2 and not multilabel and seed % 4 else None
    return labels, scores, predicted, classes, positive


def summary(classes, positive=None, multilabel=False):
    return DataSummary("data", "", classes, positive, multilabel, 0, 0, {})


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_metrics_equal_scikit_learns(seed, multilabel):
    labels, scores, predicted, classes, positive = case(seed, [2, 3, 8, 60][seed // 6], multilabel)
    truth, called = (x > 0 if multilabel else np.eye(len(classes), dtype=bool)[x] for x in (labels, predicted))
    expected = reference(truth, scores, called, classes, positive)
    assert compute_metrics(labels, scores, predicted, classes, positive) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "data", [{}, {"classes": ("a", "b", "c")}, {"classes": ("a", "b", "c"), "multilabel": True, "positive": None}]
)
def test_stored_metrics_equal_scikit_learns_on_the_stored_predictions(tmp_path, data):
    results = invent(tmp_path, data=data, repeats=2)
    classes, trials = results.plan.data.classes, results.trials.set_index("trial")
    groups = results.predictions.groupby(["trial", "split"])
    assert len(groups) == 4
    for (trial, part), rows in groups:
        truth, called = (
            np.array([[c in x.split("|") for c in classes] for x in rows[k]]) for k in ("label", "predicted")
        )
        expected = reference(truth, np.stack(rows["scores"]), called, classes, 1 if len(classes) == 2 else None)
        assert {name: trials.loc[trial, f"{part}_{name}"] for name in expected} == pytest.approx(expected)
        assert (rows["label"] == rows["predicted"]).mean() == pytest.approx(expected["accuracy"])
        splits = results.splits.groupby(["repeat", "split"]).get_group((trials.loc[trial, "repeat"], part))
        assert set(rows["image"]) == set(splits["image"])


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_resample_scores_as_its_patients_images_written_out(seed, multilabel):
    labels, scores, predicted, classes, positive = case(seed, 90, multilabel)
    rows, groups = np.arange(10, 100), np.arange(120) // 3
    bootstrap = PatientBootstrap(summary(classes, positive, multilabel), groups, rows, seed)
    times = bootstrap._weights[groups[rows] - groups[rows[0]], 7].astype(int)
    drawn = np.repeat(np.arange(90), times)
    expected = compute_metrics(labels[drawn], scores[drawn], predicted[drawn], classes, positive)
    found = {name: bootstrap.resample(Scored(rows, labels, scores, predicted), name)[7] for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_is_the_most_sensitive_that_reaches_the_specificity(seed):
    rng = np.random.default_rng(seed)
    truth, wanted = np.arange(60) < 20, rng.choice([0.5, 0.9, 0.95, 1.0])
    scores = np.round(rng.normal(truth * 1.0), seed % 3)
    called = scores > choose_threshold(truth, scores, wanted)
    false, hits, _ = sk.roc_curve(truth, scores, drop_intermediate=False)
    assert 1 - called[~truth].mean() >= wanted - 1e-9
    assert called[truth].mean() == pytest.approx(hits[1 - false >= wanted - 1e-9].max())


def test_the_threshold_comes_from_validation_and_is_applied_to_the_test_set(tmp_path):
    results = invent(tmp_path, lambda cell, repeat, part: 4 if part == "val" else 0.5, repeats=1)
    trial = results.trials.iloc[0]
    test = results.predictions.query("split == 'test'")
    called = pd.Series(np.stack(test["scores"])[:, 1] > trial["clinical_threshold"], test.index)
    assert trial["test_threshold_sensitivity"] == pytest.approx(called[test["label"] == "spot"].mean())
    assert trial["test_threshold_specificity"] == pytest.approx(1 - called[test["label"] == "clear"].mean())
    assert trial["val_threshold_specificity"] >= 0.9 > trial["test_threshold_specificity"]


def by_patient(patients, labels, positives):
    labels, scores = np.array(labels), np.column_stack([1 - np.array(positives), positives])
    cases = Patients(np.array(patients), labels, summary(("no", "yes"), 1))
    return cases.metrics(np.arange(len(labels)), labels, scores, scores.argmax(1))


def test_a_patient_with_many_images_counts_once():
    found = by_patient([0, 1, 0, 0, 2, 2], [1, 1, 1, 1, 0, 0], [0.9, 0.2, 0.8, 0.4, 0.6, 0.1])
    assert (found["patient_sensitivity"], found["patient_specificity"], found["patient_auc"]) == (0.5, 1, 0.5)


def test_a_finding_in_one_slice_makes_the_patient_positive():
    found = by_patient([0, 0, 0, 1, 1, 2], [0, 0, 1, 0, 0, 0], [0.1, 0.1, 0.9, 0.6, 0.1, 0.4])
    assert (found["patient_sensitivity"], found["patient_specificity"], found["patient_auc"]) == (1, 0.5, 1)


def test_data_without_patient_ids_has_no_metrics_by_patient(tmp_path):
    trials = invent(tmp_path, data={"named": False}, repeats=1).trials
    assert trials["test_patient_auc"].isna().all() and trials["test_auc"].notna().all()
