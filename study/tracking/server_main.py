"""Runs MLflow's server until the parent process is gone, so that none outlives a `study ui` that was killed."""

import os
import subprocess
import sys
import threading

from study.base.processes import die, from_parent, kill_own_tree


def main(options: list[str]) -> None:
    server = subprocess.Popen([sys.executable, "-P", "-m", "mlflow", "server", *options], stdin=subprocess.DEVNULL)
    threading.Thread(target=lambda: os._exit(server.wait()), daemon=True).start()
    for _ in from_parent():
        pass
    kill_own_tree()
    die()


if __name__ == "__main__":
    main(sys.argv[1:])
