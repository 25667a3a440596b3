"""What a study consists of. Saved in the study's folder, it lets any process read the results from the store."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from study.data.summary import DataSummary
from study.fit import Fit
from study.spec import StudySpec

FORMAT = 1


@dataclass(frozen=True)
class Cell:
    """`axes` has the value or arm on each axis, and `params` every parameter that has an effect."""

    id: str
    name: str
    axes: dict[str, Any]
    params: dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """`cell` is a cell's id and `fit` a fit's key. `repeat` counts folds too."""

    id: str
    cell: str
    repeat: int
    fit: str


class Plan(BaseModel):
    """`imports` is the folder in which the study's own methods are found."""

    format: int = FORMAT
    name: str
    spec: StudySpec
    synthetic: bool
    imports: str
    data: DataSummary
    cells: dict[str, Cell]
    trials: list[Trial]
    fits: dict[str, Fit]

    @functools.cached_property
    def trials_by_fit(self) -> dict[str, list[Trial]]:
        found = defaultdict(list)
        for trial in self.trials:
            found[trial.fit].append(trial)
        return found

    def trial_name(self, trial: Trial) -> str:
        return f"{self.cells[trial.cell].name} · repeat {trial.repeat}"
