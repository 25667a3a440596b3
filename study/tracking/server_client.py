"""`study ui`: starts `server_main`, and prints the link to it."""

import time

from study.base.processes import Child
from study.errors import StudyError
from study.store.output import Output, StudyFolder
from study.tracking import server_main
from study.tracking.mirror_client import QUIET_MLFLOW, mirroring

_HINT = "The link lets in whoever has it. The + beside the study opens its cells and trials. Ctrl-C ends the server."


def runs_link(base: str, folder: StudyFolder) -> str:
    """MLflow's front page is its GenAI view, which shows no runs."""
    experiment = folder.mlflow_ids().get("experiment")
    return f"{base}#/experiments{f'/{experiment}/runs' if experiment else ''}?workflowType=machine_learning"


def serve(output: Output, study: str | None, port: int, or_next: bool = True) -> None:
    """With `or_next`, a port that is taken gives way to the next free one."""
    if not (studies := output.studies()):
        raise StudyError(f"No study has run in {output.location}; give the --out of the run.")
    folder = output.existing(study or studies[0])
    if output.tracking_uri.startswith(("http://", "https://")):
        if not folder.is_locked():
            with mirroring(folder, print):
                pass
        print(runs_link(f"{output.tracking_uri.rstrip('/')}/", folder))
        return
    log = output.path / "mlflow-server.log"
    variables = {**QUIET_MLFLOW, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = Child(server_main, [output.location, folder.name, str(port), str(or_next)], log, variables)
    try:
        is_alive = True
        while is_alive:
            time.sleep(0.2)
            is_alive = server.process.poll() is None
            for message in server.messages():
                _show(message, folder)
        raise StudyError(f"MLflow's server ended; see {log}.")
    finally:
        server.end(patience=10)


def free_port(port: int) -> int:
    """That port, or the next free one."""
    with server_main.listen(port, or_next=True) as listener:
        return listener.getsockname()[1]


def _show(message: StudyError | str | tuple[int, str], folder: StudyFolder) -> None:
    if isinstance(message, StudyError):
        raise message
    if isinstance(message, tuple):
        port, token = message
        message = f"{runs_link(f'http://{server_main.HOST}:{port}/?token={token}', folder)}\n{_HINT}"
    print(message, flush=True)
