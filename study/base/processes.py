"""Helper processes that end with their parent, even one that is killed outright.

A child's stdin is a socket to its parent. It carries pickled messages both ways, and closes when the parent is gone.
"""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import psutil

from study.base.logs import shorten_log

_LOG_CHECK_SECONDS = 0.25


def module_command(module: ModuleType, arguments: list[str]) -> list[str]:
    return [sys.executable, "-P", "-u", "-m", module.__name__, *arguments]


def module_variables() -> dict[str, str]:
    """This process's environment, with its import path."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}


class Child:
    """Runs `module` as a script, with this process's import path. Its output is appended to `log`, up to a limit."""

    def __init__(self, module: ModuleType, arguments: list[str], log: Path, variables: Mapping[str, str]) -> None:
        self._connection, theirs = Pipe()
        with log.open("ab") as output, theirs:
            self.process = subprocess.Popen(
                module_command(module, arguments),
                stdin=theirs.fileno(),
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**module_variables(), **variables},
                start_new_session=True,  # Ctrl-C reaches the parent alone, which ends its children in order.
            )
        self._ended = threading.Event()
        self._log_keeper = threading.Thread(target=self._keep_short, args=(log,), daemon=True)
        self._log_keeper.start()

    def _keep_short(self, log: Path) -> None:
        has_ended = False
        while not has_ended:
            has_ended = self._ended.wait(_LOG_CHECK_SECONDS)
            with contextlib.suppress(OSError):
                shorten_log(log)

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # If the child has ended, its last messages say why.
            self._connection.send(message)

    def messages(self) -> list[Any]:
        """The messages that have arrived since the last call."""
        arrived = []
        with contextlib.suppress(EOFError, OSError):
            while self._connection.poll():
                arrived.append(self._connection.recv())
        return arrived

    def end(self, patience: float | None) -> bool:
        """Whether the child ended well within `patience` seconds. Otherwise, or on Ctrl-C, it is killed."""
        self._connection.close()
        try:
            return self.process.wait(patience) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            kill_tree(self.process)
            self._ended.set()
            self._log_keeper.join()


def kill_tree(process: subprocess.Popen) -> None:
    if process.poll() is None:
        _kill_descendants(process.pid)
        process.kill()
        process.wait()


def from_parent() -> Iterator[bytes]:
    """For the child: its parent's messages, until the parent is done or dead.

    They are left pickled, since loading one can import libraries, and the caller must notice the end at once.
    """
    with contextlib.suppress(EOFError, OSError):
        while True:
            yield _parent().recv_bytes()


def to_parent(message: object) -> None:
    with contextlib.suppress(ConnectionError):
        _parent().send(message)


@functools.cache
def _parent() -> Connection:
    return Connection(os.dup(0))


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
