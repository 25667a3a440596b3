"""Many small records in the cache, each found by its key. They are kept in files that are written once."""

import itertools
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from study.base.atomic import replacing
from study.base.hashing import digest
from study.errors import StudyError
from study.store.cache import Cache
from study.store.npz import pack, unpack

# A key is a digest.
KEY = np.dtype(f"S{len(digest())}")

# These bound the memory that waiting records take, and the work that a kill loses.
SHARD_BYTES = 2**24
SHARD_SECONDS = 10

_PLACE = np.dtype([("key", KEY), ("start", "<u4"), ("length", "<u4"), ("checksum", "<u4")])
_FOOTER = 8


class DamagedShardError(StudyError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"The cache in {folder} was damaged or deleted while in use; check the disk and run again.")


class Shards(AbstractContextManager):
    """The records of one `name`. A shard holds some of them, then their index, then where that index starts.

    Any number of processes may add at once. Records are written by the end of the `with` block, however it ends.
    """

    def __init__(self, cache: Cache, name: str) -> None:
        self._folder = cache.entries
        self._name = name
        self._waiting: dict[bytes, bytes] = {}
        self._waiting_bytes = 0
        self._due = 0.0

    def is_empty(self) -> bool:
        return not self._paths()

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, self._index()[0]["key"])

    def read(self, keys: np.ndarray) -> Iterator[bytes]:
        """Each key's record. After a `DamagedShardError`, call `drop_damaged` and add again what is missing."""
        places, shards, paths = self._index()
        by_key = np.argsort(places["key"])
        rows = np.searchsorted(places["key"], keys, sorter=by_key)
        if (rows == len(places)).any() or (places["key"][by_key[rows]] != keys).any():
            raise DamagedShardError(self._folder)
        for shard, run in itertools.groupby(by_key[rows], shards.__getitem__):
            yield from _records(paths[shard], places[list(run)])

    def add(self, key: bytes, record: bytes) -> None:
        if not self._waiting:
            self._due = time.monotonic() + SHARD_SECONDS
        self._waiting[key] = record
        self._waiting_bytes += len(record)
        if self._waiting_bytes >= SHARD_BYTES or time.monotonic() >= self._due:
            self._write()

    def drop_damaged(self) -> None:
        for path in self._paths():
            try:
                for _ in _records(path, _places(path)):
                    pass
            except DamagedShardError:
                path.unlink(missing_ok=True)

    def __exit__(self, *_: object) -> None:
        if self._waiting:
            self._write()

    def _write(self) -> None:
        records, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        places, end = np.empty(len(records), _PLACE), 0
        for row, (key, record) in enumerate(records.items()):
            places[row] = key, end, len(record), zlib.crc32(record)
            end += len(record)
        with replacing(self._folder / f"{self._name}-{digest(places)}.shard") as draft, draft.open("wb") as file:
            file.writelines([*records.values(), pack({}, {"places": places}), end.to_bytes(_FOOTER)])

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._name}-*.shard"))

    def _index(self) -> tuple[np.ndarray, np.ndarray, list[Path]]:
        """Every record's place, the number of its shard, and the shards."""
        paths = self._paths()
        parts = [_places(path) for path in paths]
        shards = np.arange(len(paths)).repeat([len(part) for part in parts])
        return np.concatenate([np.empty(0, _PLACE), *parts]), shards, paths


def _places(path: Path) -> np.ndarray:
    """A shard whose index is damaged is of no use, so it is deleted and holds nothing."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            file.seek(max(size - _FOOTER, 0))
            file.seek(min(int.from_bytes(file.read()), size))
            index = unpack(file.read()[:-_FOOTER], path)
    except FileNotFoundError:
        index = None
    if index is None:
        path.unlink(missing_ok=True)
        return np.empty(0, _PLACE)
    return index.arrays["places"]


def _records(path: Path, places: np.ndarray) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            for _, start, length, checksum in places.tolist():
                file.seek(start)
                record = file.read(length)
                if zlib.crc32(record) != checksum:
                    raise DamagedShardError(path.parent)
                yield record
    except FileNotFoundError:
        raise DamagedShardError(path.parent) from None
