"""A study's results, computed from the store."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from study.analysis import frames
from study.analysis.calibration import Calibration, calibrations
from study.analysis.clinical import patient_codes
from study.analysis.cohorts import CohortEvidence
from study.analysis.comparisons import Comparison, compare
from study.analysis.evaluation import evaluation_frame
from study.analysis.evidence import Evidence
from study.analysis.outcomes import Outcomes
from study.analysis.prediction_table import predictions_frame
from study.analysis.scored_sets import ScoredSet, scored_sets
from study.analysis.subgroup_scores import Subgroup, divided
from study.analysis.trials import TrialReader
from study.errors import StudyError
from study.plan.plan import Cell, Plan
from study.store.output import StudyFolder


class Results(Outcomes):
    """What `Study.run` returns. Each table is a data frame, equal to the Parquet file of its name.

    Attributes:
        summary: A row per cell, with the mean, s.d. and 95% interval of each metric.
        evaluation: A row for each score of each cell and of the majority class, on the test set and on each
            external cohort, with its 95% interval.
        comparisons: A row for each cell that has a baseline.
        trials: A row per trial, with its status, parameters and metrics.
        predictions: A row for each validation, test and external image of each finished trial.
        splits: The set that each image is in, for each repeat.
        complete: Whether every trial has finished.

    Example:
        >>> results = Study.load("mine.yaml").run()
        >>> results.summary[["cell_name", "test_auc_mean", "test_auc_sd"]]
    """

    def __repr__(self) -> str:
        done = sum(map(len, self.finished.values()))
        return f"<Results of {self.plan.name}: {done} of {len(self.by_trial)} trials finished>"

    @property
    def trials(self) -> pd.DataFrame:
        """It includes a search's exploratory trials."""
        trials = frames.with_search(self, self.planned)
        return trials.assign(mlflow_run_id=trials["trial"].map(self.folder.mlflow_runs()).astype("str"))

    @functools.cached_property
    def planned(self) -> pd.DataFrame:
        """The rows of `trials` that belong to cells."""
        return frames.trials_frame(self)

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """`scores` has one value per class."""
        return predictions_frame(self)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return frames.summary_frame(self, self.evidence, self.planned)

    @functools.cached_property
    def evaluation(self) -> pd.DataFrame:
        return evaluation_frame(self, self.evidence, self.cohorts.values(), self.calibration, self.subgroups)

    @functools.cached_property
    def comparisons(self) -> pd.DataFrame:
        return frames.comparisons_frame(self, self.compared)

    @functools.cached_property
    def compared(self) -> list[Comparison]:
        return compare(self, self.evidence)

    @functools.cached_property
    def evidence(self) -> Evidence:
        return Evidence(self)

    @functools.cached_property
    def cohorts(self) -> dict[str, CohortEvidence]:
        return {name: CohortEvidence(self, self.evidence, name) for name in self.plan.cohorts}

    @functools.cached_property
    def calibration(self) -> list[Calibration]:
        return list(calibrations(self, self._scored_sets))

    @functools.cached_property
    def subgroups(self) -> list[Subgroup]:
        return list(divided(self._scored_sets))

    @functools.cached_property
    def _scored_sets(self) -> list[ScoredSet]:
        return list(scored_sets(self, self.evidence, self.cohorts.values()))

    def mean(self, cell: Cell, column: str) -> float:
        """The summary's value for a column such as `test_auc`."""
        part, _, metric = column.partition("_")
        return self.evidence.score(cell, metric, part).value


def collect_results(folder: StudyFolder, plan: Plan) -> Results:
    cases = _read_table(folder, "images.parquet")
    splits = _read_table(folder, "splits.parquet")
    if not Path(plan.imports).is_dir() and (home := folder.home()):
        plan = plan.model_copy(update={"imports": str(home)})
    reader = TrialReader(folder.output.store, plan, patient_codes(cases["patient"]))
    external = _read_table(folder, "cohorts.parquet").groupby("cohort") if plan.cohorts else ()
    cohort_cases = {str(name): own.reset_index(drop=True) for name, own in external}
    with _one_thread():
        by_trial = {trial.id: reader.read(trial) for trial in plan.trials}
    return Results(plan, folder, by_trial, cases, splits, cohort_cases)


def _read_table(folder: StudyFolder, name: str) -> pd.DataFrame:
    try:
        return pd.read_parquet(folder.path / name)
    except (OSError, ValueError) as error:
        raise StudyError(
            f"{name} in {folder.location} is missing or damaged; run the study again, which writes it and trains no "
            "finished fit."
        ) from error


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
