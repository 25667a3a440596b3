"""Reads and writes a SQLite database as plain bytes, since SQLite itself is not safe on NFS or Lustre.

SQLite's own lock is taken meanwhile, so a program that has the database open sees either all of a change or none.
The offsets are those of https://www.sqlite.org/fileformat.html.
"""

import contextlib
import errno
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from study.errors import StudyError

_HEADER_BYTES = 100
_LOCK_BYTES, _LOCK_OFFSET = 512, 2**30
_PATIENCE_SECONDS = 3
# What a killed writer leaves, and SQLite needs in order to repair the database.
_JOURNALS = ("-journal", "-wal")

Version = tuple[bytes, int, int]


class Locked(StudyError):
    """Another program is in the middle of a transaction."""


def header(database: Path) -> bytes:
    """It has a counter that each commit raises. It is empty if the database is missing."""
    with contextlib.suppress(FileNotFoundError), database.open("rb") as file:
        return file.read(_HEADER_BYTES)
    return b""


def version(database: Path) -> Version | None:
    """Changes when the database does. The file is opened, which makes NFS ask its server."""
    with contextlib.suppress(FileNotFoundError), database.open("rb") as file:
        return _version(file)
    return None


def read(database: Path, copy: Path) -> Version | None:
    """The version that `copy` now has, or None if the database is missing."""
    with contextlib.suppress(FileNotFoundError), _locked(database, 0) as file:
        with copy.open("wb") as target:
            shutil.copyfileobj(file, target)
        for suffix in _JOURNALS:
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{database}{suffix}", f"{copy}{suffix}")
        return _version(file)
    return None


def write(copy: Path, database: Path, replaced: Version | None) -> Version | None:
    """The new version, or None if the database no longer has the version `replaced` and so was left.

    The file is overwritten in place, because SQLite refuses to write through a connection to a file that was
    replaced. The header comes last, so that a write that is cut short is never taken for a database.
    """
    with _locked(database, os.O_CREAT) as file, copy.open("rb") as source:
        if _version(file) != replaced:
            return None
        for suffix in _JOURNALS:
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        start = source.read(_HEADER_BYTES)
        file.write(bytes(_HEADER_BYTES))
        shutil.copyfileobj(source, file)
        file.truncate()
        file.seek(0)
        file.write(start)
        file.flush()
        return _version(file)


def _version(file: BinaryIO) -> Version | None:
    status = os.fstat(file.fileno())
    return (os.pread(file.fileno(), _HEADER_BYTES, 0), status.st_size, status.st_mtime_ns) if status.st_size else None


@contextlib.contextmanager
def _locked(database: Path, flags: int) -> Iterator[BinaryIO]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with os.fdopen(os.open(database, os.O_RDWR | flags, 0o666), "r+b") as file:
        while not _try_lock(file):
            if time.monotonic() > deadline:
                raise Locked(f"Another program keeps {database} locked; close it, and try again.")
            time.sleep(0.05)
        yield file


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, _LOCK_BYTES, _LOCK_OFFSET)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True
