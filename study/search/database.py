"""`optuna.db`: a copy of the finished searches, for Optuna's own tools.

SQLite is unsafe on NFS and Lustre, so the file is never opened where it lies. A copy on this node's disk is, and is
written back whole. So another program's lock on it holds nothing up.
"""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import optuna

from study.base.atomic import replacing
from study.search.cell_search import CellSearch
from study.search.journal import Attempt, Journal
from study.search.optuna_trials import Space, attempt_of, trial_of
from study.store.output import sqlite_uri


def write_database(path: Path, searches: Sequence[CellSearch], space: Space, journal: Journal) -> None:
    """The file keeps the studies of other searches, unless it is damaged."""
    with _local_copy(path) as (copy, storage):
        for search in searches:
            study = optuna.create_study(
                study_name=_name(search), storage=storage, direction="maximize", load_if_exists=True
            )
            stored, wanted = _attempts(search, study), journal.of(search.id)
            if stored != wanted[: len(stored)]:  # Optuna cannot change a trial that has ended.
                optuna.delete_study(study_name=_name(search), storage=storage)
                study = optuna.create_study(study_name=_name(search), storage=storage, direction="maximize")
                stored = []
            study.add_trials(trial_of(attempt, space) for attempt in wanted[len(stored) :])
        with replacing(path) as draft:
            shutil.copyfile(copy, draft)
            for suffix in ("-journal", "-wal", "-shm"):  # SQLite would apply the old file's changes to the new one.
                Path(f"{path}{suffix}").unlink(missing_ok=True)


def read_database(path: Path, searches: Sequence[CellSearch]) -> list[Attempt]:
    """What the file has of these searches, for when the journal is lost."""
    if not searches or not path.exists():
        return []
    with _local_copy(path) as (_, storage):
        names = optuna.get_all_study_names(storage)
        return [
            attempt
            for search in searches
            if _name(search) in names
            for attempt in _attempts(search, optuna.load_study(study_name=_name(search), storage=storage))
        ]


def _name(search: CellSearch) -> str:
    return f"{search.point.name} ({search.id})"


def _attempts(search: CellSearch, study: optuna.Study) -> list[Attempt]:
    return [attempt_of(search, trial) for trial in study.trials]


@contextlib.contextmanager
def _local_copy(path: Path) -> Iterator[tuple[Path, optuna.storages.RDBStorage]]:
    """It is empty if the file is missing, or cannot be read from end to end."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.db")
        if path.exists():
            shutil.copyfile(path, copy)
        try:
            storage = _read_whole(copy)
        except Exception:  # The kind of error depends on which byte is wrong.
            copy = Path(folder, "new.db")
            storage = _read_whole(copy)
        try:
            yield copy, storage
        finally:
            storage.engine.dispose()


def _read_whole(path: Path) -> optuna.storages.RDBStorage:
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")  # A write-ahead log would keep changes out of the file.
        if connection.execute("PRAGMA integrity_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError(f"{path} is damaged")
    storage = optuna.storages.RDBStorage(sqlite_uri(path))
    for name in optuna.get_all_study_names(storage):
        optuna.load_study(study_name=name, storage=storage).get_trials(deepcopy=False)
    return storage
