"""A study's runs in MLflow, found by a tag of ours, so that writing twice changes nothing."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from study.base.atomic import replacing, sweep
from study.store.output import StudyFolder, sqlite_uri

ID_TAG = "medsweep.id"
PARENT_TAG = "mlflow.parentRunId"
_PARAMS_TAG = "medsweep.params"
# MLflow takes 1,000 items a call, of which 100 may be parameters and 100 tags.
_MOST_METRICS = 800

Row = tuple[int, dict[str, float]]
History = Sequence[Mapping[str, float]]


@dataclass
class KnownRun:
    id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float]

    def new_curves(self, history: History) -> list[Row]:
        logged = self.metrics.get("curve/epoch", -1)
        return [(int(row["epoch"]), _curve(row)) for row in history if row["epoch"] > logged]

    def new_finals(self, metrics: Mapping[str, float]) -> list[Row]:
        """Undefined metrics are left out."""
        defined = {_key(name): value for name, value in metrics.items() if isfinite(value)}
        return [(0, {name: value for name, value in defined.items() if self.metrics.get(name) != value})]

    def contradicts(self, history: History, is_whole: bool) -> bool:
        """Whether the curves came from a different attempt, such as one on other hardware."""
        logged = self.metrics.get("curve/epoch")
        row = next((row for row in history if row["epoch"] == logged), None)
        if row is None:
            return is_whole and logged is not None
        return any(self.metrics.get(name) != value for name, value in _curve(row).items())


class Runs:
    """`known` mirrors what MLflow holds, by our id, and lets each call send only what is new."""

    def __init__(self, folder: StudyFolder) -> None:
        # Two studies that start at once would both create the database's tables.
        with FileLock(folder.output.path / ".mlflow.lock"):
            if (database := folder.output.database) and not database.exists():
                _create_database(database)
            self.client = MlflowClient(folder.output.tracking_uri)
            self.experiment = self._open_experiment(folder)
        self.known: dict[str, KnownRun] = {}
        token = None
        while True:
            page = self.client.search_runs([self.experiment], page_token=token)
            for run in page:
                if ID_TAG in run.data.tags:
                    known = KnownRun(run.info.run_id, run.info.status, run.data.tags, run.data.metrics)
                    self.known[run.data.tags[ID_TAG]] = known
            if not (token := page.token):
                break

    def _open_experiment(self, folder: StudyFolder) -> str:
        experiment = self.client.get_experiment_by_name(folder.name)
        if experiment is None:
            is_served = folder.output.tracking_uri.startswith(("http", "databricks"))
            artifacts = None if is_served else (folder.output.path / "mlflow-artifacts").as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(folder.name, artifacts, kind)
        if experiment.lifecycle_stage == "deleted":  # Its name could not be used again.
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def open(self, id: str, name: str, parent: KnownRun | None, began: float | None = None) -> KnownRun:
        nesting = {PARENT_TAG: parent.id} if parent else {}
        if id not in self.known:
            tags = {ID_TAG: id, "mlflow.source.name": "medsweep", **nesting}
            run = self.client.create_run(self.experiment, int(1000 * (began or time.time())), tags, name)
            self.known[id] = KnownRun(run.info.run_id, "RUNNING", tags, {})
        self.tag(self.known[id], nesting)
        return self.known[id]

    def discard(self, id: str) -> None:
        """MLflow cannot take a metric back."""
        self.set_status(self.known[id], "KILLED")
        self.client.delete_run(self.known.pop(id).id)

    def tag(self, run: KnownRun, tags: Mapping[str, object]) -> None:
        self.write(run, tags=tags)

    def write(
        self,
        run: KnownRun,
        rows: Iterable[Row] = (),
        tags: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> None:
        """Sends what is new, mostly in one call. A call holds whole rows, so none is ever left half logged."""
        params = {} if _PARAMS_TAG in run.tags else params or {}
        texts = {key: str(value)[:5000] for key, value in (tags or {}).items()}
        texts |= {_PARAMS_TAG: "logged"} if params else {}
        texts = {key: text for key, text in texts.items() if run.tags.get(key) != text}
        now = int(1000 * time.time())
        batches: list[list[Metric]] = [[]]
        for step, row in rows:
            if len(batches[-1]) + len(row) > _MOST_METRICS:
                batches.append([])
            batches[-1] += (Metric(name, value, now, step) for name, value in row.items())
        for batch in batches:
            if batch or texts:
                named = [Param(_key(name), str(value)) for name, value in params.items()]
                self.client.log_batch(run.id, batch, named, [RunTag(*pair) for pair in texts.items()])
                run.metrics.update({metric.key: metric.value for metric in batch})
                run.tags.update(texts)
                params, texts = {}, {}

    def set_status(self, run: KnownRun, status: str, ended: float | None = None) -> None:
        if run.status != status:
            if status == "RUNNING":
                self.client.update_run(run.id, status)
            else:
                self.client.set_terminated(run.id, status, int(1000 * (ended or time.time())))
            run.status = status


def _create_database(database: Path) -> None:
    """It is made under another name first, since MLflow can never open a database whose creation was cut short."""
    sweep(database.parent)
    with replacing(database) as temporary:
        MlflowClient(sqlite_uri(temporary)).search_experiments()


def _curve(row: Mapping[str, float]) -> dict[str, float]:
    return {f"curve/{_key(name)}": value for name, value in row.items()}


def _key(name: str) -> str:
    """MLflow's alphabet for keys, less the slash, since it takes keys for paths."""
    return re.sub(r"[^\w\- .]", lambda match: f"_{ord(match[0]):x}_", name)[:240]
