"""The result files that go to MLflow, and whether MLflow is up to date with them."""

import os

from study.base.hashing import digest, file_digest
from study.store.output import PLAN, StudyFolder


def experiment_name(folder: StudyFolder) -> str:
    """The variable is remembered, so that `study ui` in another shell does not start a second experiment."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or folder.mlflow_ids().get("name") or folder.name


def shared_files(folder: StudyFolder) -> list[str]:
    """The results that name no image and no patient."""
    tables = [f"{table}.{kind}" for table in ("summary", "comparisons") for kind in ("csv", "md", "tex")]
    return [name for name in (*tables, "evaluation.csv", "report.html") if (folder.path / name).exists()]


def mirrored_state(folder: StudyFolder) -> str | None:
    """A hash of the results, our database and its artifacts. None for a server, which has to be asked."""
    database, artifacts = folder.output.database, folder.output.artifacts
    if not database or not database.exists():
        return None
    contents = [file_digest(folder.path / name) for name in (PLAN, *shared_files(folder))]
    # The paths are absolute, so the hash also changes when the folder is moved.
    paths = sorted(str(path) for pattern in ("*/*", "*/artifacts/**/*") for path in artifacts.glob(pattern))
    status = database.stat()
    return digest(contents, experiment_name(folder), paths, status.st_size, status.st_mtime_ns)


def is_mirrored(folder: StudyFolder) -> bool:
    """This does not import MLflow, which takes seconds."""
    return folder.mlflow_ids().get("state", "") == mirrored_state(folder)
