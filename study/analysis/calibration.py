"""Whether predicted probabilities can be taken at their word: Brier score, calibration slope and intercept."""

import functools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from study.analysis.evidence import Score
from study.analysis.measurer import Family, Measurer
from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.analysis.scored_sets import ScoredSet
from study.analysis.temperature import fit_temperature, logits_of, scaled
from study.config.metric_names import CALIBRATION_METRICS, SCALED
from study.data.summary import DataSummary
from trainables.metrics import indicators

_LARGEST_INTERCEPT = 100


@dataclass(frozen=True)
class Calibration:
    """One cell's on one set of cases. `temperatures` has each trial's, by repeat."""

    scored: ScoredSet
    temperatures: dict[int, float]

    def scaled_trials(self) -> dict[int, Scored]:
        multilabel = self.scored.data.multilabel
        return {
            repeat: replace(own, scores=scaled(own.scores, self.temperatures[repeat], multilabel))
            for repeat, own in self.scored.trials.items()
        }

    @functools.cached_property
    def scores(self) -> dict[str, Score]:
        """`CALIBRATION_METRICS`, as trained and after temperature scaling."""
        scored, data = self.scored, self.scored.data
        found = scored.scores(scored.trials, _Measurer(data, is_scaled=False))
        found |= scored.scores(self.scaled_trials(), _Measurer(data, is_scaled=True))
        # Like scikit-learn's, the Brier score of three classes or more is the sum over them.
        if len(data.classes) > 2 and not data.multilabel:
            for name in ("brier", f"{SCALED}brier"):
                found[name] = Score(*(min(len(data.classes) * number, 2) for number in found[name]))
        return found


def calibrations(results: Outcomes, sets: Iterable[ScoredSet]) -> Iterator[Calibration]:
    """Of those `sets` whose method gives probabilities."""
    from study.config.params import find_method  # It imports PyTorch.

    @functools.cache
    def temperatures(cell: str) -> dict[int, float]:
        return {repeat: fit_temperature(trial.scored["val"]) for repeat, trial in results.finished[cell].items()}

    for scored in sets:
        if find_method(scored.cell.params["method"]).gives_probabilities:
            yield Calibration(scored, temperatures(scored.cell.id))


def judged_class(data: DataSummary) -> int | None:
    """The class whose probability is judged: the positive one, or the second of two."""
    return 1 if data.positive is None and len(data.classes) == 2 and not data.multilabel else data.positive


def events(scored: Scored, data: DataSummary) -> tuple[np.ndarray, np.ndarray]:
    """What happened, and the probability that it was given. Both are (cases, events).

    The event is the `judged_class`. Without one, it is each finding of multi-label data, or else that the likeliest
    class is right.
    """
    truth = indicators(scored.labels, len(data.classes))
    if (judged := judged_class(data)) is not None:
        return truth[:, [judged]], scored.scores[:, [judged]]
    if data.multilabel:
        return truth, scored.scores
    likeliest = scored.scores.argmax(1, keepdims=True)
    return np.take_along_axis(truth, likeliest, 1), np.take_along_axis(scored.scores, likeliest, 1)


def net_benefit(truth: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Of acting at or above each threshold: the share of true positives, less that of false ones times its odds."""
    true, false = (
        len(own) - np.searchsorted(np.sort(own), thresholds) for own in (probabilities[truth], probabilities[~truth])
    )
    return (true - false * thresholds / (1 - thresholds)) / len(truth)


class _Measurer(Measurer):
    """Measures `CALIBRATION_METRICS`. If the predictions are scaled, their names say so."""

    def __init__(self, data: DataSummary, is_scaled: bool) -> None:
        super().__init__(data, None, "mean")
        self._names = [SCALED * is_scaled + name for name in CALIBRATION_METRICS]

    def families(self, scored: Scored) -> Iterator[Family]:
        yield Family(self._names, _Measures(scored, self._data), scored.cases)


class _Measures:
    """The Brier score is the mean over classes here, which keeps it between 0 and 1 for its interval."""

    def __init__(self, scored: Scored, data: DataSummary) -> None:
        errors = np.square(scored.scores - indicators(scored.labels, len(data.classes))).mean(1)
        truth, probabilities = events(scored, data)
        logits = logits_of(probabilities)
        self._parts = [
            (errors.mean(), (errors - errors.mean()) / len(errors)),
            _slope(truth, logits),
            _intercept(truth, logits),
        ]

    def values(self) -> np.ndarray:
        return np.array([value for value, _ in self._parts])

    def influences(self) -> np.ndarray:
        return np.array([influence for _, influence in self._parts])


def _slope(truth: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """Of a logistic regression on the logits, with each case's influence. It has none if they separate the outcomes."""
    from sklearn.linear_model import LogisticRegression

    happened, others = logits[truth], logits[~truth]
    if not (happened.size and others.size and happened.min() < others.max() and others.min() < happened.max()):
        return np.nan, np.zeros(len(truth))
    spread = logits.std()
    standard = (logits - logits.mean()) / spread
    with warnings.catch_warnings(action="ignore"):  # Near separation the solver warns, and the interval is wide.
        fitted = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(
            standard.reshape(-1, 1), truth.ravel()
        )
    slope = fitted.coef_.item()
    expected = expit(fitted.intercept_.item() + slope * standard)
    weights = expected * (1 - expected)
    centred = standard - np.average(standard, weights=weights)
    return slope / spread, (centred * (truth - expected)).sum(1) / (weights * centred**2).sum() / spread


def _intercept(truth: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """Calibration in the large: what must be added to the logits for the mean probability to be right."""
    from scipy.optimize import brentq

    if truth.all() or not truth.any():
        return np.nan, np.zeros(len(truth))
    shift = brentq(lambda shift: (expit(logits + shift) - truth).sum(), -_LARGEST_INTERCEPT, _LARGEST_INTERCEPT)
    expected = expit(logits + shift)
    return shift, (truth - expected).sum(1) / (expected * (1 - expected)).sum()
