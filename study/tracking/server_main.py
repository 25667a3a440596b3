"""Serves MLflow's interface until the parent process is gone, so that none outlives a `study ui` that was killed."""

import contextlib
import os
import secrets
import socket
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING

from study.base.processes import from_parent, to_parent
from study.errors import StudyError
from study.store.output import Output, StudyFolder
from study.tracking.mirror_client import mirroring

if TYPE_CHECKING:
    from study.tracking.database import Database

HOST = "127.0.0.1"
_SYNC_SECONDS = 1


def listen(port: int, or_next: bool) -> socket.socket:
    """On `port` or, if that is taken and `or_next` is set, on the first free port after it."""
    for number in range(port, 65536 if or_next else port + 1):
        with contextlib.suppress(OSError):
            return socket.create_server((HOST, number))
    raise StudyError(f"Port {port} is in use; choose another with --port.")


def main(out: str, name: str, port: str, or_next: str) -> None:
    """Sends the parent the port and the token, or a StudyError."""
    from study.tracking.database import open_database

    folder = StudyFolder(Output.at(out), name)
    try:
        with listen(int(port), or_next == "True") as listener, open_database(folder.output) as database:
            _catch_up(folder, database)
            _serve(folder.output, database, listener)
    except StudyError as error:
        to_parent(StudyError(str(error)))
    os._exit(0)


def _catch_up(linked: StudyFolder, database: "Database | None") -> None:
    """Mirror the study that the link leads to, and any other that MLflow has lost or never had on this machine."""
    from study.tracking.experiments import find_experiment

    output = linked.output
    for folder in (StudyFolder(output, name) for name in output.studies()):
        is_lost = database and not (find_experiment(folder, database) and _has_artifacts(folder))
        if (folder == linked or is_lost) and not folder.is_locked():
            folder.fetch()
            with mirroring(folder, to_parent, live=False):
                pass
    if database:
        database.sync()


def _has_artifacts(folder: StudyFolder) -> bool:
    run = folder.mlflow_ids().get("study_run", "")
    return bool(run) and (folder.output.artifacts / run).exists()


def _serve(output: Output, database: "Database | None", listener: socket.socket) -> None:
    import uvicorn
    from mlflow.server import constants

    from study.tracking.server_app import guarded

    # This is how `mlflow server` tells its own workers what to serve.
    uri = database.uri if database else output.tracking_uri
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = output.artifacts.as_uri()
    from mlflow.server.asgi import app

    def save() -> None:
        if database and database.has_changes:
            _sync(database, full=True)

    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    # No access log, which would hold the token.
    config = uvicorn.Config(guarded(app, token, port, save), lifespan="off", ws="none", access_log=False)
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    if database:
        threading.Thread(target=_follow, args=(database,), daemon=True).start()
    to_parent((port, token))
    for _ in from_parent():
        pass
    save()


def _follow(database: "Database") -> None:
    """Shows a running study's progress, and takes at most a fifth of the time for it."""
    while True:
        began = time.monotonic()
        _sync(database, full=database.has_changes)
        time.sleep(max(_SYNC_SECONDS, 4 * (time.monotonic() - began)))


def _sync(database: "Database", full: bool) -> None:
    try:
        database.sync(full)
    except Exception:  # The copy keeps its changes for the next turn.
        traceback.print_exc()


if __name__ == "__main__":
    main(*sys.argv[1:])
