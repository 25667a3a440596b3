"""Folders on S3, and their working copies on this machine."""

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from study.atomic import replacing
from study.errors import StudyError

_TRANSFERS = 16


class Unreachable(OSError):
    """Object storage refused a request or did not answer, which says nothing about the fit that made it."""


def is_remote(location: object) -> bool:
    return str(location).startswith("s3://")


def join(url: str, name: str) -> str:
    """Keeps the address's query, such as `?endpoint_override=…`."""
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()


def working_copy(url: str, role: str = "out") -> Path:
    """Where this machine keeps its copy of `url`. Copies of one `role` nest as their addresses do."""
    parts = urlsplit(url)
    if not parts.hostname or ".." in PurePosixPath(parts.path).parts:
        raise StudyError(f"An S3 address must be s3://BUCKET/PATH, not {url!r}.")
    return _cache() / role / parts.hostname / parts.path.strip("/")


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "medsweep"


@functools.cache
def _open(url: str) -> tuple[Any, str]:
    from pyarrow import fs

    try:
        system, root = fs.FileSystem.from_uri(url)
    except (OSError, ValueError) as error:
        raise StudyError(f"{url} cannot be opened: {error}.") from error
    return system, root.rstrip("/")


class Bucket:
    """The objects under an address, by relative name. An object appears only once its upload is complete."""

    def __init__(self, url: str) -> None:
        self.url = url

    @contextlib.contextmanager
    def _at(self, name: str) -> Any:
        system, root = _open(self.url)
        try:
            yield system, f"{root}/{name}".rstrip("/")
        except OSError as error:
            if error.errno:  # A missing object, or this machine's own disk.
                raise
            raise Unreachable(f"{self.url}: {error}") from error

    def read(self, name: str) -> bytes:
        with self._at(name) as (system, path), system.open_input_file(path) as file:
            return file.read()

    def write(self, name: str, data: bytes | memoryview, durable: bool = True) -> None:
        with self._at(name) as (system, path), system.open_output_stream(path, compression=None) as file:
            file.write(data)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._at(name) as (system, path):
            system.delete_file(path)

    def info(self, name: str) -> Any:
        """pyarrow's `FileInfo`."""
        with self._at(name) as (system, path):
            return system.get_file_info(path)

    def listing(self, folder: str, recursive: bool = False) -> dict[str, Any]:
        """The `FileInfo` of each file and folder in `folder`, by relative name."""
        from pyarrow import fs

        with self._at(folder) as (system, path):
            found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return {info.path[len(path) + 1 :]: info for info in found}

    def names(self, folder: str) -> list[str]:
        return list(self.listing(folder))

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: info.size for name, info in self.listing(folder).items() if info.is_file}

    def upload(self, file: Path, name: str) -> None:
        from pyarrow import fs

        with self._at(name) as (system, path):
            fs.copy_files(str(file), path, fs.LocalFileSystem(), system)

    def upload_all(self, files: list[Path], root: Path) -> None:
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(lambda file: self.upload(file, file.relative_to(root).as_posix()), files))

    def download(self, name: str, file: Path, info: Any) -> None:
        """Unless `file` already has the object's size and time."""
        from pyarrow import fs

        if file.exists() and ((status := file.stat()).st_size, status.st_mtime_ns) == (info.size, info.mtime_ns):
            return
        with self._at(name) as (system, path), replacing(file) as temporary:
            fs.copy_files(path, str(temporary), system, fs.LocalFileSystem())
            os.utime(temporary, ns=(info.mtime_ns, info.mtime_ns))

    def download_folder(self, folder: str, target: Path) -> set[Path]:
        """Gives the files that the folder holds."""
        listed = self.listing(folder, recursive=True).items()
        files = {name: info for name, info in listed if info.is_file and ".." not in name.split("/")}

        def fetch(name: str) -> Path:
            self.download(f"{folder}/{name}".lstrip("/"), target / name, files[name])
            return target / name

        with ThreadPoolExecutor(_TRANSFERS) as pool:
            return set(pool.map(fetch, files))


def local_copy(url: str) -> Path:
    """An up-to-date copy of a folder or a file. Only what has changed is fetched."""
    from filelock import FileLock

    bucket, target = Bucket(url), working_copy(url, "data")
    with FileLock(_cache() / "data.lock"):
        if (info := bucket.info("")).is_file:
            bucket.download("", target, info)
        elif files := bucket.download_folder("", target):
            for path in set(target.rglob("*")) - files:
                if path.is_file():
                    path.unlink()
        else:
            raise StudyError(f"The data must exist, and there is nothing at {url}.")
    return target
