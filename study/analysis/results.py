"""A study's results, computed from the store."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from study.analysis import frames
from study.analysis.clinical import patient_codes
from study.analysis.comparisons import Comparison, compare
from study.analysis.evidence import Evidence
from study.analysis.metrics import clinical_names, metric_names
from study.analysis.predictions import predictions_frame
from study.analysis.selection import representatives
from study.analysis.selectors import CANDIDATE, protocol_of
from study.analysis.trials import PARTS, TrialReader, TrialResult
from study.folder import StudyFolder
from study.plan import Cell, Plan


@dataclass(frozen=True)
class Results:
    """`trials`, `predictions`, `splits`, `summary` and `comparisons` are the Parquet files of those names."""

    plan: Plan
    folder: StudyFolder
    by_trial: dict[str, TrialResult]
    images: pd.DataFrame
    splits: pd.DataFrame

    def __repr__(self) -> str:
        done = sum(map(len, self.finished.values()))
        return f"<Results of {self.plan.name}: {done} of {len(self.by_trial)} trials finished>"

    @property
    def complete(self) -> bool:
        return all(result.status == "finished" for result in self.by_trial.values())

    @property
    def trials(self) -> pd.DataFrame:
        """A row a trial, a search's exploratory ones included."""
        trials = frames.with_search(self, self.planned)
        return trials.assign(mlflow_run_id=trials["trial"].map(self.folder.mlflow_runs()).astype("str"))

    @functools.cached_property
    def planned(self) -> pd.DataFrame:
        """The rows of `trials` that belong to cells."""
        return frames.trials_frame(self)

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each validation and test image of each finished trial; `scores` has one value a class."""
        return predictions_frame(self)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row a cell: n, and the mean, s.d. and 95% interval of each metric over its finished trials."""
        return frames.summary_frame(self)

    @functools.cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row for each cell that has a baseline."""
        return frames.comparisons_frame(self)

    @functools.cached_property
    def compared(self) -> list[Comparison]:
        return compare(self)

    @functools.cached_property
    def evidence(self) -> Evidence:
        return Evidence(self)

    @functools.cached_property
    def arms(self) -> list[Cell]:
        """The cells that are compared: all of a grid's, and the leading candidates of a search."""
        return representatives(self)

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
        """The axes on which the arms differ."""
        return [name for name, values in self.axes.items() if len(values) > 1 and name != CANDIDATE]

    @functools.cached_property
    def protocols(self) -> list[str]:
        """The sound one first."""
        return sorted({protocol_of(cell) for cell in self.plan.cells.values()}, reverse=True)

    @property
    def repeats(self) -> int:
        """The trials that each cell should have."""
        return len(self.plan.trials) // len(self.plan.cells)

    @functools.cached_property
    def metric_columns(self) -> list[str]:
        return [f"{part}_{name}" for part in PARTS for name in metric_names(self.plan.data.classes) + clinical_names()]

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

    def mean(self, cell: Cell, column: str) -> float:
        """NaN if the metric is undefined in any finished repeat."""
        scores = self.scores(cell, column)
        return sum(scores.values()) / len(scores) if scores else np.nan


def collect_results(folder: StudyFolder, plan: Plan) -> Results:
    images, splits = (pd.read_parquet(folder.path / f"{name}.parquet") for name in ("images", "splits"))
    reader = TrialReader(folder.output.store, plan, patient_codes(images["patient"]))
    with _one_thread():
        return Results(plan, folder, {trial.id: reader.read(trial) for trial in plan.trials}, images, splits)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Methods decide on tiny tensors, for which waking PyTorch's other threads costs more than the work."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
