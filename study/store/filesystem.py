"""A folder on a disk, or in S3, Google Cloud Storage or Azure, through one `pyarrow.fs` filesystem."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import fs

from study.base.atomic import replacing
from study.errors import StudyError

_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")
_TRANSFERS = 16


class Unreachable(OSError):
    """Object storage refused a request or did not answer. That says nothing about the fit that made the request."""


def is_remote(location: object) -> bool:
    """Whether `location` is meant as an address, even a mistyped one such as `s3:/bucket`."""
    return bool(re.match(rf"\w+://|({'|'.join(_SCHEMES)}):", str(location), re.IGNORECASE))


class Files:
    """The files under `location`, by relative name. A file appears only once it is completely written.

    `local` is a folder on this machine: the location itself, or the working copy of a remote one. Working copies with
    different `role`s are kept apart.
    """

    def __init__(self, location: str, role: str = "out") -> None:
        self.location = location
        self.is_remote = is_remote(location)
        self.local = _working_copy(location, role) if self.is_remote else Path(location)

    def location_of(self, name: str) -> str:
        """It keeps an address's query, such as `?endpoint_override=…`."""
        if not self.is_remote:
            return str(self.local / name)
        parts = urlsplit(self.location)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()

    def read(self, name: str) -> bytes:
        with self._at(name) as (system, path), system.open_input_file(path) as file:
            return file.read()

    def write(self, name: str, data: bytes | memoryview, durable: bool = True) -> None:
        """Object stores replace a file at once. A disk needs a rename for that, and a sync if it is `durable`."""
        if self.is_remote:
            with self._at(name) as (system, path), system.open_output_stream(path, compression=None) as stream:
                stream.write(data)
            return
        with replacing(self.local / name) as draft, draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._at(name) as (system, path):
            system.delete_file(path)

    def info(self, name: str) -> fs.FileInfo:
        with self._at(name) as (system, path):
            return system.get_file_info(path)

    def listing(self, folder: str, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """The files and folders in `folder`, by relative name."""
        with self._at(folder) as (system, path):
            found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return {info.path[len(path) + 1 :]: info for info in found}

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: info.size for name, info in self.listing(folder).items() if info.is_file}

    def upload(self, names: Iterable[str]) -> None:
        """Copy files from the working copy to a remote location."""

        def copy(name: str) -> None:
            with self._at(name) as (system, path):
                fs.copy_files(str(self.local / name), path, fs.LocalFileSystem(), system)

        if self.is_remote:
            with ThreadPoolExecutor(_TRANSFERS) as pool:
                list(pool.map(copy, names))

    def download(self, folder: str) -> set[Path]:
        """Bring the working copy of `folder` up to date, and return the files that the location has in it."""
        listed = self.listing(folder, recursive=True).items()
        prefix = f"{folder}/" if folder else ""
        files = {prefix + name: info for name, info in listed if info.is_file and ".." not in name.split("/")}
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            return set(pool.map(self.download_file, files, files.values()))

    def download_file(self, name: str, info: fs.FileInfo) -> Path:
        """Nothing is copied if the working copy already has the file's size and time."""
        file = self.local / name
        status = file.stat() if file.exists() else None
        is_current = status and (status.st_size, status.st_mtime_ns) == (info.size, info.mtime_ns)
        if self.is_remote and not is_current:
            with self._at(name) as (system, path), replacing(file) as draft:
                fs.copy_files(path, str(draft), system, fs.LocalFileSystem())
                os.utime(draft, ns=(info.mtime_ns, info.mtime_ns))
        return file

    def cached(self, name: str) -> Path:
        """A local path to a file that never changes. If several processes ask at once, one downloads it."""
        file = self.local / name
        if self.is_remote:
            from filelock import FileLock

            with FileLock(self.local / "download.lock"):
                info = self.info(name)
                if not file.exists() or (info.is_file and file.stat().st_size != info.size):
                    self.download_file(name, info)
        return file

    @contextlib.contextmanager
    def _at(self, name: str) -> Iterator[tuple[fs.FileSystem, str]]:
        system, root = _open(self.location) if self.is_remote else (fs.LocalFileSystem(), str(self.local.absolute()))
        try:
            yield system, f"{root}/{name}".rstrip("/")
        except OSError as error:
            if error.errno or not self.is_remote:  # A missing file, or this machine's own disk.
                raise
            raise Unreachable(f"{self.location}: {error}") from error


def local_copy(url: str) -> Path:
    """An up-to-date copy of a remote folder or file. Only what has changed is downloaded."""
    from filelock import FileLock

    files = Files(url, "data")
    with FileLock(_cache() / "data.lock"):
        if (info := files.info("")).is_file:
            return files.download_file("", info)
        if not (present := files.download("")):
            raise StudyError(f"The data must exist, and there is nothing at {url}.")
        for path in set(files.local.rglob("*")) - present:
            if path.is_file():
                path.unlink()
    return files.local


def _working_copy(url: str, role: str) -> Path:
    """Working copies are nested as their addresses are."""
    parts = urlsplit(url)
    folders = parts.path.removeprefix("/").removesuffix("/").split("/") if parts.path.strip("/") else []
    if parts.scheme not in _SCHEMES or not parts.hostname or "#" in url or {"", ".."} & set(folders):
        raise StudyError(f"An address must look like s3://BUCKET/PATH, gs://BUCKET/PATH or abfs://…, not {url!r}.")
    # An Azure address has its container in the place of a user name. No bucket's name has a colon.
    bucket = parts.hostname if parts.scheme == "s3" else f"{parts.scheme}:{parts.username or ''}@{parts.hostname}"
    return Path(_cache(), role, bucket, *folders)


def _cache() -> Path:
    """It holds copies of images, so it is its owner's alone."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "medsweep"
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return cache


@functools.cache
def _open(url: str) -> tuple[fs.FileSystem, str]:
    try:
        system, root = fs.FileSystem.from_uri(url)
    except (OSError, ValueError) as error:
        raise StudyError(f"{url} cannot be opened: {error}.") from error
    return system, root.rstrip("/")
