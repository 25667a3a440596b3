"""Helper processes that end with their parent, even one that is killed outright.

A child's stdin is a socket to its parent, which carries lines of JSON both ways and closes when the parent is gone.
"""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import psutil


class Child:
    """Runs `module` with this process's import path."""

    def __init__(self, module: str, arguments: list[str], log: Path, variables: Mapping[str, str]) -> None:
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self._socket, theirs = socket.socketpair()
        self._unread = b""
        with log.open("ab") as output, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, *arguments],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PYTHONPATH": path, **variables},
                start_new_session=True,  # Ctrl-C reaches the parent alone, which ends its children in order.
            )

    def send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):  # Its last messages say why it has gone.
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def messages(self) -> list[dict[str, Any]]:
        """Those that have arrived since the last call."""
        with contextlib.suppress(ConnectionError):
            while select.select([self._socket], [], [], 0)[0] and (data := self._socket.recv(2**16)):
                self._unread += data
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]

    def end(self, patience: float | None) -> bool:
        """Whether the child ended well within `patience` seconds. Otherwise, or on Ctrl-C, it is killed."""
        self._socket.close()
        try:
            return self.process.wait(patience) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            kill_tree(self.process)


def kill_tree(process: subprocess.Popen) -> None:
    if process.poll() is None:
        _kill_descendants(process.pid)
        process.kill()
        process.wait()


def from_parent() -> Iterator[dict[str, Any]]:
    """For the child: its parent's messages, until the parent is done or dead."""
    with contextlib.suppress(ConnectionError), open(0, "rb", closefd=False) as lines:
        yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def to_parent(**message: Any) -> None:
    with contextlib.suppress(ConnectionError):
        os.write(0, json.dumps(message).encode() + b"\n")


def kill_own_tree() -> None:
    _kill_descendants(os.getpid())


def die() -> NoReturn:
    """For the child: end, with whatever another of its threads has started since `kill_own_tree`."""
    os.killpg(0, signal.SIGKILL)
    raise AssertionError


def _kill_descendants(pid: int) -> None:
    """All are stopped first, so that none can start a process that the list lacks."""
    found: set[psutil.Process] = set()
    while new := set(psutil.Process(pid).children(recursive=True)) - found:
        found |= new
        for process in new:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
    for process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
