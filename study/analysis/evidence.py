"""Estimates a cell's test score, or its difference from another's, in the way that the study's splits allow."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.matching import protocol_of
from study.analysis.outcomes import Outcomes
from study.analysis.statistics import ALPHA, NO_SPREAD, Estimate
from study.plan.plan import Cell


@dataclass(frozen=True)
class Measured:
    """An estimate over repeats, and the 95% interval of its mean over resampled patients."""

    estimate: Estimate
    bootstrap: tuple[float, float] = (math.nan, math.nan)


class Evidence:
    def __init__(self, results: Outcomes) -> None:
        self._results = results
        self._bootstrap = functools.cache(self._new_bootstrap)
        # A baseline is compared with many cells.
        self._resampled = functools.lru_cache(1024)(self._resample)

    def measure(self, cell: Cell, metric: str, minus: Cell | None = None) -> Measured:
        """Over the repeats that both cells have finished."""
        results = self._results
        protocol = protocol_of(cell)
        signed = [(1, cell), (-1, minus)] if minus else [(1, cell)]
        scores = [(sign, results.scores(one, f"test_{metric}")) for sign, one in signed]
        repeats = tuple(sorted(set.intersection(*(set(found) for _, found in scores))))
        values = np.array([sum(sign * found[repeat] for sign, found in scores) for repeat in repeats])
        if not repeats or np.isnan(values).any():
            return Measured(Estimate.of_redrawn(values, 0))

        draws = np.sum([sign * self._resampled(one.id, metric, repeats) for sign, one in signed], axis=0)
        defined = draws[~np.isnan(draws)]
        variance = float(defined.var()) if 2 * len(defined) > len(draws) else math.nan
        interval = (math.nan, math.nan)
        if math.sqrt(variance) > NO_SPREAD:
            interval = tuple(np.quantile(defined, [ALPHA / 2, 1 - ALPHA / 2]).tolist())
        if results.designs[protocol].fixed_test:
            return Measured(Estimate.of_fixed(values, variance, self._bootstrap(protocol).patients), interval)
        return Measured(Estimate.of_redrawn(values, results.designs[protocol].test_to_train), interval)

    def _new_bootstrap(self, protocol: str) -> PatientBootstrap:
        results = self._results
        groups = pd.factorize(results.cases["group"])[0]
        return PatientBootstrap(results.plan.data, groups, results.designs[protocol].tested, results.plan.spec.seed)

    def _resample(self, cell: str, metric: str, repeats: tuple[int, ...]) -> np.ndarray:
        bootstrap = self._bootstrap(protocol_of(self._results.plan.cells[cell]))
        trials = self._results.finished[cell]
        return np.mean([bootstrap.resample(trials[repeat].scored["test"], metric) for repeat in repeats], axis=0)
