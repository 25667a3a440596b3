"""Classification metrics, as scikit-learn defines them, at a small part of its cost. Undefined ones are NaN.

Each metric is defined once, on counts of cases. A `Tally` does the counting: plainly for a score, or with weights
for a bootstrap.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

METRICS = ("accuracy", "precision", "sensitivity", "specificity", "f1", "auc", "average_precision")
CLASS_METRICS = METRICS[1:]


class Tally:
    """Counts each case once. A subclass may return arrays with a further last axis, such as one per resample."""

    def count(self, mask: np.ndarray) -> np.ndarray:
        """The number of cases in `mask`."""
        return mask.sum(0)

    def histogram(self, cases: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
        """The number of cases in each of `size` bins, where `cases[i]` falls into `bins[i]`."""
        return np.bincount(bins, minlength=size)

    def accumulate(self, counts: np.ndarray) -> np.ndarray:
        """Running sums over the bins. It may overwrite `counts`."""
        return counts.cumsum(0)


@dataclass(frozen=True)
class _Calls:
    """Which cases are of a class, and which were predicted to be."""

    truth: np.ndarray
    called: np.ndarray
    count: Callable[[np.ndarray], np.ndarray]


_OF_CALLS: dict[str, Callable[[_Calls], np.ndarray]] = {
    "precision": lambda c: c.count(c.truth & c.called) / c.count(c.called),
    "sensitivity": lambda c: c.count(c.truth & c.called) / c.count(c.truth),
    "specificity": lambda c: c.count(~c.truth & ~c.called) / c.count(~c.truth),
    "f1": lambda c: 2 * c.count(c.truth & c.called) / (c.count(c.truth) + c.count(c.called)),
}


class _Ranking:
    """One class against the rest. Both areas need only counts at each distinct score of a positive: a level."""

    def __init__(self, truth: np.ndarray, scores: np.ndarray, tally: Tally) -> None:
        self._tally = tally
        positives = truth.nonzero()[0]
        self._levels = np.unique(-scores[positives])
        bins = self._levels.searchsorted(-scores[positives])
        self._at_level = tally.histogram(positives, bins, len(self._levels))
        self._negatives = (~truth).nonzero()[0]
        self._negative_scores = -scores[self._negatives]

    def auc(self) -> np.ndarray:
        # A tie is counted from one side only, and so as half of a negative that scores higher.
        above = self._negatives_above("left", "right")
        pairs = self._at_level.sum(0).astype(float) * above[-1]
        return (pairs - np.einsum("l...,l...->...", self._at_level, above[:-1])) / pairs

    def average_precision(self) -> np.ndarray:
        hits = self._tally.accumulate(self._at_level.copy())
        precision = hits / np.maximum(hits + self._negatives_above("left")[:-1], 1)
        return (self._at_level * precision).sum(0, dtype=float) / self._at_level.sum(0)

    def _negatives_above(self, *sides: Literal["left", "right"]) -> np.ndarray:
        """For each level, summed over `sides`; only `left` includes ties. A last row counts all negatives."""
        bins = np.concatenate([self._levels.searchsorted(self._negative_scores, side) for side in sides])
        cases = np.concatenate([self._negatives] * len(sides))
        return self._tally.accumulate(self._tally.histogram(cases, bins, len(self._levels) + 1))


_OF_RANKING = {"auc": _Ranking.auc, "average_precision": _Ranking.average_precision}


def metric_names(classes: Sequence[str]) -> list[str]:
    """The overall metrics, and then each class's own, such as `auc_malignant`."""
    return list(_names(tuple(classes)))


@functools.cache
def _names(classes: tuple[str, ...]) -> tuple[str, ...]:
    return *METRICS, *(f"{metric}_{name}" for name in classes for metric in CLASS_METRICS)


def compute_metrics(
    labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray, classes: Sequence[str], positive: int | None
) -> dict[str, float]:
    """Every metric by name.

    `labels` and `predicted` are class indices, or (cases, classes) of 0 and 1; `scores` is (cases, classes). An overall
    metric is the positive class's when that is one of two, and otherwise the macro average over the classes in
    `labels`. An average with an undefined part is undefined: leaving out the precision of a class that is never
    predicted would overrate the model.
    """
    tally = Tally()
    truth, called = indicators(labels, len(classes)), indicators(predicted, len(classes))
    calls = _Calls(truth, called, tally.count)
    rankings = [_Ranking(truth[:, k], scores[:, k], tally) for k in range(len(classes))]
    with np.errstate(invalid="ignore"):
        rows = [metric(calls) for metric in _OF_CALLS.values()]
        rows += [np.array([metric(ranking) for ranking in rankings]) for metric in _OF_RANKING.values()]
    table = np.array(rows)
    averaged = _averaged_classes(truth, positive, labels.ndim == 2)
    overall = table[:, averaged].mean(1) if len(averaged) else np.full(len(table), np.nan)
    values = [_accuracy(truth, called, tally), *overall, *table.T.ravel()]
    return dict(zip(metric_names(classes), map(float, values), strict=True))


def compute_metric(
    metric: str,
    tally: Tally,
    labels: np.ndarray,
    scores: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    positive: int | None,
) -> np.ndarray:
    """One of the values of `compute_metrics`, with the cases counted by `tally`."""
    truth, called = indicators(labels, len(classes)), indicators(predicted, len(classes))
    if metric in METRICS:
        averaged = _averaged_classes(truth, positive, labels.ndim == 2)
    else:
        own, kind = divmod(metric_names(classes).index(metric) - len(METRICS), len(CLASS_METRICS))
        averaged, metric = np.array([own]), CLASS_METRICS[kind]
    with np.errstate(invalid="ignore", divide="ignore"):
        if metric == "accuracy":
            return _accuracy(truth, called, tally)
        if metric in _OF_RANKING:
            return np.mean([_OF_RANKING[metric](_Ranking(truth[:, k], scores[:, k], tally)) for k in averaged], 0)
        return np.mean([_OF_CALLS[metric](_Calls(truth[:, k], called[:, k], tally.count)) for k in averaged], 0)


def _accuracy(truth: np.ndarray, called: np.ndarray, tally: Tally) -> np.ndarray:
    is_right = (truth == called).all(1)
    return tally.count(is_right) / tally.count(np.ones_like(is_right))


def _averaged_classes(truth: np.ndarray, positive: int | None, multilabel: bool) -> np.ndarray:
    if positive is not None and truth.shape[1] == 2 and not multilabel:
        return np.array([positive])
    return np.flatnonzero(truth.any(0))


def indicators(labels: np.ndarray, classes: int) -> np.ndarray:
    """(cases, classes) of booleans, from class indices or from multi-label rows."""
    # Stored by column, since NumPy sums along a short row many times more slowly than down a long column.
    return labels.astype(bool, order="F") if labels.ndim == 2 else (np.arange(classes)[:, None] == labels).T
