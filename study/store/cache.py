"""Results that are slow to compute, kept on this machine beside the decoded images. They can always be made again."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from study.base.atomic import replacing
from study.base.hashing import digest
from study.store.npz import Arrays, pack, unpack


class Cache:
    """`folder` holds the decoded images, and `entries` everything else. A damaged entry counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries = folder / "notes-1"

    def read(self, key: str) -> Arrays | None:
        try:
            entry = unpack(self._path(key).read_bytes(), self.entries)
        except FileNotFoundError:
            return None
        return entry.arrays if entry else None

    def write(self, key: str, arrays: Arrays) -> Arrays:
        with replacing(self._path(key)) as draft:
            draft.write_bytes(pack({}, arrays))
        return arrays

    def remember(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        return self.read(key) or self.write(key, compute())

    def _path(self, key: str) -> Path:
        return self.entries / f"{key}.npz"


def stamp(folder: Path, names: Iterable[str]) -> str:
    """Changes when any of the files does."""
    prefix = f"{folder.absolute()}/"
    return digest(prefix, [f"{name} {_state(prefix + name)}" for name in names])


def file_stamp(path: str) -> str:
    """Changes when the file does."""
    return f"{path} {_state(path)}"


def _state(path: str) -> str:
    """Unlike the modification time, the change time cannot be set back."""
    try:
        status = os.stat(path)  # noqa: PTH116 - making a Path costs more than the call.
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
