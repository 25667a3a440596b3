"""Tests and intervals that cover the sampling of patients and of training. docs/statistics.md gives the formulas."""

import bisect
import functools
import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
FEWEST_REPEATS = 3
MOST_REPEATS = 100
NO_SPREAD = 1e-12
_NORMAL_DEGREES = 200
_LARGE_CRITICAL_VALUE = 200

Numbers = Any
"""A number, or an array with an item for each of several estimates."""


@dataclass(frozen=True)
class Estimate:
    """A score, or a difference of two.

    Attributes:
        n: The number of trials, whose values have the standard deviation `sd`.
        variance: That of `mean` over resampled patients.
        patients: The number of groups that it rests on.
        is_folded: Whether the trials are the folds of a cross-validation.
        is_random: Whether another seed would give another value.
        least: The lowest possible score, where the highest is 1. Infinite if it has no bounds; None for a difference.
        test_share: The share of the data in each trial's test set, or 0 if all have the same one.
    """

    mean: Numbers = math.nan
    n: Numbers = 0
    sd: Numbers = math.nan
    variance: Numbers = math.nan
    patients: Numbers = 0
    is_folded: bool = False
    is_random: bool = True
    least: Numbers | None = None
    test_share: float = 0.0

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of(cls, mean: Numbers, by_trial: np.ndarray, *others: Any) -> "Estimate":
        """The trials are on the last axis of `by_trial`. A pooled score can be defined where a fold's own is not."""
        n = (~np.isnan(by_trial)).sum(-1)
        deviations = by_trial - (np.nansum(by_trial, -1) / n)[..., None]
        sd = np.where(n > 1, np.sqrt(np.nansum(deviations**2, -1) / (n - 1)), np.nan)
        return cls(mean, n, sd, *others)

    def __getitem__(self, index: int) -> "Estimate":
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: x[index].item() for name, x in given.items() if isinstance(x, np.ndarray)})

    @property
    def interval(self) -> tuple[Numbers, Numbers]:
        """The values that `p` does not reject. For a score it is Wilson's, which leans away from the ends."""
        half = np.maximum(*(stdtrit(degrees, 1 - ALPHA / 2) * error for error, degrees in self._tests))
        if self.least is None:
            return np.maximum(self.mean - half, -1), np.minimum(self.mean + half, 1)
        is_unbounded = np.isinf(self.least)
        low, high = replace(self, least=np.where(is_unbounded, 0, self.least))._wilson(half)
        return np.where(is_unbounded, self.mean - half, low)[()], np.where(is_unbounded, self.mean + half, high)[()]

    def _wilson(self, half: Numbers) -> tuple[Numbers, Numbers]:
        assert self.least is not None
        pull, middle = half**2 / self._room, (self.least + 1) / 2
        centre = (self.mean + pull * middle) / (1 + pull)
        half = np.sqrt(pull * self._room_at(self.mean) + (pull * (1 - middle)) ** 2) / (1 + pull)
        return np.clip(centre - half, self.least, self.mean), np.clip(centre + half, self.mean, 1)

    @property
    def bootstrap_interval(self) -> tuple[Numbers, Numbers]:
        """The interval over patients alone, with the trained models held fixed."""
        return replace(self, sd=math.nan).interval

    @property
    def obstacle(self) -> str | None:
        """Why a single estimate can have no test, in a few words."""
        if math.isnan(self.mean):
            return "undefined metric" if self.n else "no finished repeat"
        if self.is_random and self.n < FEWEST_REPEATS:
            return "two repeats" if self.n == 2 else "one repeat"
        return "too few patients" if self.patients < 2 else None

    def p(self, against: float = 0.0) -> float:
        """Two-sided, of a single estimate."""
        if self.obstacle:
            return math.nan
        distance = abs(self.mean - against)
        if self.least is not None:
            distance *= math.sqrt(self._room / max(self._room_at(against), NO_SPREAD))
        return max(2 * float(stdtr(degrees, -distance / error)) for error, degrees in self._tests if error > NO_SPREAD)

    def detectable(self, alpha: float) -> float:
        """The smallest true difference that a test at `alpha` finds with probability `POWER`."""
        if self.obstacle:
            return math.nan
        shifts = (_noncentrality(int(min(d + 1e-9, _NORMAL_DEGREES)), alpha) * error for error, d in self._tests)
        return float(max(shifts))

    def repeats_to_detect(self, difference: float, alpha: float, folds: int = 1) -> float:
        """Infinite if `MOST_REPEATS` would not do. Each repeat gives `folds` trials."""
        if self.obstacle:
            return math.nan

        def is_enough(repeats: int) -> bool:
            return replace(self, n=repeats * folds).detectable(alpha) <= difference

        options = range(1, MOST_REPEATS + 1)
        return options[bisect.bisect_left(options, True, key=is_enough)] if is_enough(MOST_REPEATS) else math.inf

    @functools.cached_property
    def _tests(self) -> list[tuple[Numbers, Numbers]]:
        """The standard errors and degrees of freedom of two t-tests, both of which a result must pass.

        The first adds the variances over patients and over trials. The second has the trials' alone, and stops a few
        that agree by luck from borrowing the patients' degrees of freedom.
        """
        of_trials, of_patients = np.maximum(self.n - 1, 1), np.maximum(self.patients - 1, 1)
        # Once the test sets have gone through the data, more of them say nothing new of the luck of the training data.
        own = self._spread * np.maximum(1 / np.maximum(self.n, 1), self.test_share)
        total = self.variance * self.patients / of_patients + own
        total = np.where(self._shows_no_variance, 1 / np.maximum(self.patients, 1) ** 2, total)
        # Welch and Satterthwaite square the shares, which is too lenient for three trials. Under folds it is safe,
        # since the spread over folds includes the variance over patients a second time.
        share, power = np.minimum(own / total, 1), 2 if self.is_folded else 1
        degrees = 1 / (share**power / of_trials + (1 - share) ** power / of_patients)
        return [(np.sqrt(total), degrees), (np.sqrt(self._spread / np.maximum(self.n, 1)), of_trials)]

    @property
    def _spread(self) -> Numbers:
        return np.where(np.isnan(self.sd), 0, self.sd**2)

    @functools.cached_property
    def _shows_no_variance(self) -> Numbers:
        """As when every prediction is right. The error is then taken as if one patient had differed."""
        return (self.variance + self._spread < NO_SPREAD**2) | (self.patients < 2)

    @property
    def _room(self) -> Numbers:
        """What a score's variance is in proportion to, as p (1 - p) is for a share."""
        room = np.maximum(self._room_at(self.mean), NO_SPREAD)
        return np.where(self._shows_no_variance, 1 / np.maximum(self.patients, 1), room)

    def _room_at(self, score: Numbers) -> Numbers:
        return np.maximum((score - self.least) * (1 - score), 0)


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
