"""Tests and intervals for a mean over repeats. docs/statistics.md gives the formulas."""

import bisect
import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri, stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MOST_REPEATS = 100
NO_SPREAD = 1e-12
_NORMAL_DEGREES = 200


@dataclass(frozen=True)
class Estimate:
    """A mean of `n` values. `shared` is the variance that all have in common, which more repeats do not reduce.

    It is either a multiple of `sd` squared or, with `shared_degrees`, an estimate of its own.
    """

    n: int
    mean: float
    sd: float
    shared: float = 0.0
    shared_degrees: int | None = None

    @classmethod
    def of_redrawn(cls, values: np.ndarray, test_to_train: float) -> "Estimate":
        """Nadeau and Bengio's correction, from "Inference for the Generalization Error"."""
        mean, sd = moments(values)
        return cls(len(values), mean, sd, test_to_train * sd**2)

    @classmethod
    def of_fixed(cls, values: np.ndarray, patients_variance: float, patients: int) -> "Estimate":
        """Repeats on one test set show nothing of the luck of its draw, so the bootstrap's variance is added."""
        degrees = max(patients - 1, 1)
        return cls(len(values), *moments(values), patients_variance * patients / degrees, degrees)

    @property
    def testable(self) -> bool:
        return self.sd > NO_SPREAD and math.isfinite(self.shared)

    @property
    def interval(self) -> tuple[float, float]:
        if not self.testable:
            return math.nan, math.nan
        half = float(stdtrit(self._degrees(self.n), 1 - ALPHA / 2)) * self._error(self.n)
        return max(self.mean - half, -1.0), min(self.mean + half, 1.0)  # No two scores lie further apart.

    def p(self, against: float = 0.0) -> float:
        """Two-sided."""
        if not self.testable:
            return math.nan
        return 2 * float(stdtr(self._degrees(self.n), -abs(self.mean - against) / self._error(self.n)))

    def detectable(self, alpha: float, n: int | None = None) -> float:
        """The smallest true mean that a test at `alpha` finds with probability `POWER`."""
        if not self.testable:
            return math.nan
        n = n or self.n
        return _noncentrality(int(min(self._degrees(n) + 1e-9, _NORMAL_DEGREES)), alpha) * self._error(n)

    def repeats_to_detect(self, difference: float, alpha: float, folds: int = 1) -> float:
        """Infinite if `MOST_REPEATS` would not do. Each repeat gives `folds` values."""
        if not self.testable:
            return math.nan
        options = range(1 if folds > 1 else 2, MOST_REPEATS + 1)
        first = bisect.bisect_left(options, True, key=lambda r: self.detectable(alpha, r * folds) <= difference)
        return options[first] if first < len(options) else math.inf

    def _error(self, n: int) -> float:
        return math.sqrt(self.sd**2 / n + self.shared)

    def _degrees(self, n: int) -> float:
        if self.shared_degrees is None:
            return n - 1
        own = self.sd**2 / n  # Welch–Satterthwaite.
        return (own + self.shared) ** 2 / (own**2 / (n - 1) + self.shared**2 / self.shared_degrees)


def moments(values: np.ndarray) -> tuple[float, float]:
    """One undefined value makes both undefined: the others alone would flatter."""
    mean = float(values.mean()) if len(values) else math.nan
    return mean, float(values.std(ddof=1)) if len(values) > 1 else math.nan


@functools.cache
def _noncentrality(degrees: int, alpha: float) -> float:
    """The test rejects when the mean, in standard errors, exceeds Z + t·S; this is the `POWER` quantile of that.

    It is taken on a grid because SciPy's own inverse does not return for one degree of freedom and a small alpha.
    """
    grid = (np.arange(200) + 0.5) / 200
    bar = stdtrit(degrees, 1 - alpha / 2) * np.sqrt(chdtri(degrees, grid) / degrees)
    return float(np.quantile(bar[:, None] + ndtri(grid), POWER))


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted p-values. NaN stands for a test that was not made, and stays."""
    made = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[made] = np.minimum(np.maximum.accumulate(p[made] * np.arange(len(made), 0, -1)), 1)
    return adjusted


def unpaired_p(first: np.ndarray, second: np.ndarray) -> float:
    """Student's t-test, which the papers use. It takes repeats that share their data for independent."""
    degrees = len(first) + len(second) - 2
    if min(len(first), len(second)) < 2:
        return math.nan
    pooled = math.sqrt((first.var() * len(first) + second.var() * len(second)) / degrees)
    if not pooled > NO_SPREAD:
        return math.nan
    error = pooled * math.sqrt(1 / len(first) + 1 / len(second))
    return 2 * float(stdtr(degrees, -abs(first.mean() - second.mean()) / error))
