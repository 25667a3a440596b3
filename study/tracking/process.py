"""The one writer to MLflow: follows a study until its parent is done. `launch` starts it."""

import os
import pkgutil
import sqlite3
import sys
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import Engine, event

from study.children import from_parent
from study.collector import collect_rarely
from study.folder import Output, StudyFolder

_POLL_SECONDS = 2
_RETRY_SECONDS = 5
_SILENCE_SECONDS = 120


def main(out: str, name: str, mirror: str) -> None:
    collect_rarely()
    folder, done = StudyFolder(Output.at(out), name), threading.Event()
    threading.Thread(target=_watch, args=(done,), daemon=True).start()
    if folder.output.database:
        event.listen(Engine, "connect", _skip_syncs)
    # The mirror of a run that was killed may still be concluding.
    with FileLock(folder.path / ".mirror.lock"):
        has_caught_up = _follow(folder, pkgutil.resolve_name(mirror), done)
    os._exit(0 if has_caught_up else 1)  # Unloading PyTorch and MLflow in order would take a second.


def _follow(folder: StudyFolder, kind: Any, done: threading.Event) -> bool:
    mirror, database, opened = None, folder.output.database, False
    while True:
        if opened and database and not database.exists():
            os.execv(sys.executable, sys.orig_argv)  # MLflow keeps its connection to a deleted file for good.
        is_last, is_fresh = done.is_set(), mirror is None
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
