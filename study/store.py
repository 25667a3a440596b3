"""The truth: fits and their parts, by content address, on a disk or on S3.

An entry is one .npz file, JSON beside arrays. It holds no pickle, appears whole or not at all, and counts as
missing if zip's checksums find it damaged.
"""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from study.atomic import replacing, sweep
from study.errors import StudyError
from study.remote import Bucket, is_remote, working_copy

FORMAT = 1

Kind = Literal["records", "weights", "pictures", "checkpoints", "progress", "splits"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Entry:
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class Disk:
    """A folder, with the verbs of a `Bucket`."""

    root: Path

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write(self, name: str, data: bytes | memoryview, durable: bool = True) -> None:
        with replacing(self.root / name) as path, path.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        path = self.root / folder
        return os.listdir(path) if path.is_dir() else []  # noqa: PTH208 - watchers list thousands, often.

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = {}
        for name in self.names(folder):
            with contextlib.suppress(FileNotFoundError):
                sizes[name] = (self.root / folder / name).stat().st_size
        return sizes


class Store:
    """A fit is finished once its record exists. Its weights come first, and bear the record's `stamp`."""

    def __init__(self, root: str | Path) -> None:
        self.root, self.is_remote = str(root), is_remote(root)
        self._local = working_copy(self.root) if self.is_remote else Path(root)
        self.files = Bucket(self.root) if self.is_remote else Disk(self._local)
        self.pixel_cache = self._local / "pixels"

    def write(self, kind: Kind, key: str, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
        """Gives the entry's size in bytes."""
        header = json.dumps({**facts, "format": FORMAT, "/arrays": len(arrays)}).encode()
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **{"/facts": np.frombuffer(header, np.uint8), **arrays})
        self.files.write(f"{kind}/{key}.npz", buffer.getbuffer(), durable=kind != "progress")
        return buffer.getbuffer().nbytes

    def read(self, kind: Kind, key: str) -> Entry | None:
        """Weights that are damaged or not their record's are deleted, so that the next run trains them again."""
        try:
            entry = self._parse(self.files.read(f"{kind}/{key}.npz"))
        except FileNotFoundError:
            return None
        record = self.read("records", key) if kind == "weights" else None
        if record and not (entry and entry.facts.get("stamp") == record.facts.get("stamp")):
            self.delete(kind, key)
            return None
        return entry

    def _parse(self, data: bytes) -> Entry | None:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                # NumPy would stop where an array's header says, which can be short of the checksum.
                arrays = {name[:-4]: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
            facts = json.loads(arrays.pop("/facts").tobytes())
        except MemoryError:
            raise
        except Exception:  # The kind depends on which byte is wrong.
            return None
        if facts["format"] > FORMAT:
            raise StudyError(f"{self.root} was written by a newer medsweep (format {facts['format']}); upgrade.")
        return Entry(facts, arrays) if facts.pop("/arrays", None) == len(arrays) else None

    def keys(self, kind: Kind) -> set[str]:
        return {name[:-4] for name in self.files.names(kind) if name.endswith(".npz")}

    def sizes(self, kind: Kind) -> dict[str, int]:
        return {name[:-4]: size for name, size in self.files.sizes(kind).items() if name.endswith(".npz")}

    def delete(self, kind: Kind, key: str) -> None:
        self.files.delete(f"{kind}/{key}.npz")

    def sweep(self) -> None:
        for folder in (*KINDS, "pixels"):
            sweep(self._local / folder)

    def share_pixels(self, keys: Iterable[str]) -> None:
        """Put pixels that were decoded here within every node's reach."""
        if isinstance(self.files, Bucket):
            there = self.files.sizes("pixels")
            for file in (self.pixel_cache / f"{key}.npy" for key in keys):
                if there.get(file.name) != file.stat().st_size:
                    self.files.upload(file, f"pixels/{file.name}")

    def pixels(self, key: str) -> np.ndarray:
        """Fetched once a node, and mapped, so that the node's fits share one copy."""
        file = self.pixel_cache / f"{key}.npy"
        if isinstance(self.files, Bucket):
            from filelock import FileLock

            with FileLock(self._local / "pixels.lock"):
                info = self.files.info(f"pixels/{file.name}")
                if not file.exists() or (info.is_file and file.stat().st_size != info.size):
                    self.files.download(f"pixels/{file.name}", file, info)
        return np.load(file, mmap_mode="r")
