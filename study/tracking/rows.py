"""Moves rows between copies of MLflow's database, all on this machine's disk."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

_LOCATIONS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def connect(database: Path) -> sqlite3.Connection:
    """Each statement is committed at once, unless it follows a BEGIN. No copy has to outlive its machine."""
    connection = sqlite3.connect(database, timeout=20, isolation_level=None, check_same_thread=False)
    with contextlib.suppress(sqlite3.DatabaseError):  # A damaged file is reported by the first query.
        connection.execute("PRAGMA synchronous=OFF")
    return connection


def opened(database: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(connect(database))


def is_sound(database: Path) -> bool:
    with contextlib.suppress(sqlite3.DatabaseError), opened(database) as connection:
        return connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    return False


def merge(connection: sqlite3.Connection, old: Path, new: Path) -> None:
    """Make the changes that lead from `old` to `new`, and keep all others. Where both changed a value, ours stays."""
    with _attached(connection, old=old, new=new), connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in _tables(connection):
            columns = _columns(connection, "main", table)
            key = ", ".join([name for name, is_key in columns.items() if is_key] or columns)
            names = ", ".join(columns)
            connection.execute(
                f"DELETE FROM main.{table} WHERE ({key}) IN "
                f"(SELECT {key} FROM old.{table} EXCEPT SELECT {key} FROM new.{table})"
            )
            values = ", ".join(
                f"iif(m.rowid IS NOT NULL AND m.{name} IS NOT o.{name}, m.{name}, n.{name})" for name in columns
            )
            connection.execute(
                f"INSERT OR REPLACE INTO main.{table} ({names}) SELECT {values} "
                f"FROM (SELECT {names} FROM new.{table} EXCEPT SELECT {names} FROM old.{table}) AS n "
                f"LEFT JOIN old.{table} AS o USING ({key}) LEFT JOIN main.{table} AS m USING ({key})"
            )


def add_rows(database: Path, source: Path) -> None:
    """Add the rows of `source` that are missing, in the columns that both have."""
    with opened(database) as connection, _attached(connection, source=source):
        for table in _tables(connection):
            _copy_table(connection, table, "IGNORE")


def salvage(database: Path, damaged: Path) -> None:
    """Take the models and the notes that can still be read. Half a run's rows would be worse than none."""
    with contextlib.suppress(sqlite3.DatabaseError), opened(database) as connection:
        connection.execute("PRAGMA writable_schema=ON")  # SQLite then reads a file that has lost its end.
        with _attached(connection, source=damaged):
            for table in _tables(connection):
                with contextlib.suppress(sqlite3.DatabaseError):
                    if table in ('"tags"', '"experiment_tags"'):
                        _copy_table(connection, table, "REPLACE", "WHERE key = 'mlflow.note.content'")
                    elif table.startswith(('"registered_model', '"model_version', '"logged_model', '"experiments"')):
                        _copy_table(connection, table, "REPLACE")


def relocate(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute paths. Point those of a moved or copied folder at `artifacts`."""
    with opened(database) as connection, connection:
        connection.execute("BEGIN")
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location GLOB ?"
        roots = {root for (root,) in connection.execute(query, [f"file:///*/{artifacts.name}"])} - {artifacts.as_uri()}
        for root in roots:
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": root, "new": artifacts.as_uri()},
                )


def _copy_table(connection: sqlite3.Connection, table: str, on_conflict: str, where: str = "") -> None:
    there = _columns(connection, "source", table)
    if names := ", ".join(name for name in _columns(connection, "main", table) if name in there):
        connection.execute(
            f"INSERT OR {on_conflict} INTO main.{table} ({names}) SELECT {names} FROM source.{table} {where}"
        )


@contextlib.contextmanager
def _attached(connection: sqlite3.Connection, **databases: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, path in databases.items():
            connection.execute(f"ATTACH ? AS {name}", [str(path)])
            stack.callback(connection.execute, f"DETACH {name}")
        yield


def _tables(connection: sqlite3.Connection) -> list[str]:
    """Their quoted names, less those of SQLite's and Alembic's own."""
    names = (name for (name,) in connection.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'"))
    return [_quoted(name) for name in names if not name.startswith(("sqlite_", "alembic_"))]


def _columns(connection: sqlite3.Connection, database: str, table: str) -> dict[str, bool]:
    """Whether each column is part of the primary key, by its quoted name."""
    return {_quoted(row[1]): bool(row[5]) for row in connection.execute(f"PRAGMA {database}.table_info({table})")}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
