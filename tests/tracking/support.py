"""The mirror in the test's own process, and what a user adds to MLflow."""

import tempfile
import threading
from pathlib import Path

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from study.tracking import mirror_main
from study.tracking.database import open_database
from study.tracking.mirror import Mirror
from tests.execution.harness import mlflow_runs

NOTE = "mlflow.note.content"


def mirror_here(folder):
    done = threading.Event()
    done.set()
    assert mirror_main.follow(folder, Mirror, done)


def add_model(client, run):
    """Version 1 of the registered model `net`, which is one small file."""
    logged = client.create_logged_model(run.info.experiment_id, "model", run.info.run_id)
    repository = get_artifact_repository(logged.artifact_location)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "MLmodel").write_text("weights")
        repository.log_artifacts(folder)
    client.create_registered_model("net")
    client.create_model_version("net", logged.artifact_location, run.info.run_id, model_id=logged.model_id)
    client.set_registered_model_alias("net", "best", 1)


def annotate(folder):
    """A note on every run, and a registered model."""
    with open_database(folder.output) as database, database.changing():
        client = MlflowClient(database.uri, database.uri)
        runs = client.search_runs([folder.mlflow_ids()["experiment"]])
        for run in runs:
            client.set_tag(run.info.run_id, NOTE, "mine")
        add_model(client, runs[0])


def assert_annotated(folder):
    """Also, the model's file and the study's tables are in this output folder."""
    client, runs = mlflow_runs(folder.path)
    assert runs and {run.data.tags.get(NOTE) for run in runs} == {"mine"}
    client = MlflowClient(client.tracking_uri, client.tracking_uri)
    model = client.get_model_version_download_uri("net", client.get_model_version_by_alias("net", "best").version)
    study = client.get_run(folder.mlflow_ids()["study_run"]).info.artifact_uri
    assert all(uri.startswith(f"{folder.output.artifacts.as_uri()}/") for uri in (model, study))
    assert Path(local_file_uri_to_path(model), "MLmodel").read_text() == "weights"
    assert Path(local_file_uri_to_path(study), "summary.csv").read_text() == (folder.path / "summary.csv").read_text()
