"""Logs an exported model to its study's MLflow. Only the client is used, so an active run is left alone."""

import contextlib
import os
import shutil
import tempfile
import warnings
from importlib.metadata import requires, version
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from study.errors import StudyError
from study.export.manifest import Manifest, read_manifest
from study.export.predictions import score_columns
from study.store.output import StudyFolder
from study.tracking import pyfunc
from study.tracking.mirror_client import QUIET_MLFLOW
from study.tracking.sqlite_files import Locked

# MLflow reads these as it is imported, and by default tries a dead server for minutes.
for _name, _value in {**QUIET_MLFLOW, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}.items():
    os.environ.setdefault(_name, _value)

import mlflow.pyfunc  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402
from mlflow.models import ModelSignature  # noqa: E402
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema  # noqa: E402

from study.tracking.database import Database, open_database  # noqa: E402
from study.tracking.runs import Runs  # noqa: E402

_CARRIED = ("study", "trainables")


def log_model(folder: StudyFolder, model: str | Path, register: str | None = None) -> str:
    """The address for `mlflow.pyfunc.load_model`: of a new version of `register` if that is given."""
    model = Path(model).expanduser()
    manifest = read_manifest(model)
    try:
        with open_database(folder.output) as database:
            return _log(folder, database, model, manifest, register)
    except (MlflowException, Locked) as error:
        raise StudyError(f"{model} is exported, but MLflow did not take it: {error}") from error


def _log(folder: StudyFolder, database: Database | None, model: Path, manifest: Manifest, register: str | None) -> str:
    runs = Runs(folder, database)
    client = runs.client
    if trial := runs.known.get(manifest.members[0].trial):
        run_id = trial.id
    else:  # This MLflow has not mirrored the study.
        run_id = client.create_run(runs.experiment, run_name="export").info.run_id
        client.set_terminated(run_id)
    tags = {"medsweep.cell": manifest.cell, "medsweep.synthetic": str(manifest.synthetic)}
    tags["medsweep.trials"] = " ".join(member.trial for member in manifest.members)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # One would be an image's path.
        saved = _save_pyfunc(model, manifest, Path(scratch))
        logged = client.create_logged_model(runs.experiment, "model", run_id, tags)
        client.log_model_artifacts(logged.model_id, str(saved))
    client.finalize_logged_model(logged.model_id, "READY")
    # Two exports at once would otherwise both make the same version.
    with database.changing() if database else contextlib.nullcontext():
        if register is None:
            return logged.model_uri
        try:
            client.create_registered_model(register)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        # Given a models:/ address or no run, the registry would look in the global tracking store, not in ours.
        entry = client.create_model_version(register, logged.artifact_location, run_id, tags, model_id=logged.model_id)
    return f"models:/{register}/{entry.version}"


def _save_pyfunc(model: Path, manifest: Manifest, scratch: Path) -> Path:
    """medsweep's own code goes along, so that a server needs only the libraries. The user's other files do not."""
    for file in manifest.files():
        (scratch / "model" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model / file, scratch / "model" / file)
    scores = (ColSpec("double", name) for name in score_columns(manifest))
    signature = ModelSignature(
        Schema([ColSpec("string", "image")]),
        Schema([ColSpec("string", "image"), ColSpec("string", "predicted"), *scores]),
        ParamSchema([ParamSpec(name, "boolean", False) for name in ("at_threshold", "windowed")]),
    )
    mlflow.pyfunc.save_model(
        str(scratch / "pyfunc"),
        loader_module=pyfunc.__name__,
        data_path=str(scratch / "model"),
        code_paths=[str(files(package)) for package in _CARRIED],
        pip_requirements=_libraries(),
        signature=signature,
    )
    return scratch / "pyfunc"


def _libraries() -> list[str]:
    """medsweep's dependencies at their installed versions, less a build's suffix such as +cpu, which no index has."""
    pinned = []
    for need in map(Requirement, requires("medsweep") or []):
        if need.marker is None:
            need.specifier = SpecifierSet(f"=={Version(version(need.name)).public}")
            pinned.append(str(need))
    return pinned
