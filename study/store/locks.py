"""Who is using a folder. One machine's processes take locks; machines that share a bucket keep touching a file."""

import contextlib
import fcntl
import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from study.base.atomic import write_text
from study.store.filesystem import Files

_HEARTBEAT_SECONDS = 30
_SILENT_SECONDS = 4 * _HEARTBEAT_SECONDS
_RETRY_SECONDS = 2


def is_locked(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # A folder that can only be read.
        return False


@contextlib.contextmanager
def locked(lock: Path, on_wait: Callable[[], None], shared: bool = False) -> Iterator[None]:
    """Any number of processes can hold a `shared` lock. The system releases it however a process ends."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with lock.open("a+") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, kind)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A forked child would hold it on.


def copy_id(folder: Path) -> str:
    """Tells this working copy from every other, even on machines with one host name."""
    path = folder / ".copy-id"
    with locked(folder / ".copy-id.lock", lambda: None):
        if not path.exists():
            write_text(path, uuid.uuid4().hex)
        return path.read_text()


class Heartbeats:
    """A file for each process that is at work, in one `folder` of a bucket. On a disk there are none.

    This machine's own are ignored: its locks tell at once whether those processes are alive.
    """

    def __init__(self, files: Files, folder: str) -> None:
        self._files = files
        self._folder = folder

    @property
    def _machine(self) -> str:
        return copy_id(self._files.local)

    def elsewhere(self) -> bool:
        """Whether another machine is at work, or was killed less than two minutes ago."""
        beats = self._files.listing(self._folder) if self._files.is_remote else {}
        others = (info for name, info in beats.items() if info.is_file and not name.startswith(self._machine))
        return any(time.time() - info.mtime_ns / 1e9 < _SILENT_SECONDS for info in others)

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        if not self._files.is_remote:
            yield
            return
        name = f"{self._folder}/{self._machine}-{os.getpid()}"
        self._files.write(name, b"")
        try:
            with repeating(lambda: self._files.write(name, b""), _HEARTBEAT_SECONDS):
                yield
        finally:
            with contextlib.suppress(OSError):
                self._files.delete(name)

    @contextlib.contextmanager
    def alone(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Each machine writes its file before it looks for others, so two can never both find none."""
        while True:
            if not self.elsewhere():
                with self.beating():
                    if not self.elsewhere():
                        yield
                        return
            on_wait()
            time.sleep(_RETRY_SECONDS * random.SystemRandom().uniform(0.5, 1.5))


@contextlib.contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do `action` in the background during the block. If the storage fails, the next turn tries again."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            with contextlib.suppress(OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
