"""Keeps a study's folder in a bucket and this machine's copy of it in step. Older files never replace newer ones."""

import contextlib
import hashlib
import json
import sqlite3
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from study.base.atomic import replacing, write_text
from study.errors import StudyError
from study.store.filesystem import Files
from study.store.locks import copy_id, locked
from study.store.result_files import EARLIER, PLAN, SEARCH_PLAN, WRITTEN

_PUBLISHED = ".published.json"
_FETCHED = ".fetched"
_TRANSFERS = 8


@dataclass(frozen=True)
class _Published:
    """What the bucket holds. A folder of format 1 has no such list.

    Attributes:
        version: New with each change.
        copy: The id of the working copy that made the change.
        files: A hash of each file, or None while the file is being replaced.
    """

    version: str = ""
    copy: str = ""
    files: dict[str, str | None] = field(default_factory=dict)


class WorkingCopy:
    def __init__(self, bucket: Files, folder: str) -> None:
        self._bucket = bucket
        self._folder = folder
        self._path = bucket.local / folder

    def fetch(self) -> None:
        """If another machine has published since, make this copy equal to the bucket."""
        with self._lock():
            published = self._published()
            if self._has_seen(published):
                return
            local, remote = self._local_hashes(), self._remote_names()
            _each(self._download, (name for name in remote if local.get(name, "") != published.files.get(name)))
            for name in local.keys() - remote if published.version else ():
                (self._path / name).unlink()
            write_text(self._path / _FETCHED, published.version)

    def publish(self) -> None:
        """Make the bucket equal to this copy. Files that someone else put there are left."""
        with self._lock():
            published = self._published()
            if published.version and not self._has_seen(published):
                raise StudyError(
                    f"Another machine has changed {self._bucket.location_of(self._folder)} meanwhile, so nothing was "
                    "uploaded. No fit is lost: the same command goes on from the newer state."
                )
            local, remote = self._local_hashes(), self._remote_names()
            changed = {name for name in local if name not in remote or local[name] != published.files.get(name)}
            is_format_1 = not published.version and self._has_seen(published)
            withdrawn = (remote if is_format_1 else remote & published.files.keys()) - local.keys()
            if not changed and not withdrawn:
                return
            self._announce({**local, **dict.fromkeys(changed | withdrawn)})
            # In this order, an upload that is cut off leaves each result in the bucket, and under its own plan.
            kept = {name for name in changed if name.startswith(f"{EARLIER}/")}
            hashes = _each(self._upload, kept)
            _each(lambda name: self._bucket.delete(f"{self._folder}/{name}"), withdrawn)
            hashes |= _each(self._upload, changed & {PLAN})
            hashes |= _each(self._upload, changed - kept - {PLAN})
            self._announce(local | hashes)

    def _has_seen(self, published: _Published) -> bool:
        fetched = self._path / _FETCHED
        return published.copy == copy_id(self._path) or (fetched.exists() and fetched.read_text() == published.version)

    def _published(self) -> _Published:
        try:
            return _Published(**json.loads(self._bucket.read(f"{self._folder}/{_PUBLISHED}")))
        except (FileNotFoundError, ValueError, TypeError):
            return _Published()

    def _announce(self, files: dict[str, str | None]) -> None:
        published = _Published(uuid.uuid4().hex, copy_id(self._path), files)
        self._bucket.write(f"{self._folder}/{_PUBLISHED}", json.dumps(asdict(published)).encode())

    def _local_hashes(self) -> dict[str, str | None]:
        names = (path.relative_to(self._path).as_posix() for path in self._path.rglob("*") if path.is_file())
        return {name: _hash(_content(self._path / name)) for name in names if _is_shared(name)}

    def _remote_names(self) -> set[str]:
        listing = self._bucket.listing(self._folder, recursive=True)
        return {name for name, info in listing.items() if info.is_file and _is_shared(name)}

    def _upload(self, name: str) -> str:
        content = _content(self._path / name)
        self._bucket.write(f"{self._folder}/{name}", content)
        return _hash(content)

    def _download(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), replacing(self._path / name) as draft:  # Withdrawn meanwhile.
            draft.write_bytes(self._bucket.read(f"{self._folder}/{name}"))
            # SQLite would apply what a killed run left of the old database to the new one.
            (self._path / f"{name}-journal").unlink(missing_ok=True)

    def _lock(self) -> contextlib.AbstractContextManager:
        return locked(self._path / ".sync.lock", lambda: None)


def _is_shared(name: str) -> bool:
    """Locks, drafts and MLflow's ids hold on this machine only."""
    *folders, file = name.split("/")
    if any(folder.startswith(".") for folder in folders) or file == "mlflow.json" or file.endswith("-journal"):
        return False
    return not file.startswith(".") or file in (SEARCH_PLAN, WRITTEN)


def _content(path: Path) -> bytes:
    """A running search writes to its database, so that is read through SQLite."""
    if path.suffix == ".db":
        address = f"{path.as_uri()}?mode=rw"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("BEGIN")
            if database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return database.serialize()
    return path.read_bytes()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _each(action: Callable[[str], str | None], names: Iterable[str]) -> dict[str, str | None]:
    names = list(names)
    with ThreadPoolExecutor(_TRANSFERS) as pool:
        return dict(zip(names, pool.map(action, names), strict=True))
