"""Starts the mirror in a process of its own, so that a slow or dead server cannot hold up training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.children import Child
from study.digest import digest, file_digest
from study.folder import StudyFolder

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_MIRROR = "study.tracking.mirror:Mirror"


def shared_files(folder: StudyFolder) -> list[str]:
    """The results that name no image and no patient."""
    tables = [f"{table}.{kind}" for table in ("summary", "comparisons") for kind in ("csv", "md", "tex")]
    return [name for name in (*tables, "report.html") if (folder.path / name).exists()]


def mirrored_state(folder: StudyFolder) -> str | None:
    """Changes with the results or with our database. What has become of a server's runs, only it can say."""
    database = folder.output.database
    if not database or not database.exists():
        return None
    contents = [file_digest(folder.path / name) for name in ("plan.json", *shared_files(folder))]
    return digest(contents, (status := database.stat()).st_size, status.st_mtime_ns)


def is_mirrored(folder: StudyFolder) -> bool:
    """Told without MLflow, whose import alone takes seconds."""
    return folder.mlflow_ids().get("state", "") == mirrored_state(folder)


@contextmanager
def mirroring(
    folder: StudyFolder, warn: Callable[[str], None], mirror: str = _MIRROR, live: bool = True
) -> Iterator[None]:
    """Follows the block, then catches up. If not `live`, starts only when there is something to write.

    `mirror` names a class that takes the folder and has `sync()` and `conclude()`.
    """
    log = folder.path / "mlflow.log"

    def start() -> Child:
        arguments = [folder.output.location, folder.name, mirror]
        return Child("study.tracking.process", arguments, log, QUIET_MLFLOW | _IMPATIENT)

    child = start() if live or not is_mirrored(folder) else None
    try:
        yield
        child = child or (None if is_mirrored(folder) else start())
    finally:
        if child and not child.end(patience=None):  # It gives up by itself once MLflow stops answering.
            warn(f"MLflow is behind (see {log}). Nothing is lost: the same command catches it up.")
