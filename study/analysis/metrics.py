"""Classification metrics, as scikit-learn defines them, at a small part of its cost. Undefined ones are NaN."""

import functools
from collections.abc import Sequence

import numpy as np

METRICS = ("accuracy", "precision", "sensitivity", "specificity", "f1", "auc", "average_precision")
CLASS_METRICS = METRICS[1:]
THRESHOLD_METRICS = ("threshold_sensitivity", "threshold_specificity")


def metric_names(classes: Sequence[str]) -> list[str]:
    return list(_names(tuple(classes)))


@functools.cache
def _names(classes: tuple[str, ...]) -> tuple[str, ...]:
    return *METRICS, *(f"{metric}_{name}" for name in classes for metric in CLASS_METRICS)


def clinical_names() -> list[str]:
    """Metrics at the threshold chosen on validation, and with each patient as one case."""
    return [*THRESHOLD_METRICS, *(f"patient_{name}" for name in METRICS)]


def compute_metrics(
    labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray, classes: Sequence[str], positive: int | None
) -> dict[str, float]:
    """`labels` and `predicted` are class indices, or (images, classes) of 0 and 1; `scores` is (images, classes).

    The plain names are the positive class's when it is one of two, and else macro averages over the classes
    that occur in `labels`. An average with an undefined part is undefined: leaving out the precision of a class
    that is never predicted would flatter the model.
    """
    truth, called = indicators(labels, len(classes)), indicators(predicted, len(classes))
    hits, actual, calls = (truth & called).sum(0), truth.sum(0), called.sum(0)
    negatives = len(labels) - actual
    with np.errstate(invalid="ignore"):
        counted = [hits / calls, hits / actual, (negatives - calls + hits) / negatives, 2 * hits / (actual + calls)]
    ranked = np.array([_ranking(truth[:, k], scores[:, k]) for k in range(len(classes))]).T
    table = np.array([*counted, *ranked])

    averaged = headline_classes(truth, positive, labels.ndim == 2)
    overall = table[:, averaged].mean(1) if len(averaged) else np.full(len(table), np.nan)
    values = [(truth == called).all(1).mean(), *overall, *table.T.ravel()]
    return dict(zip(metric_names(classes), map(float, values), strict=True))


def headline_classes(truth: np.ndarray, positive: int | None, multilabel: bool) -> np.ndarray:
    """The classes whose mean a plain metric's name stands for."""
    if positive is not None and truth.shape[1] == 2 and not multilabel:
        return np.array([positive])
    return np.flatnonzero(truth.any(0))


def metric_classes(
    metric: str, truth: np.ndarray, classes: Sequence[str], positive: int | None, multilabel: bool
) -> tuple[str, np.ndarray]:
    """Which of `METRICS` a name stands for, and the classes that it averages."""
    if metric in METRICS:
        return metric, headline_classes(truth, positive, multilabel)
    k, kind = divmod(metric_names(classes).index(metric) - len(METRICS), len(CLASS_METRICS))
    return CLASS_METRICS[kind], np.array([k])


def indicators(labels: np.ndarray, classes: int) -> np.ndarray:
    """(images, classes) of booleans, from class indices or from multi-label rows."""
    # Stored a class at a time, since NumPy sums along a short row many times more slowly than down a long one.
    return labels.astype(bool, order="F") if labels.ndim == 2 else (np.arange(classes)[:, None] == labels).T


def threshold_counts(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each distinct score, from the highest down, after a leading 0."""
    order = (-scores).argsort()
    ranked, hits, ends = scores[order], np.zeros(len(order) + 1, int), np.ones(len(order) + 1, bool)
    truth[order].cumsum(out=hits[1:])
    ends[1:-1] = ranked[1:] != ranked[:-1]
    calls = ends.nonzero()[0]
    return hits[calls], calls - hits[calls]


def _ranking(truth: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and average precision."""
    if not truth.any():
        return np.nan, np.nan
    hits, false = threshold_counts(truth, scores)
    average_precision = (hits[1:] - hits[:-1]) @ (hits[1:] / (hits + false)[1:]) / hits[-1]
    area = (false[1:] - false[:-1]) @ (hits[1:] + hits[:-1]) / (2 * hits[-1] * false[-1]) if false[-1] else np.nan
    return area, average_precision
