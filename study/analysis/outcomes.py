"""The trials of a study as the store has them. All the statistics, tables and charts are computed from this."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from study.analysis.matching import grid_position, protocol_of
from study.analysis.trials import PARTS, TrialResult
from study.config.metric_names import clinical_names
from study.config.sections import CANDIDATE
from study.plan.plan import Cell, Plan
from study.store.output import StudyFolder
from trainables.metrics import metric_names


@dataclass(frozen=True, repr=False)
class Outcomes:
    """`by_trial` is indexed by trial id. `cases` and `splits` are images.parquet and splits.parquet.

    `cohort_cases` has each external cohort's rows of cohorts.parquet.
    """

    plan: Plan
    folder: StudyFolder
    by_trial: dict[str, TrialResult]
    cases: pd.DataFrame
    splits: pd.DataFrame
    cohort_cases: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether every trial has finished, and has been scored on every external cohort."""
        cohorts = len(self.plan.cohorts)
        return all(r.status == "finished" and len(r.external) == cohorts for r in self.by_trial.values())

    @functools.cached_property
    def finished(self) -> dict[str, dict[int, TrialResult]]:
        """By cell id and repeat."""
        found: dict[str, dict[int, TrialResult]] = {cell: {} for cell in self.plan.cells}
        for result in self.by_trial.values():
            if result.status == "finished":
                found[result.trial.cell][result.trial.repeat] = result
        return found

    def scores(self, cell: Cell, column: str) -> dict[int, float]:
        """A column such as `test_auc` by finished repeat; NaN where it is undefined."""
        return {repeat: result.metrics.get(column, np.nan) for repeat, result in self.finished[cell.id].items()}

    def validation(self, cell: Cell) -> dict[int, float]:
        """The scores that cells are chosen on."""
        return self.scores(cell, f"val_{self.plan.spec.select}")

    def ranked(self, cells: Iterable[Cell]) -> list[Cell]:
        """Best first: by the number of repeats with a validation score, then its mean. Ties keep the grid's order."""

        def standing(cell: Cell) -> tuple[int, float]:
            scores = [score for score in self.validation(cell).values() if not np.isnan(score)]
            return -len(scores), -sum(scores)

        return sorted(cells, key=standing)

    @functools.cached_property
    def grid_cells(self) -> list[Cell]:
        """One cell for each place in the grid. After a search, that is the candidate that leads on validation."""
        places = defaultdict(list)
        for cell in self.plan.cells.values():
            places[grid_position(cell)].append(cell)
        return [self.ranked(cells)[0] for cells in places.values()]

    @functools.cached_property
    def axes(self) -> dict[str, list[Any]]:
        """Each axis's values in order. They come from the cells, since a search adds an axis."""
        found: dict[str, dict[Any, None]] = {}
        for cell in self.plan.cells.values():
            for name, value in cell.axes.items():
                found.setdefault(name, {})[value] = None
        return {name: list(values) for name, values in found.items()}

    @property
    def varying(self) -> list[str]:
        """The axes of the grid that have more than one value."""
        return [name for name, values in self.axes.items() if len(values) > 1 and name != CANDIDATE]

    @functools.cached_property
    def protocols(self) -> list[str]:
        """`grouped` comes before the leaky `by_image`."""
        return sorted({protocol_of(cell) for cell in self.plan.cells.values()}, reverse=True)

    @functools.cached_property
    def has_one_test_set(self) -> bool:
        """Whether all repeats test the same cases."""
        times = self.splits[self.splits["split"] == "test"].value_counts(["protocol", "image"])
        return bool((times == self.splits["repeat"].nunique()).all())

    @property
    def repeats(self) -> int:
        """The number of trials that each cell should have."""
        return len(self.plan.trials) // len(self.plan.cells)

    @functools.cached_property
    def metric_columns(self) -> list[str]:
        return [f"{part}_{name}" for part in PARTS for name in metric_names(self.plan.data.classes) + clinical_names()]
