"""The test cases that a trial got most confidently wrong. The gallery shows them."""

import numpy as np

from trainables.metrics import indicators

_MOST = 16


def worst_mistakes(labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their rows, the worst first, and the class to explain in each: the one called, or the finding most missed."""
    truth, called = (indicators(values, scores.shape[1]) for values in (labels, predicted))
    misses = np.where(truth != called, np.abs(truth - scores), -1)
    rows = np.argsort(-misses.max(1), kind="stable")[:_MOST]
    rows = rows[misses[rows].max(1) >= 0]
    return rows, predicted[rows] if predicted.ndim == 1 else misses[rows].argmax(1)
