"""Temperature scaling: one number, fitted on validation, by which a model's logits are divided."""

import numpy as np
from scipy.special import expit, logit, softmax, xlogy

from study.analysis.scored import Scored
from trainables.metrics import indicators

_LOWEST, _HIGHEST = 0.02, 1000.0
_EPSILON = np.finfo(float).eps


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    """Finite, even for a probability of 0 or 1."""
    return logit(probabilities.astype(float).clip(_EPSILON, 1 - _EPSILON))


def scaled(probabilities: np.ndarray, temperature: float, multilabel: bool) -> np.ndarray:
    """(cases, classes). A temperature above 1 makes them less confident. The predicted classes stay the same."""
    if multilabel:
        return expit(logits_of(probabilities) / temperature)
    return softmax(np.log(probabilities.astype(float).clip(_EPSILON)) / temperature, axis=1)


def fit_temperature(val: Scored) -> float:
    """The temperature with the least log loss.

    The targets are smoothed by one case of each class, much as in Platt scaling. Otherwise a small validation set
    without an error would drive every probability to 0 or 1.
    """
    from scipy.optimize import minimize_scalar

    labels, probabilities = val.labels, val.scores
    multilabel, (cases, classes) = labels.ndim == 2, probabilities.shape
    targets = (cases * indicators(labels, classes) + 1) / (cases + (2 if multilabel else classes))

    def loss(log_temperature: float) -> float:
        found = scaled(probabilities, np.exp(log_temperature), multilabel)
        absent = xlogy(1 - targets, (1 - found).clip(_EPSILON)).sum() if multilabel else 0
        return -xlogy(targets, found.clip(np.finfo(float).tiny)).sum() - absent

    return float(np.exp(minimize_scalar(loss, bounds=np.log([_LOWEST, _HIGHEST]), method="bounded").x))
