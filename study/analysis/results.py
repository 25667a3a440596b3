"""A study's results as data frames, computed from the store."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from study.analysis.metrics import metric_names
from study.analysis.trials import TrialReader, TrialResult
from study.folder import StudyFolder
from study.plan import Plan


@dataclass(frozen=True)
class Results:
    plan: Plan
    folder: StudyFolder
    by_trial: dict[str, TrialResult]

    @property
    def complete(self) -> bool:
        return all(result.status == "finished" for result in self.by_trial.values())

    @functools.cached_property
    def metric_columns(self) -> list[str]:
        return [f"{part}_{name}" for part in ("val", "test") for name in metric_names(self.plan.data.classes)]

    @property
    def trials(self) -> pd.DataFrame:
        """A row a trial."""
        return self._trials.assign(mlflow_run_id=self._trials["trial"].map(self.folder.mlflow_runs()).astype("str"))

    @functools.cached_property
    def _trials(self) -> pd.DataFrame:
        rows = []
        for result in self.by_trial.values():
            trial, facts, cell = result.trial, result.facts, self.plan.cells[result.trial.cell]
            rows.append(
                {"trial": trial.id, "cell": cell.id, "repeat": trial.repeat, "status": result.status}
                | cell.params
                | cell.axes
                | dict.fromkeys(self.metric_columns, np.nan)
                | result.metrics
                | {"best_epoch": facts.get("epoch"), "parameters": facts.get("parameters")}
                | {"seconds": facts.get("seconds"), "error": facts.get("error"), "synthetic": self.plan.synthetic}
            )
        return pd.DataFrame(rows)

    @functools.cached_property
    def splits(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder.path / "splits.parquet")

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each validation and test image of each finished trial; `scores` has one value a class."""
        images, classes = (pd.read_parquet(self.folder.path / "images.parquet"), np.array(self.plan.data.classes))
        parts = [
            pd.DataFrame(
                {
                    "trial": result.trial.id,
                    "split": part,
                    "image": images["image"].to_numpy()[scored.rows],
                    "label": images["label"].to_numpy()[scored.rows],
                    "predicted": classes[scored.predicted]
                    if scored.predicted.ndim == 1
                    else ["|".join(classes[row > 0]) for row in scored.predicted],
                    "scores": list(scored.scores),
                }
            )
            for result in self.by_trial.values()
            for part, scored in result.scored.items()
        ]
        columns = ["trial", "split", "image", "label", "predicted", "scores"]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row a cell: n, and the mean, s.d. and 95% interval of each metric over its finished trials."""
        cells = pd.DataFrame([{"cell": cell.id, **cell.axes} for cell in self.plan.cells.values()])
        cells = cells.set_index("cell")
        finished = self._trials[self._trials["status"] == "finished"].groupby("cell")
        cells["n"] = finished.size().reindex(cells.index, fill_value=0)
        cells["parameters"] = finished["parameters"].first()
        metrics = finished[self.metric_columns]
        mean, sd, count = metrics.mean(), metrics.std(), metrics.count()
        half = stdtrit(count - 1, 0.975) * sd / np.sqrt(count)
        parts = {"mean": mean, "sd": sd, "low": (mean - half).clip(lower=0), "high": (mean + half).clip(upper=1)}
        columns = {f"{name}_{kind}": part[name] for name in self.metric_columns for kind, part in parts.items()}
        return cells.join(pd.DataFrame(columns)).assign(synthetic=self.plan.synthetic).reset_index()


def collect_results(folder: StudyFolder, plan: Plan) -> Results:
    reader = TrialReader(folder.output.store, plan)
    return Results(plan, folder, {trial.id: reader.read(trial) for trial in plan.trials})
