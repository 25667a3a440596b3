"""Starts the mirror in a process of its own, so that a slow or dead server cannot hold up training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.children import end_child, start_child
from study.folder import StudyFolder

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_CATCH_UP_SECONDS = 3600


def start_mirror(folder: StudyFolder) -> Callable[[], bool]:
    """Gives the function that lets the mirror catch up and end, and tells whether it did."""
    arguments = [str(folder.output.path), folder.name]
    child = start_child("study.tracking.process", arguments, folder.path / "mlflow.log", QUIET_MLFLOW | _IMPATIENT)
    return lambda: end_child(child, _CATCH_UP_SECONDS)


@contextmanager
def mirroring(folder: StudyFolder, warn: Callable[[str], None]) -> Iterator[None]:
    finish = start_mirror(folder)
    try:
        yield
    finally:
        if not finish():
            warn(f"MLflow is behind (see {folder.path / 'mlflow.log'}). Nothing is lost: the next run catches it up.")
