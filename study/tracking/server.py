"""A light MLflow server on loopback. It has no authentication, so it never listens anywhere else."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import psutil

from study.errors import StudyError
from study.folder import Output, StudyFolder
from study.tracking.launch import QUIET_MLFLOW

_HOST = "127.0.0.1"


def runs_link(base: str, folder: StudyFolder) -> str:
    """MLflow's front page is its GenAI view, which shows no runs."""
    ids = folder.path / "mlflow.json"
    if not ids.exists():
        return f"{base}/#/experiments?workflowType=machine_learning"
    return f"{base}/#/experiments/{json.loads(ids.read_bytes())['experiment']}/runs?workflowType=machine_learning"


def serve(output: Output, study: str | None, port: int) -> None:
    if not output.studies():
        raise StudyError(f"No study has run in {output.path}; give the --out of the run.")
    folder = output.existing(study or output.studies()[0])
    if output.tracking_uri.startswith(("http://", "https://")):
        print(runs_link(output.tracking_uri.rstrip("/"), folder))
        return
    if _answers(port):
        raise StudyError(f"Port {port} is in use; choose another with --port.")
    log = output.path / "mlflow-server.log"
    command = ["mlflow", "server", "--backend-store-uri", output.tracking_uri, "--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", str(output.path / "mlflow-artifacts"), "--host", _HOST, "--port", str(port)]
    variables = {**os.environ, **QUIET_MLFLOW, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with log.open("wb") as file:
        server = psutil.Popen([sys.executable, "-m", *command], env=variables, stdout=file, stderr=subprocess.STDOUT)
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            print(f"{runs_link(f'http://{_HOST}:{port}', folder)}\nCtrl-C ends the server.", flush=True)
            server.wait()
        raise StudyError(f"MLflow's server ended; see {log}.")
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
