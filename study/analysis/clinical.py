"""What clinical papers report: a threshold that is fixed on validation, and each patient as one case."""

import math

import numpy as np
import pandas as pd

from study.config.metric_names import THRESHOLD_METRICS
from study.data.summary import DataSummary
from trainables.metrics import METRICS, compute_metrics, indicators


def choose_threshold(truth: np.ndarray, scores: np.ndarray, specificity: float) -> float | None:
    """The most sensitive threshold that reaches `specificity`; a score above it is positive. None without negatives."""
    negatives = np.sort(scores[~truth])
    if not len(negatives):
        return None
    last_cleared = negatives[max(math.ceil(round(specificity * len(negatives), 9)), 1) - 1]
    # Midway to the next score, so that rounding on another machine moves no image across it.
    higher = scores[scores > last_cleared]
    middle = (last_cleared + higher.min()) / 2 if len(higher) else last_cleared
    return float(middle if middle < higher.min(initial=np.inf) else last_cleared)


def threshold_metrics(truth: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, float]:
    called = scores > threshold
    shares = (float(right.mean()) if len(right) else math.nan for right in (called[truth], ~called[~truth]))
    return dict(zip(THRESHOLD_METRICS, shares, strict=True))


def patient_codes(patients: pd.Series) -> np.ndarray | None:
    """An image without a patient is a case of its own. Data that names no patients has no cases."""
    codes, names = pd.factorize(patients)
    return np.where(codes < 0, len(names) + np.arange(len(codes)), codes) if len(names) else None


class Patients:
    """Makes one case of each patient's images. `codes` has each image's patient, and `labels` its label.

    Images vote on the label and the prediction, and their scores are averaged. But where a finding shows in only
    some of a patient's images, as a nodule does in CT slices, the patient has it if any image does, and the
    highest score stands.
    """

    def __init__(self, codes: np.ndarray, labels: np.ndarray, data: DataSummary) -> None:
        self._codes = codes
        self._data = data
        binary = data.positive is not None and len(data.classes) == 2
        self._any = data.multilabel or (binary and len(np.unique(2 * codes + labels)) > len(np.unique(codes)))
        self._parts: dict[bytes, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def metrics(
        self, rows: np.ndarray, labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray
    ) -> dict[str, float]:
        data = self._data
        if (key := rows.tobytes()) not in self._parts:  # Every cell of a repeat has the same rows.
            order = np.argsort(self._codes[rows])
            starts = np.flatnonzero(np.diff(self._codes[rows][order], prepend=-1))
            self._parts[key] = order, starts, self._votes(labels[order], starts)
        order, starts, truth = self._parts[key]
        called = self._votes(predicted[order], starts)
        if data.multilabel:
            cases = truth > 0, np.maximum.reduceat(scores[order], starts), called > 0
        elif self._any:
            k = data.positive or 0
            pooled = np.minimum.reduceat(scores[order], starts)
            pooled[:, k] = np.maximum.reduceat(scores[order, k], starts)
            cases = np.where(truth[:, k] > 0, k, 1 - k), pooled, np.where(called[:, k] > 0, k, 1 - k)
        else:
            pooled = np.add.reduceat(scores[order], starts) / truth.sum(1, keepdims=True)
            leading = called == called.max(1, keepdims=True)
            cases = truth.argmax(1), pooled, np.where(leading, pooled, -np.inf).argmax(1)
        values = compute_metrics(*cases, data.classes, data.positive)
        return {f"patient_{name}": values[name] for name in METRICS}

    def _votes(self, labels: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(indicators(labels, len(self._data.classes)), starts, dtype=int)
