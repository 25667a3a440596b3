"""The output folder's MLflow database. Each process works on a copy on its own disk, and syncs that with mlflow.db.

A sync takes in what others have changed, row by row, and then writes the whole database back. So a run on a compute
node, `study ui` on the login node and a user's own MLflow client can all write at once.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from study.base.atomic import replacing, sweep
from study.store.filesystem import Files, Unreachable
from study.store.locks import Heartbeats, is_locked
from study.store.output import Output, sqlite_uri
from study.tracking import rows, schema, sqlite_files
from study.tracking.model_backups import back_up_models, restore_models
from study.tracking.sqlite_files import Locked, Version

_BACKUP = "mlflow/backup.db"
# What this machine last took from the bucket, or gave it.
_EXCHANGED = "mlflow/exchanged.db"
_PATIENCE_SECONDS = 120


class Database:
    """`uri` is the copy's address, for MLflow. Make one with `open_database`."""

    def __init__(self, output: Output, shared: Path, scratch: Path) -> None:
        self._output, self._shared, self._scratch = output, shared, scratch
        self._backup = output.store.files.local / _BACKUP
        self._numbers = itertools.count()
        self._file_lock = FileLock(output.path / ".mlflow.lock", timeout=_PATIENCE_SECONDS)
        self._thread_lock = threading.RLock()
        self._seen: Version | None = None
        self._copy = scratch / "mlflow.db"
        self.uri = sqlite_uri(self._copy)
        with self._alone():
            self._base = self._fetch()  # What mlflow.db held at the last sync.
            shutil.copyfile(self._base, self._copy)
            self._connection = rows.connect(self._copy)
            # They differ if paths had to be changed, as after a move.
            self._is_ahead = sqlite_files.header(self._base) != sqlite_files.header(shared)
            self._written = self._commits()
            with contextlib.suppress(Unreachable):  # A user who may only read the bucket can still browse.
                self.sync(full=True)
            restore_models(output, self._models())

    def close(self) -> None:
        with self._thread_lock:
            self._connection.close()

    def execute(self, statement: str, *values: object) -> list[Any]:
        """For what MLflow's client cannot do."""
        with self._thread_lock:
            changes = self._connection.total_changes
            found = self._connection.execute(statement, values).fetchall()
            self._is_ahead |= self._connection.total_changes != changes
            return found

    @property
    def has_changes(self) -> bool:
        """Whether the copy has something that mlflow.db lacks."""
        return self._is_ahead or self._commits() != self._written

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """The block starts from the latest state, and no other copy is synced until its changes are written."""
        with self._alone():
            self.sync(full=True)
            yield
            self.sync(full=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with self._thread_lock, self._file_lock:
                yield
        except Timeout:
            raise Locked(f"Another study command keeps {self._shared} locked; end it, and try again.") from None

    def sync(self, full: bool = False) -> None:
        """A `full` sync also backs up new models and, if the output is in a bucket, syncs with the other machines."""
        with self._alone():
            self._sync_file()
            if full:
                back_up_models(self._output, self._models())
            if full and self._output.files.is_remote:
                self._sync_bucket(self._output.store.files)
                self._sync_file()

    def _sync_file(self) -> None:
        while True:
            if sqlite_files.version(self._shared) != self._seen:
                newer = self._fetch()
                rows.merge(self._connection, self._base, newer)
                self._rebase(newer)
            if not self.has_changes or self._write_back():
                return

    def _write_back(self) -> bool:
        """False if a user's own client has written meanwhile."""
        commits = self._commits()
        # Built on the base, it gets a higher change counter, by which open connections notice that it is new.
        outgoing = Path(shutil.copyfile(self._base, self._new_path()))
        try:
            with rows.opened(outgoing) as target:
                self._connection.backup(target)
            self._back_up(outgoing)
            if not (written := sqlite_files.write(outgoing, self._shared, self._seen)):
                return False
            outgoing.replace(self._base)
        finally:
            outgoing.unlink(missing_ok=True)
        self._seen, self._written, self._is_ahead = written, commits, False
        return True

    def _fetch(self) -> Path:
        """A usable copy of mlflow.db. If that is missing or unusable, it is first made again."""
        found = self._new_path()
        self._seen = sqlite_files.read(self._shared, found)
        is_sound = self._seen is not None and rows.is_sound(found)
        if is_sound and schema.is_current(found) and schema.is_marked(found):
            if sqlite_files.header(self._backup) != sqlite_files.header(self._shared):
                self._back_up(found)
            rows.relocate(found, self._output.artifacts)
            return found
        repaired = self._repair(found, is_sound)
        schema.mark(repaired)
        rows.relocate(repaired, self._output.artifacts)
        self._back_up(repaired)
        if self._seen and repaired != found:
            self._set_aside("old" if is_sound else "damaged")
        self._seen = sqlite_files.write(repaired, self._shared, self._seen)
        return repaired if self._seen else self._fetch()

    def _repair(self, found: Path, is_sound: bool) -> Path:
        if is_sound and (schema.is_marked(found) or not self._backup.exists()):
            return self._usable(found) or found
        backup = self._new_path()
        if self._backup.exists():
            shutil.copyfile(self._backup, backup)
        if not (repaired := self._usable(backup)):
            schema.create(repaired := self._new_path())
        if self._seen:
            (rows.add_rows if is_sound else rows.salvage)(repaired, found)
        return repaired

    def _usable(self, database: Path) -> Path | None:
        """It, or a copy in the installed MLflow's schema. None if it is missing or damaged."""
        if not (database.exists() and rows.is_sound(database)):
            return None
        return database if schema.is_current(database) else schema.converted(database)

    def _sync_bucket(self, bucket: Files) -> None:
        """The bucket holds the backup. Without a record of the last exchange, all that either side has is kept."""
        exchanged = bucket.local / _EXCHANGED
        with Heartbeats(bucket, "mlflow/.heartbeats").alone(lambda: None):
            old, new = self._new_path(), self._new_path()
            with contextlib.suppress(FileNotFoundError):
                new.write_bytes(bucket.read(_BACKUP))
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(exchanged, old)
            if theirs := self._usable(new):
                before = self._usable(old)
                for database in filter(None, (before, theirs)):
                    rows.relocate(database, self._output.artifacts)
                if before:
                    rows.merge(self._connection, before, theirs)
                else:
                    rows.add_rows(self._copy, theirs)
            with rows.opened(outgoing := self._new_path()) as target:
                self._connection.backup(target)
            bucket.write(_BACKUP, outgoing.read_bytes())
            with replacing(exchanged) as draft:
                shutil.copyfile(outgoing, draft)
        self._is_ahead = True
        self._rebase(self._base)

    def _back_up(self, database: Path) -> None:
        with replacing(self._backup) as draft:
            shutil.copyfile(database, draft)

    def _set_aside(self, reason: str) -> None:
        names = itertools.chain([reason], (f"{reason}-{number}" for number in itertools.count(2)))
        paths = (Path(f"{self._shared}.{name}") for name in names)
        self._shared.rename(next(path for path in paths if not path.exists()))
        self._seen = None

    def _rebase(self, base: Path) -> None:
        """Every other copy but the working one has served its purpose."""
        self._base = base
        for path in set(self._scratch.glob("[0-9]*")) - {base}:
            path.unlink()

    def _models(self) -> list[str]:
        return [model for (model,) in self.execute("SELECT model_id FROM logged_models")]

    def _commits(self) -> int:
        """Changes whenever MLflow writes to the copy."""
        return self.execute("PRAGMA data_version")[0][0]

    def _new_path(self) -> Path:
        """No name is used twice, since MLflow keeps its connection to each for good."""
        return self._scratch / f"{next(self._numbers)}.db"


@contextlib.contextmanager
def open_database(output: Output) -> Iterator[Database | None]:
    """None if the user has a server or a database of their own. What the block wrote is kept only if it syncs."""
    if output.database is None:
        yield None
        return
    sweep((output.store.files.local / _BACKUP).parent)
    with _scratch_folder() as scratch, contextlib.closing(Database(output, output.database, scratch)) as database:
        yield database


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """It is locked while it is in use, so those of killed processes are known, and deleted."""
    prefix = f"medsweep-mlflow-{os.getuid()}-"
    for copy in Path(tempfile.gettempdir()).glob(f"{prefix}*/mlflow.db"):
        if not is_locked(copy.with_name("lock")):
            shutil.rmtree(copy.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as name, FileLock(Path(name, "lock")):
        yield Path(name)
