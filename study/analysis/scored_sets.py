"""The leading cells' predictions for the test set and each cohort, for analyses too costly for every cell."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.cohorts import CohortEvidence
from study.analysis.evidence import Evidence, Score, with_intervals
from study.analysis.measurer import Measurer
from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.analysis.selection import leading_cells
from study.data.summary import DataSummary
from study.plan.plan import Cell

_MOST_TRIALS = 300
_FEWEST_CELLS = 10


@dataclass(frozen=True)
class ScoredSet:
    """One cell's predictions by repeat, for the `cases` of `cohort`, which may be `test`."""

    cell: Cell
    cohort: str
    data: DataSummary
    cases: pd.DataFrame
    trials: Mapping[int, Scored]
    bootstrap: PatientBootstrap
    folds: int

    def scores(
        self, trials: Mapping[int, Scored], measurer: Measurer | None = None, is_constant: bool = False
    ) -> dict[str, Score]:
        """Of other predictions for the same cases, or for some of them."""
        return with_intervals(self.bootstrap.scores(trials, self.folds, measurer=measurer), is_constant)


def scored_sets(results: Outcomes, evidence: Evidence, cohorts: Iterable[CohortEvidence]) -> Iterator[ScoredSet]:
    plan = results.plan
    cells = leading_cells(results, max(_MOST_TRIALS // results.repeats, _FEWEST_CELLS))
    for cell in cells:
        trials = {repeat: trial.scored["test"] for repeat, trial in results.finished[cell.id].items()}
        yield ScoredSet(cell, "test", plan.data, results.cases, trials, evidence.bootstrap, plan.spec.split.folds or 1)
    for cohort in cohorts:
        for cell in cells:
            if trials := cohort.trials(cell):
                yield ScoredSet(cell, cohort.name, cohort.data, cohort.cases, trials, cohort.bootstrap, 1)
