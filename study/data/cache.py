"""Results that are slow to work out, kept beside the pixel arrays."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from study.atomic import replacing
from study.digest import digest

Arrays = dict[str, np.ndarray]

_FORMAT = 1


class Cache:
    """A note is an .npz file, which counts as missing if zip's checksums find it damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.notes = folder, folder / f"notes-{_FORMAT}"

    def read(self, key: str) -> Arrays | None:
        try:
            with self._path(key).open("rb") as file, np.load(file) as archive:
                note = dict(archive)
            # Damage to zip's directory can hide a member without failing any checksum.
            return note if note.pop("/names").tolist() == sorted(note) else None
        except Exception:  # zipfile and NumPy meet damage with errors of many types.
            return None

    def write(self, key: str, note: Arrays) -> Arrays:
        with replacing(self._path(key)) as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **note, **{"/names": np.array(sorted(note))})
        return note

    def remember(self, key: str, work_out: Callable[[], Arrays]) -> Arrays:
        return self.read(key) or self.write(key, work_out())

    def _path(self, key: str) -> Path:
        return self.notes / f"{key}.npz"


def stamp(folder: Path, names: Iterable[str]) -> str:
    """Changes when any of the files does. Unlike the modification time, the change time cannot be set back."""
    prefix, stamps = f"{folder.absolute()}/", []
    for name in names:
        try:
            status = os.stat(prefix + name)  # noqa: PTH116 - making a Path costs more than the call.
            stamps.append(f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
        except OSError:
            stamps.append(name)
    return digest(prefix, stamps)
