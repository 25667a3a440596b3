"""Tests and intervals for a mean over repeats. docs/statistics.md gives the formulas."""

import bisect
import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MOST_REPEATS = 100
NO_SPREAD = 1e-12
_NORMAL_DEGREES = 200
_LARGE_CRITICAL_VALUE = 200


@dataclass(frozen=True)
class Estimate:
    """A mean of `n` values. `shared` is the variance that they have in common, which more repeats do not reduce.

    It is either a multiple of `sd` squared, or a separate estimate with `shared_degrees` degrees of freedom.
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
        half = float(_half_width(self._degrees(self.n), self._error(self.n)))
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
        return float(_standard_error(n, self.sd, self.shared))

    def _degrees(self, n: int) -> float:
        if self.shared_degrees is None:
            return n - 1
        own = self.sd**2 / n  # Welch–Satterthwaite.
        return (own + self.shared) ** 2 / (own**2 / (n - 1) + self.shared**2 / self.shared_degrees)


def redrawn_half_width(n: np.ndarray, sd: np.ndarray, test_to_train: np.ndarray) -> np.ndarray:
    """Half the interval of `Estimate.of_redrawn`, for many means at once. NaN where there is no interval."""
    sd = np.where(sd > NO_SPREAD, sd, np.nan)
    return _half_width(n - 1, _standard_error(n.clip(1), sd, test_to_train * sd**2))


def _standard_error(n: float | np.ndarray, sd: float | np.ndarray, shared: float | np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(sd) / n + shared)


def _half_width(degrees: float | np.ndarray, error: float | np.ndarray) -> np.ndarray:
    return stdtrit(degrees, 1 - ALPHA / 2) * error


def moments(values: np.ndarray) -> tuple[float, float]:
    """The mean and s.d. Both are undefined if any value is, since leaving it out would bias them."""
    mean = float(values.mean()) if len(values) else math.nan
    return mean, float(values.std(ddof=1)) if len(values) > 1 else math.nan


@functools.cache
def _noncentrality(degrees: int, alpha: float) -> float:
    """The true mean, in standard errors, at which a two-sided t-test at `alpha` has the power `POWER`."""
    from scipy import optimize, stats

    critical = stats.t.isf(alpha / 2, degrees)
    if critical > _LARGE_CRITICAL_VALUE:
        # The noncentral t does not converge out here, where the mean's own error no longer matters beside the s.d.'s.
        return critical * math.sqrt(stats.chi2.ppf(POWER, degrees) / degrees)
    return optimize.brentq(lambda shift: stats.nct.sf(critical, degrees, shift) - POWER, 0, 2 * critical + 1, xtol=1e-4)


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted p-values. NaN marks a test that was not made, and is kept."""
    made = ~np.isnan(p)
    adjusted = p.copy()
    if made.sum() > 1:
        from statsmodels.stats.multitest import multipletests

        adjusted[made] = multipletests(p[made], method="holm")[1]
    return adjusted


def unpaired_p(first: np.ndarray, second: np.ndarray) -> float:
    """Student's t-test, which the papers use. It treats repeats as independent, although they share their data."""
    from scipy.stats import ttest_ind_from_stats

    summaries = [(*moments(sample), len(sample)) for sample in (first, second)]
    if min(len(first), len(second)) < 2 or not any(sd > NO_SPREAD for _, sd, _ in summaries):
        return math.nan
    return float(ttest_ind_from_stats(*summaries[0], *summaries[1]).pvalue)
