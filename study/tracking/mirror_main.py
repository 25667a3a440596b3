"""The one process that writes to MLflow. `mirror_client` starts it, and it follows a study until its parent is done."""

import os
import sqlite3
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING

from filelock import FileLock

from study.base.interpreter import collect_garbage_rarely
from study.base.processes import from_parent
from study.store.output import Output, StudyFolder
from study.tracking.sqlite_files import Locked

if TYPE_CHECKING:
    from study.tracking.database import Database
    from study.tracking.mirror import Mirror
    from study.tracking.search_mirror import SearchMirror

_POLL_SECONDS = 2
_RETRY_SECONDS = 5
# Of the time, at most. A large database is therefore written back less often.
_WRITING_SHARE = 0.05
_SILENCE_SECONDS = 15


def main(out: str, name: str, phase: str) -> None:
    """`phase` is `search` or `study`."""
    collect_garbage_rarely()
    folder = StudyFolder(Output.at(out), name)
    done = threading.Event()
    threading.Thread(target=_watch, args=(folder, done), daemon=True).start()
    # MLflow is imported only here, since the command's process imports this module too.
    from sqlalchemy import Engine, event

    from study.tracking.mirror import Mirror
    from study.tracking.search_mirror import SearchMirror

    if folder.output.database:
        event.listen(Engine, "connect", _skip_syncs)
    # The mirror of a run that was killed may still be concluding.
    with FileLock(folder.path / ".mirror.lock"):
        has_caught_up = follow(folder, SearchMirror if phase == "search" else Mirror, done)
    os._exit(0 if has_caught_up else 1)  # Unloading PyTorch and MLflow in order would take a second.


def follow(folder: StudyFolder, kind: "type[Mirror | SearchMirror]", done: threading.Event) -> bool:
    """Whether MLflow has caught up."""
    from study.tracking.database import open_database
    from study.tracking.runs import Runs

    while True:
        is_last = done.is_set()
        try:
            with open_database(folder.output) as database:
                _mirror(kind(folder, Runs(folder, database)), database, done)
            return True
        except Exception as error:  # What MLflow holds is now unknown, so the next attempt reads it afresh.
            traceback.print_exc()
            if is_last or (done.is_set() and isinstance(error, Locked)):
                return False
        done.wait(_RETRY_SECONDS)


def _mirror(mirror: "Mirror | SearchMirror", database: "Database | None", done: threading.Event) -> None:
    def write_back(full: bool = True) -> None:
        if database:
            database.sync(full)

    next_write = 0.0
    while not done.is_set():
        mirror.sync()
        if (began := time.monotonic()) >= next_write:
            write_back(full=False)
            next_write = began + (time.monotonic() - began) / _WRITING_SHARE
        done.wait(_POLL_SECONDS)
    write_back(full=False)  # This also takes in what the user has deleted.
    mirror.sync()
    mirror.conclude(write_back)


def _skip_syncs(connection: sqlite3.Connection, _: object) -> None:
    """MLflow commits five times a trial, and waiting for the disk would take as long as all its other work."""
    connection.execute("PRAGMA synchronous=OFF")


def _watch(folder: StudyFolder, done: threading.Event) -> None:
    """HTTP requests time out, but those to a user's database may hang: after the parent, idling ends the process."""
    for _ in from_parent():
        pass
    done.set()
    while folder.output.database is None:
        worked = time.process_time()
        time.sleep(_SILENCE_SECONDS)
        if time.process_time() - worked < 0.02:
            print(f"MLflow has not answered for {_SILENCE_SECONDS} s.")
            os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
