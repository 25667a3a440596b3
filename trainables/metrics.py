"""Classification metrics, as scikit-learn defines them, at a small part of its cost. Undefined ones are NaN.

A metric also has an influence for each case: its derivative by that case's weight. Intervals are computed from these.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

CLASS_METRICS = ("precision", "sensitivity", "specificity", "f1", "auc", "average_precision")
METRICS = ("accuracy", *CLASS_METRICS, "balanced_accuracy", "mcc")

_STEP = 1e-20


@dataclass(frozen=True)
class _Counts:
    """By class, the cases that are of it, are predicted to be, and both; then those with every label right, and all."""

    truth: np.ndarray
    called: np.ndarray
    hits: np.ndarray
    right: np.ndarray
    total: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "_Counts":
        """From all of them in one array."""
        truth, called, hits = rows[:-2].reshape(3, -1, rows.shape[1])
        return cls(truth, called, hits, rows[-2:-1], rows[-1:])


_OF_CLASS_COUNTS: dict[str, Callable[[_Counts], np.ndarray]] = {
    "precision": lambda c: c.hits / c.called,
    "sensitivity": lambda c: c.hits / c.truth,
    "specificity": lambda c: 1 - (c.called - c.hits) / (c.total - c.truth),
    "f1": lambda c: 2 * c.hits / (c.truth + c.called),
}


def _mcc(counts: _Counts, multilabel: bool) -> np.ndarray:
    """Matthews' correlation; on multi-label data, each class's. It is 0 if the prediction is always the same."""
    c = counts
    terms = (c.total * c.hits - c.truth * c.called, c.truth * (c.total - c.truth), c.called * (c.total - c.called))
    both, of_truth, of_calls = terms if multilabel else (term.sum(0, keepdims=True) for term in terms)
    correlation = np.where(of_calls.real > 0.5, both / np.sqrt(of_truth * of_calls), 0)
    return np.where(of_truth.real > 0.5, correlation, np.nan)


class _Ranking:
    """Each class against the rest. Arrays are (classes, levels), where a level is a distinct score, highest first."""

    def __init__(self, truth: np.ndarray, scores: np.ndarray) -> None:
        starts = np.arange(len(truth))[:, None] * truth.shape[1]
        order = np.argsort(-scores) + starts
        ranked = scores.take(order)
        is_new = np.zeros(truth.shape, bool)
        is_new[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
        self._truth = truth
        self._level = np.empty(truth.shape, np.intp)
        self._level.ravel()[order] = is_new.cumsum(1) + starts
        cases = np.bincount(self._level.ravel(), minlength=truth.size).reshape(truth.shape)
        self._positives = np.bincount(self._level[truth], minlength=truth.size).reshape(truth.shape)
        self._hits, self._called = self._positives.cumsum(1), cases.cumsum(1)
        self._all_positives = self._hits[:, -1:]
        self._all_negatives = truth.shape[1] - self._all_positives
        # The share of the negatives that score lower. A tie counts as half.
        self._beaten = 1 - (self._called - self._hits - (cases - self._positives) / 2) / self._all_negatives
        self._precision = self._hits / self._called
        self.auc = self._mean_of_positives(self._beaten)
        self.average_precision = self._mean_of_positives(self._precision)

    def auc_influence(self) -> np.ndarray:
        """DeLong's placement values, centred and scaled."""
        beating = (self._hits - self._positives / 2) / self._all_positives
        return self._by_case(
            (self._beaten - self.auc) / self._all_positives, (beating - self.auc) / self._all_negatives
        )

    def average_precision_influence(self) -> np.ndarray:
        """A case also moves the precision at each positive that scores no higher."""
        weights = self._positives / self._called
        gain, loss = (terms[:, ::-1].cumsum(1)[:, ::-1] for terms in (weights, weights * self._precision))
        return self._by_case(self._precision - self.average_precision + gain - loss, -loss) / self._all_positives

    def _mean_of_positives(self, by_level: np.ndarray) -> np.ndarray:
        return (self._positives * by_level).sum(1, keepdims=True) / self._all_positives

    def _by_case(self, of_positive: np.ndarray, of_negative: np.ndarray) -> np.ndarray:
        return np.where(self._truth, of_positive.take(self._level), of_negative.take(self._level))


class Measurement:
    """The metrics of one set of predictions, in the order of `metric_names`.

    `labels` and `predicted` are class indices, or (cases, classes) of 0 and 1; `scores` is (cases, classes). An overall
    metric is the positive class's when that is one of two, and otherwise the macro average over the classes in
    `labels`. An average with an undefined part is undefined: leaving out the precision of a class that is never
    predicted would overrate the model.
    """

    def __init__(self, labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray, positive: int | None) -> None:
        truth, called = (indicators(given, scores.shape[1]).T for given in (labels, predicted))
        self._multilabel = labels.ndim == 2
        self._masks = np.ones((3 * len(truth) + 2, len(labels)), bool)
        np.concatenate([truth, called, truth & called, (truth == called).all(0, keepdims=True)], out=self._masks[:-1])
        self._counts = self._masks.sum(1, keepdims=True).astype(float)
        is_present = self._counts[: len(truth), 0] > 0
        self._present = is_present.nonzero()[0]
        self._averaged = averaged_classes(is_present, positive, self._multilabel)
        with np.errstate(invalid="ignore", divide="ignore"):
            self._ranking = _Ranking(truth, np.ascontiguousarray(scores.T))

    def values(self) -> np.ndarray:
        return self._table(_Counts.of(self._counts), self._ranking.auc, self._ranking.average_precision)[:, 0]

    def influences(self) -> np.ndarray:
        """(metrics, cases). The row of an undefined metric has no meaning."""
        # If a case gains a tiny imaginary weight, a formula's imaginary part is its derivative times that weight.
        moved = np.empty(self._masks.shape, complex)
        moved.real, moved.imag = self._counts, _STEP * self._masks
        with np.errstate(invalid="ignore", divide="ignore"):
            areas = self._ranking.auc_influence(), self._ranking.average_precision_influence()
        return self._table(_Counts.of(moved), *areas, part=lambda found: found.imag / _STEP)

    @np.errstate(invalid="ignore", divide="ignore")
    def _table(self, counts: _Counts, *areas: np.ndarray, part: Callable = np.real) -> np.ndarray:
        """A row for each metric, from `part` of each formula's result."""
        of_counts = {name: part(formula(counts)) for name, formula in _OF_CLASS_COUNTS.items()}
        by_class = np.array([*of_counts.values(), *areas]).swapaxes(0, 1)
        recall, mcc = of_counts["sensitivity"], part(_mcc(counts, self._multilabel))
        if self._multilabel:
            recall, mcc = (recall + of_counts["specificity"]) / 2, mcc[self._present]
        overall = [part(counts.right / counts.total), _mean(by_class[self._averaged])]
        overall += [_mean(recall[self._present])[None], _mean(mcc)[None]]
        return np.concatenate([*overall, by_class.reshape(-1, by_class.shape[2])])


def _mean(rows: np.ndarray) -> np.ndarray:
    """NaN if there is no row."""
    return rows.sum(0) / len(rows)


def metric_names(classes: Sequence[str]) -> list[str]:
    """The overall metrics, and then each class's own, such as `auc_malignant`."""
    return list(_names(tuple(classes)))


@functools.cache
def _names(classes: tuple[str, ...]) -> tuple[str, ...]:
    return *METRICS, *(f"{metric}_{name}" for name in classes for metric in CLASS_METRICS)


def compute_metrics(
    labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray, classes: Sequence[str], positive: int | None
) -> dict[str, float]:
    """Every metric by name. See `Measurement`."""
    if not len(labels):
        return dict.fromkeys(metric_names(classes), np.nan)
    values = Measurement(labels, scores, predicted, positive).values()
    return dict(zip(metric_names(classes), values.tolist(), strict=True))


def averaged_classes(is_present: np.ndarray, positive: int | None, multilabel: bool) -> np.ndarray:
    """The classes that an overall metric is the mean of."""
    if positive is not None and len(is_present) == 2 and not multilabel:
        return np.array([positive])
    return is_present.nonzero()[0]


def indicators(labels: np.ndarray, classes: int) -> np.ndarray:
    """(cases, classes) of booleans, from class indices or from multi-label rows."""
    # Stored by column, since NumPy sums along a short row many times more slowly than down a long column.
    return labels.astype(bool, order="F") if labels.ndim == 2 else (np.arange(classes)[:, None] == labels).T
