"""The truth: fits and their parts, by content address.

An entry is one .npz file, JSON beside arrays. It holds no pickle, appears whole or not at all, and counts as
missing if zip's checksums find it damaged.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from study.atomic import replacing
from study.errors import StudyError

FORMAT = 1

Kind = Literal["records", "weights", "pictures", "checkpoints", "progress", "splits"]


@dataclass(frozen=True)
class Entry:
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Store:
    """A fit is finished once its record exists; its weights and pictures are written first."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.pixel_cache = self.root / "pixels"

    def write(self, kind: Kind, key: str, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        header = np.frombuffer(json.dumps({"format": FORMAT, **facts}).encode(), np.uint8)
        with replacing(self._path(kind, key)) as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **{"/facts": header, **arrays})
            if kind != "progress":
                file.flush()
                os.fsync(file.fileno())

    def read(self, kind: Kind, key: str) -> Entry | None:
        try:
            with self._path(kind, key).open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            facts = json.loads(arrays.pop("/facts").tobytes())
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None
        if facts["format"] > FORMAT:
            raise StudyError(f"{self.root} was written by a newer medsweep (format {facts['format']}); upgrade.")
        return Entry(facts, arrays)

    def keys(self, kind: Kind) -> set[str]:
        return {path.stem for path in (self.root / kind).glob("*.npz")}

    def delete(self, kind: Kind, key: str) -> None:
        self._path(kind, key).unlink(missing_ok=True)

    def pixels(self, key: str) -> np.ndarray:
        """Mapped, so that a node's fits share one copy."""
        return np.load(self.pixel_cache / f"{key}.npy", mmap_mode="r")

    def _path(self, kind: Kind, key: str) -> Path:
        return self.root / kind / f"{key}.npz"
