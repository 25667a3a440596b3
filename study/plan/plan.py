"""What a study consists of. Saved in the study's folder, it lets any process read the results from the store."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from study.base.atomic import write_text
from study.config.sections import StudySpec
from study.data.summary import DataSummary
from study.errors import StudyError
from study.plan import format_1
from study.plan.cohort import Cohort, Evaluation
from study.plan.fit import Fit
from study.store.entries import Store
from study.store.output import PLAN, StudyFolder

FORMAT = 2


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
    """A study's cells, trials and fits.

    Attributes:
        imports: The folder of the study's own methods.
        data: Its findings include those about the split and the starting weights.
        precision: What `precision: auto` means in this study.
        unchecked_weights: The values of `weights` that name an exported model whose training images are unknown.
        cohorts: The external cohorts, by name.
    """

    format: int = FORMAT
    name: str
    spec: StudySpec
    synthetic: bool
    imports: str
    data: DataSummary
    cells: dict[str, Cell]
    trials: list[Trial]
    fits: dict[str, Fit]
    precision: str | None = None
    unchecked_weights: list[str] = []
    cohorts: dict[str, Cohort] = {}

    @classmethod
    def load(cls, folder: StudyFolder, name: str = PLAN) -> "Plan":
        with contextlib.suppress(ValueError):
            if (plan := cls.model_validate_json((folder.path / name).read_bytes())).format <= FORMAT:
                return plan._upgraded(folder) if plan.format == 1 else plan
        raise StudyError(f"The plan in {folder.location} is damaged, or from a newer medsweep; run that study again.")

    def _upgraded(self, folder: StudyFolder) -> "Plan":
        data = format_1.with_pooling(self.data, self.spec, folder.path)
        unchecked = format_1.exported_weights(self.spec)
        return self.model_copy(update={"format": FORMAT, "data": data, "unchecked_weights": unchecked})

    def save(self, folder: StudyFolder, name: str = PLAN) -> None:
        write_text(folder.path / name, self.model_dump_json())

    @functools.cached_property
    def trials_by_fit(self) -> dict[str, list[Trial]]:
        found = defaultdict(list)
        for trial in self.trials:
            found[trial.fit].append(trial)
        return found

    def evaluations(self, fit: str) -> dict[str, Evaluation]:
        """The jobs that score each cohort with the fit of this key. A pretraining has none."""
        pixels = {name: cohort.pixels.get(fit) for name, cohort in self.cohorts.items()}
        return {name: Evaluation(self.fits[fit], key) for name, key in pixels.items() if key}

    def missing_evaluations(self, store: Store) -> list[Evaluation]:
        """Those of the finished fits, including any that have failed."""
        missing: dict[str, Evaluation] = {}
        for key in self.fits if self.cohorts else ():
            if record := store.record(key):
                for job in self.evaluations(key).values():
                    entry = store.read_for(record, "evaluations", job.key)
                    missing |= {} if entry and entry.arrays else {job.key: job}
        return list(missing.values())

    @property
    def needs(self) -> Iterator[str]:
        """The store's keys for all that the study's results are made from."""
        yield from (cohort.labels for cohort in self.cohorts.values())
        for fit in self.fits.values():
            yield from fit.needs
            yield from (key for job in self.evaluations(fit.key).values() for key in (job.key, job.pixels))

    def trial_name(self, trial: Trial) -> str:
        return f"{self.cells[trial.cell].name} · repeat {trial.repeat}"
