"""Runs a `--cluster` study on the head, so that it goes on when the ssh connection drops."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from study.store.output import Output
from study.store.result_files import WRITTEN
from study.store.sources import folder_of


def follow(job: Path, cluster: str) -> None:
    """Start the job unless it is running, and print its log until it ends. The job holds the lock while it lives."""
    with (job / "lock").open("w") as lock:
        if _take(lock):
            shutil.rmtree(job / "results", ignore_errors=True)
            (job / "results").mkdir()
            with (job / "log").open("wb") as log:
                command = [sys.executable, "-u", "-m", __spec__.name, "run", str(job)]
                keeper = subprocess.Popen(command, stdin=lock, stdout=log, stderr=log, start_new_session=True)
            (job / "pid").write_text(str(keeper.pid))
    if "--dry-run" not in json.loads((job / "job.json").read_bytes())["options"]:
        stop = shlex.join(["ray", "exec", cluster, f"kill -- -{(job / 'pid').read_text()}"])
        print(f"Running on the head, with or without this connection. To stop it: {stop}")
    with (job / "lock").open("w") as lock, (job / "log").open("rb") as log:
        has_ended = False
        while not has_ended:
            time.sleep(0.3)
            has_ended = _take(lock)
            os.write(1, log.read())


def run(job: Path) -> None:
    order = json.loads((job / "job.json").read_bytes())
    files = (job / "files").absolute()
    study = order["study"] or str(files / order["file"])
    options = order["options"]
    command = [sys.executable, "-P", "-u", "-m", "study.run", study, *options]
    status = subprocess.call(command, stdin=subprocess.DEVNULL, env={**os.environ, "PYTHONPATH": str(files)})
    if status in (0, 1) and "--dry-run" not in options:
        given = [option.removeprefix("--out=") for option in options if option.startswith("--out=")]
        output, stem = Output.at(given[0] if given else None), Path(study).stem
        file = files / "search_spaces" / order["file"] if order["study"] else Path(study)
        own = {folder_of(output.files, name, file) for name in (stem, f"{stem}-demo")}
        folder = output.existing(next(name for name in output.studies() if name in own))
        shutil.copytree(folder.path, job / "results" / folder.name, ignore=_hidden)
    (job / "results" / "status").write_text(str(status if status >= 0 else 128 - status))


def _hidden(_: str, names: list[str]) -> list[str]:
    """The list of written files goes along, so that the next copy can withdraw them."""
    return [name for name in names if name.startswith(".") and name != WRITTEN]


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    verb, folder, *rest = sys.argv[1:]
    if verb == "follow":
        follow(Path(folder), *rest)
    else:
        run(Path(folder))
