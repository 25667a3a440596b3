"""Each cell against its baseline, on the test value of the `select` metric."""

import math
from dataclasses import dataclass, fields

import numpy as np

from study.analysis.evidence import Evidence
from study.analysis.matching import with_baselines
from study.analysis.outcomes import Outcomes
from study.analysis.statistics import ALPHA, Estimate, holm, unpaired_p
from study.plan.plan import Cell


@dataclass(frozen=True)
class Comparison:
    """A row of comparisons.parquet; docs/statistics.md explains each field. `n` counts pairs."""

    cell: Cell
    baseline: Cell
    metric: str
    n: int
    difference: float
    low: float
    high: float
    p: float
    p_adjusted: float
    verdict: str
    bootstrap_low: float
    bootstrap_high: float
    p_unpaired: float
    detectable: float
    repeats_needed: float

    @property
    def tested(self) -> bool:
        return not math.isnan(self.p)

    @property
    def decided(self) -> bool:
        return self.p_adjusted < ALPHA


COLUMNS = {field.name: field.type for field in fields(Comparison) if field.type is not Cell}


def compare(results: Outcomes, evidence: Evidence) -> list[Comparison]:
    spec = results.plan.spec
    pairs = with_baselines(results.grid_cells, spec.baseline)
    estimates = [evidence.measure(cell, spec.select, baseline) for cell, baseline in pairs]
    p = np.array([estimate.p() for estimate in estimates])
    # Holm's first step: the level that a lone real difference has to pass.
    alpha = ALPHA / max(int(np.count_nonzero(~np.isnan(p))), 1)
    comparisons = []
    for pair, estimate, raw, adjusted in zip(pairs, estimates, p.tolist(), holm(p).tolist(), strict=True):
        low, high = (math.nan, math.nan) if estimate.obstacle else map(float, estimate.interval)
        bootstrap_low, bootstrap_high = map(float, estimate.bootstrap_interval)
        samples = (np.array(list(results.scores(cell, f"test_{spec.select}").values())) for cell in pair)
        sought = max(abs(estimate.mean), spec.analysis.margin)
        comparisons.append(
            Comparison(
                *pair,
                metric=spec.select,
                n=estimate.n,
                difference=estimate.mean,
                low=low,
                high=high,
                p=raw,
                p_adjusted=adjusted,
                verdict=verdict(estimate, adjusted),
                bootstrap_low=bootstrap_low,
                bootstrap_high=bootstrap_high,
                p_unpaired=unpaired_p(*samples),
                detectable=estimate.detectable(alpha),
                repeats_needed=math.nan
                if adjusted < ALPHA
                else max(estimate.repeats_to_detect(sought, alpha, spec.split.folds or 1), spec.repeats),
            )
        )
    return comparisons


def verdict(estimate: Estimate, p_adjusted: float) -> str:
    if estimate.obstacle:
        return f"no test: {estimate.obstacle}"
    return "inconclusive" if p_adjusted >= ALPHA else "better" if estimate.mean > 0 else "worse"
