"""The one process that writes to MLflow. `mirror_client` starts it, and it follows a study until its parent is done."""

import os
import sqlite3
import sys
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from study.base.interpreter import collect_garbage_rarely
from study.base.processes import from_parent
from study.store.output import Output, StudyFolder

if TYPE_CHECKING:
    from study.tracking.mirror import Mirror
    from study.tracking.search_mirror import SearchMirror

_POLL_SECONDS = 2
_RETRY_SECONDS = 5
_SILENCE_SECONDS = 120


def main(out: str, name: str, phase: str) -> None:
    """`phase` is `search` or `study`."""
    collect_garbage_rarely()
    folder = StudyFolder(Output.at(out), name)
    done = threading.Event()
    threading.Thread(target=_watch, args=(done,), daemon=True).start()
    # MLflow is imported only here, since the command's process imports this module too.
    from sqlalchemy import Engine, event

    from study.tracking.mirror import Mirror
    from study.tracking.search_mirror import SearchMirror

    if folder.output.database:
        event.listen(Engine, "connect", _skip_syncs)
    # The mirror of a run that was killed may still be concluding.
    with FileLock(folder.path / ".mirror.lock"):
        has_caught_up = _follow(folder, SearchMirror if phase == "search" else Mirror, done)
    os._exit(0 if has_caught_up else 1)  # Unloading PyTorch and MLflow in order would take a second.


def _follow(folder: StudyFolder, kind: "type[Mirror | SearchMirror]", done: threading.Event) -> bool:
    """Whether MLflow has caught up."""
    database = folder.output.database
    mirror = None
    opened = False
    while True:
        if opened and database and not database.exists():
            os.execv(sys.executable, sys.orig_argv)  # MLflow keeps its connection to a deleted file for good.
        is_last = done.is_set()
        is_fresh = mirror is None
        try:
            mirror = mirror or kind(folder)
            opened = True
            mirror.sync()
            if is_last:
                mirror.conclude()
                return True
        except Exception:
            traceback.print_exc()
            if database and _is_damaged(database):
                database.replace(database.with_name(f"{database.name}.damaged"))
                opened = True
                continue
            if is_fresh and done.is_set() and (is_last or not database):
                return False
            mirror = None  # What MLflow holds is now unknown, so the next attempt reads it afresh.
        done.wait(_POLL_SECONDS if mirror else _RETRY_SECONDS)


def _skip_syncs(connection: sqlite3.Connection, _: object) -> None:
    """MLflow commits five times a trial, and waiting for the disk would take as long as all its other work.

    Only a crash of the whole machine can then damage the database, and a damaged one is rebuilt.
    """
    connection.execute("PRAGMA synchronous=OFF")


def _is_damaged(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection:
            return connection.execute("PRAGMA quick_check").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _watch(done: threading.Event) -> None:
    """HTTP requests time out, but a database's may hang: after the parent, waiting without work ends the process."""
    for _ in from_parent():
        pass
    done.set()
    while True:
        worked = time.process_time()
        time.sleep(_SILENCE_SECONDS)
        if time.process_time() - worked < 0.2:
            print(f"MLflow has not answered for {_SILENCE_SECONDS} s.")
            os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
