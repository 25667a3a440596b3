"""Finds or creates a study's experiment."""

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from study.base.hashing import digest
from study.store.locks import copy_id
from study.store.output import StudyFolder
from study.tracking.database import Database
from study.tracking.shared_files import experiment_name

_TAGS = {"mlflow.experimentKind": "custom_model_development"}
# At any other address a server decides where artifacts go.
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql", "file", "/")


def study_id(folder: StudyFolder) -> str:
    """Tells this study's runs from all others in its experiment, such as a colleague's of the same shipped study."""
    output = folder.output
    if output.database:
        return folder.name
    if output.files.is_remote:
        return digest(output.location.rstrip("/"), folder.name)
    return digest(copy_id(output.path), str(output.path.resolve()), folder.name)


def find_experiment(folder: StudyFolder, database: Database) -> str | None:
    """The id of the study's experiment in the output folder's database, even if the user has renamed it."""
    name = experiment_name(folder)
    query = "SELECT experiment_id FROM experiments WHERE experiment_id = ?1 OR name = ?2 ORDER BY experiment_id != ?1"
    return next((str(id) for (id,) in database.execute(query, _number(name), name)), None)


def open_experiment(client: MlflowClient, folder: StudyFolder, database: Database | None) -> str:
    """Its id. It is restored if it was deleted, since its name could not be used again."""
    experiment = _in_database(client, folder, database) if database else _elsewhere(client, folder)
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _in_database(client: MlflowClient, folder: StudyFolder, database: Database) -> Experiment:
    """MLflow would count up, and so give two experiments one id in two copies of the database."""
    if not find_experiment(folder, database):
        name = experiment_name(folder)
        counted = client.create_experiment(name, folder.output.artifacts.as_uri(), _TAGS)
        for table in ("experiments", "experiment_tags"):
            statement = f"UPDATE OR REPLACE {table} SET experiment_id = ? WHERE experiment_id = ?"
            database.execute(statement, _number(name), int(counted))
    return client.get_experiment(find_experiment(folder, database) or "")


def _elsewhere(client: MlflowClient, folder: StudyFolder) -> Experiment:
    output, name = folder.output, experiment_name(folder)
    artifacts = output.artifacts.as_uri() if output.tracking_uri.startswith(_DATABASES) else None
    experiment = _named(client, name, artifacts)
    location = experiment.artifact_location
    if artifacts and location != artifacts and location.endswith(f"/{output.artifacts.name}"):
        return _named(client, f"{name}-{study_id(folder)[:6]}", artifacts)  # Its files are in another output folder.
    return experiment


def _named(client: MlflowClient, name: str, artifacts: str | None) -> Experiment:
    if experiment := client.get_experiment_by_name(name):
        return experiment
    try:
        return client.get_experiment(client.create_experiment(name, artifacts, _TAGS))
    except MlflowException:
        if experiment := client.get_experiment_by_name(name):  # Someone else has just created it.
            return experiment
        raise


def _number(name: str) -> int:
    return int(digest(name)[:7], 16) + 1
