"""The store: fits and their parts, each under a key that is a hash of its content."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from study.base.atomic import replacing, sweep
from study.store.cache import Cache
from study.store.filesystem import Files
from study.store.npz import Entry, pack, unpack
from study.store.records import Checkpoint, Progress, Record

Kind = Literal["records", "weights", "pictures", "saliency", "evaluations", "checkpoints", "progress", "splits"]
KINDS: tuple[Kind, ...] = get_args(Kind)

NODE_DISK = "MEDSWEEP_NODE_DISK"
"""This variable names a folder on each node's own disk, for the pixels of a store on NFS or Lustre."""

_KIND_OF: dict[type[Progress], Kind] = {Progress: "progress", Checkpoint: "checkpoints", Record: "records"}


class Store:
    """A fit is finished once its record exists. An entry appears whole or not at all, and is missing if damaged."""

    def __init__(self, location: object) -> None:
        self.files = Files(str(location))
        self.pixel_cache = self.files.local / "pixels"

    @property
    def location(self) -> str:
        return self.files.location

    def record(self, key: str) -> Record | None:
        entry = self.read("records", key)
        return Record.from_entry(entry) if entry else None

    def checkpoint(self, key: str) -> Checkpoint | None:
        entry = self.read("checkpoints", key)
        return Checkpoint.from_entry(entry) if entry else None

    def progress(self, key: str) -> Progress | None:
        entry = self.read("progress", key)
        return Progress.from_entry(entry) if entry else None

    def with_weights(self, records: Mapping[str, Record]) -> set[str]:
        """The keys of those `records` whose weights are whole.

        Reading all weights would take minutes, so sizes are compared. Weights are written before their record, and
        any that have changed on a disk since then are read too.
        """
        sizes = self.sizes("weights") if records else {}
        whole = {key for key, record in records.items() if sizes.get(key, 0) == record.weights_bytes}
        return whole if self.files.is_remote else {key for key in whole if key not in sizes or self._is_unharmed(key)}

    def _is_unharmed(self, key: str) -> bool:
        weights, record = (self.files.local / kind / f"{key}.npz" for kind in ("weights", "records"))
        try:
            changed = weights.stat().st_mtime_ns
            if changed <= record.stat().st_mtime_ns:
                return True
            is_whole = unpack(weights.read_bytes(), self.location) is not None
        except FileNotFoundError:
            return False
        if is_whole:  # As after a copy. They need not be read again.
            with contextlib.suppress(OSError):
                os.utime(record, ns=(changed, changed))
        return is_whole

    def forget_damaged(self, keys: Iterable[str]) -> None:
        """Delete the records of those fits whose weights are lost, so that workers train them again."""
        records = {key: record for key in self.keys("records") & set(keys) if (record := self.record(key))}
        for key in records.keys() - self.with_weights(records):
            self.delete("records", key)

    def save(self, key: str, state: Progress) -> None:
        """Write a fit's progress, checkpoint or record."""
        entry = state.to_entry()
        self.write(_KIND_OF[type(state)], key, entry.metadata, entry.arrays)

    def update_progress(self, key: str, **changes: Any) -> None:
        self.save(key, replace(self.progress(key) or Progress(), **changes))

    def fail_evaluation(self, fit: str, key: str, cause: str) -> None:
        if record := self.record(fit):
            self.write("evaluations", key, {"stamp": record.stamp, "error": cause}, {})

    def drop_unfinished(self, key: str) -> None:
        """Delete a fit's checkpoint and progress."""
        self.delete("checkpoints", key)
        self.delete("progress", key)

    def write(self, kind: Kind, key: str, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
        """Returns the entry's size in bytes."""
        data = pack(metadata, arrays)
        self.files.write(f"{kind}/{key}.npz", data, durable=kind != "progress")
        return data.nbytes

    def read(self, kind: Kind, key: str) -> Entry | None:
        """Weights that are damaged or do not match their record are deleted, so that the next run trains them again."""
        try:
            entry = unpack(self.files.read(f"{kind}/{key}.npz"), self.location)
        except FileNotFoundError:
            return None
        record = self.record(key) if kind == "weights" else None
        if record and not (entry and entry.metadata.get("stamp") == record.stamp):
            self.delete(kind, key)
            return None
        return entry

    def read_for(self, record: Record, kind: Kind, key: str) -> Entry | None:
        """An entry that was computed from a fit's weights, unless the fit has been trained again since."""
        entry = self.read(kind, key)
        return entry if entry and entry.metadata.get("stamp") == record.stamp else None

    def require(self, kind: Kind, key: str) -> Entry:
        if (entry := self.read(kind, key)) is None:
            raise FileNotFoundError(f"the store's {kind}/{key} is missing or damaged")
        return entry

    def keys(self, kind: Kind) -> set[str]:
        return set(self.sizes(kind))

    def sizes(self, kind: Kind) -> dict[str, int]:
        return {name[:-4]: size for name, size in self.files.sizes(kind).items() if name.endswith(".npz")}

    def delete(self, kind: Kind, key: str) -> None:
        self.files.delete(f"{kind}/{key}.npz")

    def sweep(self) -> None:
        """Delete what killed writers left on this machine."""
        for folder in (*KINDS, "pixels"):
            sweep(self.files.local / folder)
        sweep(Cache(self.pixel_cache).entries)

    def share_pixels(self, keys: Iterable[str]) -> None:
        """Make pixels that were decoded on this machine available to every node."""
        stored = self.files.sizes("pixels")
        for file in (self.pixel_cache / f"{key}.npy" for key in keys):
            if stored.get(file.name) != file.stat().st_size:
                self.files.upload([f"pixels/{file.name}"])

    def pixels(self, key: str) -> np.ndarray:
        """Downloaded once per node, and memory-mapped, so that the node's fits share one copy."""
        file = self.files.cached(f"pixels/{key}.npy")
        if NODE_DISK in os.environ and not self.files.is_remote:
            file = _copy_once(file, Path(os.environ[NODE_DISK], file.name))
        return np.load(file, mmap_mode="r")


def _copy_once(source: Path, copy: Path) -> Path:
    from filelock import FileLock

    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            with replacing(copy) as draft:
                shutil.copyfile(source, draft)
    return copy
