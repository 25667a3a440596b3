"""Each cell against its baseline, on the test value of the `select` metric."""

import math
from dataclasses import dataclass, fields

import numpy as np

from study.analysis.evidence import Evidence
from study.analysis.matching import Counterparts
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
    counterparts = Counterparts(results.grid_cells)
    pairs = [(cell, other) for cell in results.grid_cells for other in counterparts.of(cell, spec.baseline)]
    measured = [evidence.measure(cell, spec.select, baseline) for cell, baseline in pairs]
    p = np.array([found.estimate.p() for found in measured])
    # Holm's first step: the level that a lone real difference has to pass.
    alpha = ALPHA / max(int(np.count_nonzero(~np.isnan(p))), 1)
    comparisons = []
    for pair, found, raw, adjusted in zip(pairs, measured, p.tolist(), holm(p).tolist(), strict=True):
        estimate = found.estimate
        samples = (np.array(list(results.scores(cell, f"test_{spec.select}").values())) for cell in pair)
        sought = max(abs(estimate.mean), spec.analysis.margin)
        comparisons.append(
            Comparison(
                *pair,
                metric=spec.select,
                n=estimate.n,
                difference=estimate.mean,
                low=estimate.interval[0],
                high=estimate.interval[1],
                p=raw,
                p_adjusted=adjusted,
                verdict=_verdict(estimate, adjusted),
                bootstrap_low=found.bootstrap[0],
                bootstrap_high=found.bootstrap[1],
                p_unpaired=unpaired_p(*samples),
                detectable=estimate.detectable(alpha),
                repeats_needed=math.nan
                if adjusted < ALPHA
                else max(estimate.repeats_to_detect(sought, alpha, spec.split.folds or 1), spec.repeats),
            )
        )
    return comparisons


def _verdict(estimate: Estimate, p_adjusted: float) -> str:
    if estimate.testable:
        return "inconclusive" if p_adjusted >= ALPHA else "better" if estimate.mean > 0 else "worse"
    return f"no test: {untestable(estimate)}"


def untestable(estimate: Estimate) -> str:
    """Why no test can be made of `estimate`, in a few words."""
    if estimate.n == 0:
        return "no finished repeat"
    if math.isnan(estimate.mean):
        return "undefined metric"
    if estimate.n == 1:
        return "one repeat"
    return "too few patients" if math.isnan(estimate.shared) else "zero variance"
