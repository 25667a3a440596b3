"""The hash behind every key in the store."""

import hashlib
import json
from pathlib import Path

import numpy as np

_LENGTH = 20


def digest(*parts: object) -> str:
    """A hash of arrays and JSON values. The order of a mapping's keys makes no difference."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps([part], sort_keys=True).encode())
    return hasher.hexdigest()[:_LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
