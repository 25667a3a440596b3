"""A study's runs in MLflow, found by a tag of ours, so that writing twice changes nothing."""

import contextlib
import getpass
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from study.store.output import StudyFolder
from study.tracking.database import Database
from study.tracking.experiments import open_experiment, study_id
from study.tracking.shared_files import experiment_name

ID_TAG = "medsweep.id"
PARENT_TAG = "mlflow.parentRunId"
PICTURES_TAG = "medsweep.pictures"
_STUDY_TAG = "medsweep.study"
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
    artifact_uri: str = ""
    began: int = 0

    @classmethod
    def of(cls, run: Run) -> "KnownRun":
        info = run.info
        return cls(info.run_id, info.status, run.data.tags, run.data.metrics, info.artifact_uri, info.start_time)

    @property
    def folder(self) -> Path | None:
        """Holds its artifacts, unless a server does."""
        return Path(local_file_uri_to_path(self.artifact_uri)) if self.artifact_uri.startswith("file:") else None

    def new_curves(self, history: History) -> list[Row]:
        logged = self.metrics.get("curve/epoch", -1)
        return [(int(row["epoch"]), _curve(row)) for row in history if row["epoch"] > logged]

    def new_finals(self, metrics: Mapping[str, float]) -> list[Row]:
        """Undefined metrics are left out."""
        defined = {_key(name): value for name, value in metrics.items() if isfinite(value)}
        return [(0, {name: value for name, value in defined.items() if self.metrics.get(name) != value})]

    def beyond(self, metrics: Mapping[str, float]) -> set[str]:
        """The names of the run's metrics that `metrics` lacks or leaves undefined."""
        return self.metrics.keys() - {_key(name) for name, value in metrics.items() if isfinite(value)}

    def contradicts(self, history: History, is_whole: bool) -> bool:
        """Whether the curves came from a different attempt, such as one on other hardware."""
        logged = self.metrics.get("curve/epoch")
        row = next((row for row in history if row["epoch"] == logged), None)
        if row is None:
            return is_whole and logged is not None
        return any(self.metrics.get(name) != value for name, value in _curve(row).items())


class Runs:
    """`known` mirrors what MLflow holds, by our id, and lets each call send only what is new."""

    def __init__(self, folder: StudyFolder, database: Database | None) -> None:
        self._folder, self._database = folder, database
        self._uri = database.uri if database else folder.output.tracking_uri
        self._saved = folder.mlflow_ids()
        self._study = study_id(folder)
        self.client = MlflowClient(self._uri, self._uri if database else None)
        self.experiment = open_experiment(self.client, folder, database)
        self.known: dict[str, KnownRun] = {}
        # In format 1 a study had its experiment to itself, and its runs had no tag that says whose they are.
        was_ours = self._saved.get("experiment") == self.experiment and "study_run" not in self._saved
        for run in self._search("" if database or was_ours else f"tags.`{_STUDY_TAG}` = '{self._study}'"):
            if ID_TAG in run.tags and run.tags.get(_STUDY_TAG, self._study) == self._study:
                self.known[run.tags[ID_TAG]] = run
                self.tag(run, {_STUDY_TAG: self._study})

    def _search(self, condition: str) -> Iterator[KnownRun]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], condition, page_token=token)
            yield from map(KnownRun.of, page)
            if not (token := page.token):
                return

    def save_ids(self, trials: Iterable[str], **more: str) -> None:
        ids = {trial: self.known[trial].id for trial in trials if trial in self.known}
        if (name := experiment_name(self._folder)) != self._folder.name:
            more["name"] = name
        self._folder.save_mlflow_ids(self.experiment, ids, study_run=self.known["study"].id, **more)

    def open(self, id: str, name: str, parent: KnownRun | None, began: float | None = None) -> KnownRun:
        nesting = {PARENT_TAG: parent.id} if parent else {}
        if id not in self.known:
            tags = {ID_TAG: id, _STUDY_TAG: self._study, "mlflow.source.name": "medsweep", **nesting}
            with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
                tags["mlflow.user"] = getpass.getuser()
            self.known[id] = self._create(tags, name, int(1000 * (began or time.time())))
        self.tag(self.known[id], nesting)
        return self.known[id]

    def _create(self, tags: dict[str, str], name: str, began: int) -> KnownRun:
        """In our own database a run gets the same id each time that it is made, so links to it last."""
        if (database := self._database) is None:
            return KnownRun.of(self.client.create_run(self.experiment, began, tags, name))
        query = "SELECT 1 FROM runs WHERE run_uuid = ?"
        id = self._saved.get("runs", {}).get(tags[ID_TAG])
        if not id or database.execute(query, id):
            id = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.experiment}/{self._study}/{tags[ID_TAG]}").hex
        if database.execute(query, id):
            self.client.restore_run(id)
            return KnownRun.of(self.client.get_run(id))
        run = KnownRun.of(self.client.create_run(self.experiment, began, tags, name))
        run.artifact_uri = run.artifact_uri.replace(run.id, id)
        database.execute("UPDATE OR IGNORE tags SET run_uuid = ? WHERE run_uuid = ?", id, run.id)
        database.execute(
            "UPDATE runs SET run_uuid = ?, artifact_uri = ? WHERE run_uuid = ?", id, run.artifact_uri, run.id
        )
        run.id = id
        run.tags.update(database.execute("SELECT key, value FROM tags WHERE run_uuid = ?", id))  # A salvaged note.
        return run

    def clear_metrics(self, id: str) -> KnownRun:
        """A server cannot take a metric back, so there a new run takes over the tags, the notes and the children."""
        old = self.known[id]
        if self._database:
            for table in ("metrics", "latest_metrics"):
                self._database.execute(f"DELETE FROM {table} WHERE run_uuid = ?", old.id)
            old.metrics = {}
            return old
        stored = self.client.get_run(old.id)
        tags = {key: text for key, text in stored.data.tags.items() if key != PICTURES_TAG}
        new = KnownRun.of(self.client.create_run(self.experiment, stored.info.start_time, tags))
        self.client.log_batch(new.id, params=[Param(*pair) for pair in stored.data.params.items()])
        for child in (run for run in self.known.values() if run.tags.get(PARENT_TAG) == old.id):
            self.tag(child, {PARENT_TAG: new.id})
        self.set_status(new, old.status)
        self.client.delete_run(old.id)
        self.known[id] = new
        return new

    def artifacts(self, run: KnownRun) -> ArtifactRepository:
        return get_artifact_repository(run.artifact_uri, self._uri)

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
        # Two machines that mirror one trial from a bucket must write equal rows, or its curves would be doubled.
        now = run.began if self._database and self._folder.output.files.is_remote else int(1000 * time.time())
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


def _curve(row: Mapping[str, float]) -> dict[str, float]:
    return {f"curve/{_key(name)}": value for name, value in row.items()}


def _key(name: str) -> str:
    """MLflow's alphabet for keys, less the slash, since it takes keys for paths."""
    return re.sub(r"[^\w\- .]", lambda match: f"_{ord(match[0]):x}_", name)[:240]
