"""What the search for copies looks up of each image. It is kept in shards, so that it is computed once an image."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import cv2
import numpy as np

from study.base.progress import tracked
from study.base.source_code import code_digest
from study.data.audit.keypoints import COUNT, KEYPOINT, keypoints_of
from study.data.images.parallel import PROCESSES_FROM, map_in_parallel
from study.data.images.signatures import LENGTH, picture_of
from study.store.cache import Cache
from study.store.shards import DamagedShardError, Shards

S = TypeVar("S")
T = TypeVar("T")

_BAND = 14
_FREQUENCY = np.hypot(*np.indices((_BAND, _BAND)), dtype=np.float32)
_UPPER = np.triu(np.ones((_BAND, _BAND), bool))

FINGERPRINT = np.dtype([("spectrum", np.float16, _BAND**2), ("keypoints", KEYPOINT, COUNT)])


def fingerprints_of(signatures: list[np.ndarray], keys: np.ndarray, cache: Cache) -> np.ndarray:
    """A `FINGERPRINT` for each signature. `keys` are their digests."""
    shards = Shards(cache, code_digest(__name__))

    def completed() -> np.ndarray:
        held = shards.holds(keys)
        new = [signatures[row] for row in np.flatnonzero(~held)]
        with shards:
            records = compute_each(_fingerprint, iter(new), len(new), f"Indexing {len(new):,} images, to find copies")
            for key, record in zip(keys[~held], records, strict=True):
                shards.add(key, record)
        fingerprints = np.empty(len(keys), FINGERPRINT)
        for row, record in zip(fingerprints.view(np.uint8).reshape(len(keys), -1), shards.read(keys), strict=True):
            row[:] = np.frombuffer(record, np.uint8)
        return fingerprints

    try:
        return completed()
    except DamagedShardError:
        shards.drop_damaged()
        return completed()


def compute_each(function: Callable[[S], T], items: Iterator[S], total: int, description: str) -> Iterator[T]:
    """Many items are spread over processes. Threads would not help, since the arrays are so small."""
    results = map(function, items) if total < PROCESSES_FROM else map_in_parallel(function, items, total, 4 * LENGTH)
    return tracked(results, total, description)


def _fingerprint(signature: np.ndarray) -> bytes:
    return np.array((_spectrum(picture_of(signature)), keypoints_of(signature)), FINGERPRINT).tobytes()


def _spectrum(picture: np.ndarray) -> np.ndarray:
    """A unit vector. Mirrors and inversion change only the signs of the cosines, and a quarter turn transposes them."""
    strength = np.abs(cv2.dct(picture)[:_BAND, :_BAND]) * _FREQUENCY
    folded = np.where(_UPPER, np.maximum(strength, strength.T), np.minimum(strength, strength.T)).ravel()
    return folded / (np.linalg.norm(folded) + 1e-6)
