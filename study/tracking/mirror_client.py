"""Starts `mirror_main` in a process of its own, so that a slow or dead MLflow server cannot hold up training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.base.processes import Child
from study.store.output import StudyFolder
from study.tracking import mirror_main
from study.tracking.shared_files import is_mirrored

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


@contextmanager
def mirroring(
    folder: StudyFolder, warn: Callable[[str], None], search: bool = False, live: bool = True
) -> Iterator[None]:
    """Mirror the study's trials, or those of its `search`, during the block, and catch up at its end.

    Unless `live`, the process is started only if MLflow lacks something.
    """
    log = folder.path / "mlflow.log"

    def start() -> Child:
        arguments = [folder.output.location, folder.name, "search" if search else "study"]
        return Child(mirror_main, arguments, log, QUIET_MLFLOW | _IMPATIENT)

    child = start() if live or not is_mirrored(folder) else None
    try:
        yield
        child = child or (None if is_mirrored(folder) else start())
    finally:
        if child and not child.end(patience=None):  # It gives up by itself once MLflow stops answering.
            warn(f"MLflow is behind (see {log}). Nothing is lost: the same command catches it up.")
