"""Our metrics against scikit-learn's, and the clinical ones against worked cases."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from study.analysis.clinical import choose_threshold
from study.analysis.measurer import Measurer
from study.analysis.scored import Scored
from study.data.summary import DataSummary
from tests.analysis.invented import invent
from trainables.metrics import CLASS_METRICS, Measurement, compute_metrics


def reference(truth, scores, called, classes, positive=None, multilabel=False):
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
    found |= {m: np.mean([found[f"{m}_{name}"] for name in averaged] or np.nan) for m in CLASS_METRICS}
    if not multilabel:
        pair = truth.argmax(1), called.argmax(1)
        mcc = sk.matthews_corrcoef(*pair) if len(set(pair[0])) > 1 else np.nan
        return found | {"balanced_accuracy": sk.balanced_accuracy_score(*pair), "mcc": mcc}
    pairs = [(t, c) for t, c in zip(truth.T, called.T, strict=True) if t.any()]
    for name, metric in {"balanced_accuracy": sk.balanced_accuracy_score, "mcc": sk.matthews_corrcoef}.items():
        found[name] = np.mean([np.nan if t.all() else metric(t, c) for t, c in pairs] or np.nan)
    return found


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


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_metrics_equal_scikit_learns(seed, multilabel):
    labels, scores, predicted, classes, positive = case(seed, [2, 3, 8, 60][seed // 6], multilabel)
    truth, called = (x > 0 if multilabel else np.eye(len(classes), dtype=bool)[x] for x in (labels, predicted))
    expected = reference(truth, scores, called, classes, positive, multilabel)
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
        positive = 1 if len(classes) == 2 else None
        expected = reference(truth, np.stack(rows["scores"]), called, classes, positive, "multilabel" in data)
        assert {name: trials.loc[trial, f"{part}_{name}"] for name in expected} == pytest.approx(expected)
        assert (rows["label"] == rows["predicted"]).mean() == pytest.approx(expected["accuracy"])
        splits = results.splits.groupby(["repeat", "split"]).get_group((trials.loc[trial, "repeat"], part))
        assert set(rows["image"]) == set(splits["image"])


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_an_influence_is_what_one_more_copy_of_the_case_changes(seed, multilabel):
    *arrays, _, positive = case(seed, 30, multilabel)
    copies = 200

    def values(*extra):
        rows = np.append(np.arange(30 * copies) % 30, extra).astype(int)
        return Measurement(*(array[rows] for array in arrays), positive).values()

    changes = np.column_stack([(values(row) - values()) * copies for row in range(30)])
    np.testing.assert_allclose(Measurement(*arrays, positive).influences(), changes, rtol=0.01, atol=2e-4)


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_is_the_most_sensitive_that_reaches_the_specificity(seed):
    rng = np.random.default_rng(seed)
    truth, wanted = np.arange(60) < 20, rng.choice([0.5, 0.9, 0.95, 1.0])
    scores = np.round(rng.normal(truth * 1.0), seed % 3)
    called = scores > choose_threshold(truth, scores, "specificity", wanted)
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


def by_patient(patients, labels, positives, pooling="mean"):
    labels, scores = np.array(labels), np.column_stack([1 - np.array(positives), positives])
    scored = Scored(np.arange(len(labels)), labels, scores, scores.argmax(1))
    return Measurer(summary(("no", "yes"), 1), np.array(patients), pooling).by_name(scored)


def test_a_patient_with_many_images_counts_once():
    found = by_patient([0, 1, 0, 0, 2, 2], [1, 1, 1, 1, 0, 0], [0.9, 0.2, 0.8, 0.4, 0.6, 0.1])
    assert (found["patient_sensitivity"], found["patient_specificity"], found["patient_auc"]) == (0.5, 1, 0.5)


@pytest.mark.parametrize(("pooling", "expected"), [("max", (1, 0.5, 1)), ("mean", (0, 1, 0.5))])
def test_a_finding_in_one_slice_makes_the_patient_positive(pooling, expected):
    found = by_patient([0, 0, 0, 1, 1, 2], [0, 0, 1, 0, 0, 0], [0.1, 0.1, 0.9, 0.6, 0.1, 0.4], pooling)
    assert (found["patient_sensitivity"], found["patient_specificity"], found["patient_auc"]) == expected


def test_a_mixed_patient_changes_nothing_for_the_others():
    patients, positives = [0, 0, 0, 1, 1, 1], [0.9, 0.1, 0.1, 0.8, 0.7, 0.9]
    pure, mixed = (by_patient(patients, [0, 0, 0, 1, 1, last], positives) for last in (1, 0))
    assert pure["patient_specificity"] == 1
    assert all(mixed[name] == value for name, value in pure.items() if name.startswith("patient_"))


def test_data_without_patient_ids_has_no_metrics_by_patient(tmp_path):
    trials = invent(tmp_path, data={"named": False}, repeats=1).trials
    assert trials["test_patient_auc"].isna().all() and trials["test_auc"].notna().all()
