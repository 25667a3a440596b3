"""A study's runs in MLflow, found by a tag of ours, so that writing twice changes nothing."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from study.folder import StudyFolder

ID_TAG = "medsweep.id"
PARENT_TAG = "mlflow.parentRunId"
_MOST_METRICS = 1000


@dataclass
class KnownRun:
    id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float]


class Runs:
    """`known` mirrors what MLflow holds, by our id, and lets each call send only what is new."""

    def __init__(self, folder: StudyFolder) -> None:
        # Two studies that start at once would both create the database's tables.
        with FileLock(folder.output.path / ".mlflow.lock"):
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
            is_ours = folder.output.tracking_uri.startswith("sqlite:")
            artifacts = (folder.output.path / "mlflow-artifacts").as_uri() if is_ours else None
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(folder.name, artifacts, kind)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def ensure(
        self, id: str, name: str, parent: KnownRun | None, params: Mapping[str, object], began: float | None = None
    ) -> KnownRun:
        nesting = {PARENT_TAG: parent.id} if parent else {}
        if id not in self.known:
            tags = {ID_TAG: id, "mlflow.source.name": "medsweep", **nesting}
            run = self.client.create_run(self.experiment, int(1000 * (began or time.time())), tags, name)
            self.known[id] = KnownRun(run.info.run_id, "RUNNING", tags, {})
        known = self.known[id]
        if params and "medsweep.params" not in known.tags:
            self.client.log_batch(known.id, params=[Param(_key(k), str(v)) for k, v in params.items()])
            nesting["medsweep.params"] = "logged"
        self.tag(known, nesting)
        return known

    def tag(self, run: KnownRun, tags: Mapping[str, object]) -> None:
        new = {key: str(value)[:5000] for key, value in tags.items() if run.tags.get(key) != str(value)[:5000]}
        if new:
            self.client.log_batch(run.id, tags=[RunTag(key, value) for key, value in new.items()])
            run.tags.update(new)

    def log_final(self, run: KnownRun, metrics: Mapping[str, float]) -> None:
        """Undefined metrics are left out."""
        new = {_key(name): value for name, value in metrics.items() if isfinite(value)}
        self._log(run, [(0, {name: value for name, value in new.items() if run.metrics.get(name) != value})])

    def log_curves(self, run: KnownRun, history: Iterable[Mapping[str, float]]) -> None:
        logged = run.metrics.get("curve/epoch", 0)
        rows = (row for row in history if row["epoch"] > logged)
        self._log(run, [(int(row["epoch"]), {_key(f"curve/{k}"): v for k, v in row.items()}) for row in rows])

    def _log(self, run: KnownRun, rows: list[tuple[int, dict[str, float]]]) -> None:
        """A batch holds whole rows, so an interruption never leaves half an epoch."""
        widest = max([1, *(len(row) for _, row in rows)])
        now, at_once = int(1000 * time.time()), max(_MOST_METRICS // widest, 1)
        for first in range(0, len(rows), at_once):
            batch = [Metric(k, v, now, step) for step, row in rows[first : first + at_once] for k, v in row.items()]
            if batch:
                self.client.log_batch(run.id, metrics=batch)
                run.metrics.update({metric.key: metric.value for metric in batch})

    def set_status(self, run: KnownRun, status: str, ended: float | None = None) -> None:
        if run.status != status:
            if status == "RUNNING":
                self.client.update_run(run.id, status)
            else:
                self.client.set_terminated(run.id, status, int(1000 * (ended or time.time())))
            run.status = status


def _key(name: str) -> str:
    """MLflow's alphabet for keys. Only our own prefix may hold a slash, since it takes keys for paths."""
    prefix, rest = ("curve/", name[6:]) if name.startswith("curve/") else ("", name)
    return prefix + re.sub(r"[^\w\- .]", lambda match: f"_{ord(match[0]):x}_", rest)[:240]
