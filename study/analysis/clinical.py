"""What clinical papers report: a threshold that is fixed on validation, and each patient as one case."""

import math

import numpy as np
import pandas as pd

from study.analysis.scored import Scored
from study.data.summary import DataSummary
from trainables.metrics import indicators


def choose_threshold(truth: np.ndarray, scores: np.ndarray, metric: str, target: float) -> float | None:
    """The threshold at which `metric`, sensitivity or specificity, reaches `target` and the other is highest.

    A score above it is positive. None if `metric` is undefined.
    """
    if metric == "specificity":
        return _for_specificity(truth, scores, target)
    if (mirrored := _for_specificity(~truth, -scores, target)) is None:
        return None
    threshold = scores.dtype.type(-mirrored)
    return float(np.nextafter(threshold, -np.inf) if threshold in scores else threshold)


def _for_specificity(truth: np.ndarray, scores: np.ndarray, specificity: float) -> float | None:
    negatives = np.sort(scores[~truth])
    if not len(negatives):
        return None
    last_cleared = negatives[max(math.ceil(round(specificity * len(negatives), 9)), 1) - 1]
    # Midway to the next score, so that rounding on another machine moves no image across it.
    higher = scores[scores > last_cleared]
    middle = (last_cleared + higher.min()) / 2 if len(higher) else last_cleared
    return float(middle if middle < higher.min(initial=np.inf) else last_cleared)


class AtThreshold:
    """The sensitivity and the specificity of the calls `above`, in the manner of a `Measurement`."""

    def __init__(self, truth: np.ndarray, above: np.ndarray) -> None:
        self._among = np.array([truth, ~truth])
        self._right = self._among & (above == truth)

    @np.errstate(invalid="ignore")
    def values(self) -> np.ndarray:
        return self._right.sum(1) / self._among.sum(1)

    def influences(self) -> np.ndarray:
        return (self._right - self.values()[:, None] * self._among) / self._among.sum(1, keepdims=True)


def patient_codes(patients: pd.Series) -> np.ndarray | None:
    """An image without a patient is a case of its own. Data that names no patients has no cases."""
    codes, names = pd.factorize(patients)
    return np.where(codes < 0, len(names) + np.arange(len(codes)), codes) if len(names) else None


class Patients:
    """Makes one case of each patient's images, from those images alone. `codes` has each image's patient.

    A patient has a finding, or the positive class, if any image does; otherwise the label of most images. With
    `pooling` `mean`, scores are averaged and the images vote on the prediction. With `max`, a finding or the positive
    class is predicted if it is in any image, and its highest score stands.
    """

    def __init__(self, codes: np.ndarray, data: DataSummary, pooling: str) -> None:
        self._codes = codes
        self._data = data
        self._pooling = pooling
        self._layouts: dict[bytes, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def pool(self, images: Scored) -> Scored:
        """A row per patient, whose `cases` is one of the patient's images."""
        order, starts, labels = self._layout(images)
        scores, votes = images.scores[order], self._votes(images.predicted[order], starts)
        sizes = np.diff(starts, append=len(order))[:, None]
        if self._pooling == "mean":
            pooled = np.add.reduceat(scores, starts) / sizes
            predicted = 2 * votes + (pooled > 0.5) > sizes if self._data.multilabel else _winner(votes, pooled)
        elif self._data.multilabel:
            pooled, predicted = np.maximum.reduceat(scores, starts), votes > 0
        else:
            highest_first = np.lexsort((-scores[:, self._data.positive], self._codes[images.cases[order]]))
            pooled = scores[highest_first[starts]]
            predicted = self._positive_if_any(votes, _winner(votes, pooled))
        return Scored(images.cases[order[starts]], labels, pooled, predicted)

    def _layout(self, images: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order that sorts the images by patient, where each patient starts in it, and each patient's label."""
        if (key := images.cases.tobytes()) not in self._layouts:  # Every cell of a repeat has the same cases.
            codes = self._codes[images.cases]
            order = np.argsort(codes, kind="stable")
            starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
            votes = self._votes(images.labels[order], starts)
            labels = votes > 0 if self._data.multilabel else self._positive_if_any(votes, votes.argmax(1))
            self._layouts[key] = order, starts, labels
        return self._layouts[key]

    def _votes(self, labels: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(indicators(labels, len(self._data.classes)), starts, dtype=int)

    def _positive_if_any(self, votes: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        positive = self._data.positive
        return otherwise if positive is None else np.where(votes[:, positive] > 0, positive, otherwise)


def _winner(votes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The class with the most votes. The scores break a tie."""
    return np.where(votes == votes.max(1, keepdims=True), scores, -np.inf).argmax(1)
