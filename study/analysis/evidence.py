"""A study's scores and differences, each with its interval."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from study.analysis.bootstrap import PatientBootstrap, Scores, weighted_sum
from study.analysis.majority import Majority
from study.analysis.matching import protocol_of
from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.analysis.statistics import NO_SPREAD, Estimate
from study.analysis.trials import TrialResult
from study.plan.plan import Cell


class Score(NamedTuple):
    """A metric's value and its 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def with_intervals(scores: Scores, is_constant: bool = False) -> dict[str, Score]:
    """By metric. If the prediction `is_constant`, a score that no resample moves, such as its AUC, is exact."""
    estimate = scores.estimate()
    ends = (np.where(is_constant & (estimate.variance < NO_SPREAD), scores.value, end) for end in estimate.interval)
    return dict(zip(scores.names, map(Score, scores.value.tolist(), *(end.tolist() for end in ends)), strict=True))


class Evidence:
    def __init__(self, results: Outcomes) -> None:
        plan = results.plan
        self._results = results
        self._folds = plan.spec.split.folds or 1
        self.bootstrap = PatientBootstrap(plan.data, results.cases, plan.spec.analysis.patient_pooling)
        self.majority = functools.cache(functools.partial(Majority.of, results))
        self._measured = functools.cache(self._measure_cell)

    def scores(self, cell: Cell, part: str = "test") -> dict[str, Score]:
        """By metric, over the cell's finished trials. Empty if it has none."""
        repeats = tuple(sorted(self._results.finished[cell.id]))
        return self._measured(cell.id, part, repeats)[0] if repeats else {}

    def score(self, cell: Cell, metric: str, part: str = "test") -> Score:
        return self.scores(cell, part).get(metric, Score())

    def of_trials(self, trials: Mapping[int, TrialResult], part: str = "test") -> Scores:
        """Of any finished trials, by repeat. Only test folds are pooled, since validation sets overlap."""
        scored = {repeat: trial.scored[part] for repeat, trial in trials.items()}
        is_deterministic = all(trial.is_deterministic for trial in trials.values())
        return self.bootstrap.scores(scored, self._folds if part == "test" else 1, is_deterministic)

    def measure(self, cell: Cell, metric: str, minus: Cell | None = None) -> Estimate:
        """A test score, or its difference from another cell's over the repeats that both have finished."""
        if minus is None:
            return self.average([cell], metric)
        parts = self._paired([cell, minus], metric)
        return self._counted(difference(*parts) if parts else Estimate(), [cell, minus])

    def average(self, cells: Sequence[Cell], metric: str) -> Estimate:
        """The mean of the cells' test scores, over the repeats that all of them have finished."""
        parts = self._paired(cells, metric)
        found = weighted_sum(parts, [1 / len(parts)] * len(parts)).estimate()[0] if parts else Estimate()
        return self._counted(found, cells)

    def majority_trials(self, protocol: str) -> dict[int, Scored]:
        """The majority class's predictions for the test set of each repeat that some cell has finished."""
        results = self._results
        cells = (cell for cell in results.plan.cells.values() if protocol_of(cell) == protocol)
        trials = {repeat: trial for cell in cells for repeat, trial in results.finished[cell.id].items()}
        return {repeat: self.majority(protocol).predict(trials[repeat].scored["test"]) for repeat in sorted(trials)}

    def majority_scores(self, protocol: str) -> dict[str, Score]:
        trials = self.majority_trials(protocol)
        return with_intervals(self._of_constant(trials), is_constant=True) if trials else {}

    def over_majority(self, trials: Mapping[int, TrialResult], protocol: str, metric: str) -> Estimate:
        """The trials' test score less the majority class's on the same cases."""
        theirs = {repeat: self.majority(protocol).predict(trial.scored["test"]) for repeat, trial in trials.items()}
        return difference(self.of_trials(trials).only(metric), self._of_constant(theirs).only(metric))

    def _of_constant(self, trials: Mapping[int, Scored]) -> Scores:
        return replace(self.bootstrap.scores(trials, self._folds), is_random=False)

    def _common(self, cells: Sequence[Cell]) -> tuple[int, ...]:
        finished = [set(self._results.finished[cell.id]) for cell in cells]
        return tuple(sorted(set.intersection(*finished))) if finished else ()

    def _counted(self, estimate: Estimate, cells: Sequence[Cell]) -> Estimate:
        """An undefined estimate still says how many repeats there were."""
        return Estimate(n=len(self._common(cells))) if math.isnan(estimate.mean) else estimate

    def _paired(self, cells: Sequence[Cell], metric: str) -> list[Scores]:
        """Each cell's `metric` over their common repeats. Empty if there are none, or if a cell lacks the metric."""
        if not (repeats := self._common(cells)):
            return []
        if metric == self._results.plan.spec.select:
            return [self._measured(cell.id, "test", repeats)[1] for cell in cells]
        whole = [self._of_cell(cell.id, "test", repeats) for cell in cells]
        return [scores.only(metric) for scores in whole] if all(metric in scores.names for scores in whole) else []

    def _of_cell(self, cell: str, part: str, repeats: tuple[int, ...]) -> Scores:
        return self.of_trials({repeat: self._results.finished[cell][repeat] for repeat in repeats}, part)

    def _measure_cell(self, cell: str, part: str, repeats: tuple[int, ...]) -> tuple[dict[str, Score], Scores]:
        """Of the influences, which are large, only those of the `select` metric are kept."""
        scores = self._of_cell(cell, part, repeats)
        return with_intervals(scores), scores.only(self._results.plan.spec.select)


def difference(first: Scores, second: Scores) -> Estimate:
    return replace(weighted_sum([first, second], [1, -1]).estimate()[0], least=None)
