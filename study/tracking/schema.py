"""Makes databases that the installed MLflow can open. It opens only those of its own schema."""

import contextlib
import functools
import shutil
import sqlite3
from importlib.resources import files
from pathlib import Path

import mlflow.db
from alembic.script import ScriptDirectory
from mlflow import MlflowClient

from study.store.output import sqlite_uri
from study.tracking import rows

# In the file's header. It tells our database from an empty one that MLflow has made in the place of a deleted one.
_APPLICATION_ID = int.from_bytes(b"msw1")


def create(database: Path) -> None:
    MlflowClient(sqlite_uri(database)).search_experiments()


def converted(database: Path) -> Path:
    """A copy in the installed MLflow's schema. A newer MLflow's has no migration, so its rows are copied."""
    upgraded, fresh = database.with_suffix(".upgraded"), database.with_suffix(".fresh")
    shutil.copyfile(database, upgraded)
    with contextlib.suppress(Exception):  # Alembic, SQLAlchemy and MLflow each have errors of their own.
        mlflow.db.upgrade.main([sqlite_uri(upgraded)], standalone_mode=False)
        create(upgraded)
        return upgraded
    create(fresh)
    rows.add_rows(fresh, database)
    return fresh


def is_current(database: Path) -> bool:
    return revision(database) == _installed_revision()


@functools.cache
def _installed_revision() -> str | None:
    return ScriptDirectory(str(files("mlflow.store") / "db_migrations")).get_current_head()


def revision(database: Path) -> str | None:
    with contextlib.suppress(sqlite3.DatabaseError), rows.opened(database) as connection:
        return connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    return None


def is_marked(database: Path) -> bool:
    with rows.opened(database) as connection:
        return connection.execute("PRAGMA application_id").fetchone() == (_APPLICATION_ID,)


def mark(database: Path) -> None:
    with rows.opened(database) as connection:
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
