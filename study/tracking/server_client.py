"""A light MLflow server on loopback. It has no authentication, so it never listens anywhere else."""

import socket
import time

from study.base.processes import Child
from study.errors import StudyError
from study.store.output import Output, StudyFolder
from study.tracking import server_main
from study.tracking.mirror_client import QUIET_MLFLOW, mirroring
from study.tracking.shared_files import is_mirrored

_HOST = "127.0.0.1"
_HINT = "The + beside the study opens its cells and trials. Ctrl-C ends the server."


def runs_link(base: str, folder: StudyFolder) -> str:
    """MLflow's front page is its GenAI view, which shows no runs."""
    experiment = folder.mlflow_ids().get("experiment")
    return f"{base}/#/experiments{f'/{experiment}/runs' if experiment else ''}?workflowType=machine_learning"


def serve(output: Output, study: str | None, port: int) -> None:
    if not (studies := output.studies()):
        raise StudyError(f"No study has run in {output.location}; give the --out of the run.")
    folder = output.existing(study or studies[0])
    is_served = output.tracking_uri.startswith(("http://", "https://"))
    if not is_served:
        require_free(port)
    if not is_mirrored(folder) and not folder.is_locked():
        with mirroring(folder, print):  # Rebuilds a database that was lost, or never was on this machine.
            pass
    if is_served:
        print(runs_link(output.tracking_uri.rstrip("/"), folder))
        return
    log = output.path / "mlflow-server.log"
    options = ["--backend-store-uri", output.tracking_uri, "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", str(output.path / "mlflow-artifacts"), "--host", _HOST, "--port", str(port)]
    while output.database and not output.database.exists() and folder.is_locked():
        time.sleep(0.2)  # A run that has just begun is creating it.
    server = Child(server_main, options, log, {**QUIET_MLFLOW, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
    try:
        while server.process.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.process.poll() is None:
            print(f"{runs_link(f'http://{_HOST}:{port}', folder)}\n{_HINT}", flush=True)
            server.process.wait()
        raise StudyError(f"MLflow's server ended; see {log}.")
    finally:
        server.end(patience=10)


def require_free(port: int) -> None:
    if _answers(port):
        raise StudyError(f"Port {port} is in use; choose another with --port.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
