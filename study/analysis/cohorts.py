"""A study's scores on an external cohort. Nothing is chosen on it."""

import functools

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.evidence import Evidence, Score, with_intervals
from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.plan.plan import Cell


class CohortEvidence:
    """Every trial predicts all of the cohort's `cases`, so folds count as repeats here."""

    def __init__(self, results: Outcomes, evidence: Evidence, name: str) -> None:
        self._results = results
        self._majority = evidence.majority
        self.name = name
        self.data = results.plan.cohorts[name].data
        self.cases = results.cohort_cases[name]
        self.bootstrap = PatientBootstrap(self.data, self.cases, results.plan.spec.analysis.patient_pooling)
        self._scores = functools.cache(self._measure)

    def trials(self, cell: Cell) -> dict[int, Scored]:
        """By repeat. Empty unless all the cell's finished trials are scored, so that no mean is of the lucky ones."""
        finished = self._results.finished[cell.id]
        if any(self.name not in trial.external for trial in finished.values()):
            return {}
        return {repeat: trial.external[self.name] for repeat, trial in finished.items()}

    def scores(self, cell: Cell) -> dict[str, Score]:
        return self._scores(cell.id)

    @functools.cached_property
    def majority_trials(self) -> dict[int, Scored]:
        """The predictions of the class that most of the study's training images have. Empty until a cell has scores."""
        results = self._results
        for cell in results.plan.cells.values():
            for scored in self.trials(cell).values():
                return {0: self._majority(results.protocols[0]).predict(scored)}
        return {}

    def majority_scores(self) -> dict[str, Score]:
        trials = self.majority_trials
        return with_intervals(self.bootstrap.scores(trials, is_deterministic=True), is_constant=True) if trials else {}

    def _measure(self, cell: str) -> dict[str, Score]:
        if not (trials := self.trials(self._results.plan.cells[cell])):
            return {}
        is_deterministic = all(trial.is_deterministic for trial in self._results.finished[cell].values())
        return with_intervals(self.bootstrap.scores(trials, is_deterministic=is_deterministic))
