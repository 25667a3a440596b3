"""The result files that go to MLflow, and whether MLflow is up to date with them."""

from study.base.hashing import digest, file_digest
from study.store.output import PLAN, StudyFolder


def shared_files(folder: StudyFolder) -> list[str]:
    """The results that name no image and no patient."""
    tables = [f"{table}.{kind}" for table in ("summary", "comparisons") for kind in ("csv", "md", "tex")]
    return [name for name in (*tables, "report.html") if (folder.path / name).exists()]


def mirrored_state(folder: StudyFolder) -> str | None:
    """A hash that changes with the results or with our database. None for a server, which has to be asked."""
    database = folder.output.database
    if not database or not database.exists():
        return None
    contents = [file_digest(folder.path / name) for name in (PLAN, *shared_files(folder))]
    status = database.stat()
    return digest(contents, status.st_size, status.st_mtime_ns)


def is_mirrored(folder: StudyFolder) -> bool:
    """This does not import MLflow, which takes seconds."""
    return folder.mlflow_ids().get("state", "") == mirrored_state(folder)
