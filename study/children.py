"""Helper processes that end with their parent, even one that is killed outright: their stdin then closes."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path


def start_child(module: str, arguments: list[str], log: Path, variables: Mapping[str, str]) -> subprocess.Popen:
    """Run `module` with this process's import path. Close its stdin to tell it to end."""
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONPATH": path, **variables},
            start_new_session=True,  # Ctrl-C reaches the parent alone, which ends its children in order.
        )


def end_child(child: subprocess.Popen, patience: float) -> bool:
    """Whether the child ended well by itself within `patience` seconds. Otherwise it is killed."""
    assert child.stdin
    child.stdin.close()
    try:
        return child.wait(patience) == 0
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
        return False


def parent_is_done() -> threading.Event:
    """For the child: set once the parent has closed its stdin, or has died."""
    done = threading.Event()

    def wait() -> None:
        os.read(0, 1)
        done.set()

    threading.Thread(target=wait, daemon=True).start()
    return done
