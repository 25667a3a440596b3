"""What clinical papers report: a threshold that is fixed on validation, and each patient as one case."""

import math

import numpy as np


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
