"""A frozen encoder's features, computed once however many processes want them at the same moment."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
from filelock import FileLock, Timeout

from study.base.hashing import digest
from study.store.cache import Cache


def cached_features(cache: Cache, code: str, name: str, makers: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    """A `FeatureCache`. Each process computes the parts that no other has begun, and then waits for the rest."""
    parts: dict[int, np.ndarray] = {}
    for waits in (False, True):
        for number, make in enumerate(makers):
            if number not in parts:
                key = digest(code, name, number)
                with contextlib.suppress(Timeout), FileLock(cache.entries / f"{key}.lock", blocking=waits):
                    parts[number] = (cache.read(key) or cache.write(key, {"features": make()}))["features"]
    return [parts[number] for number in range(len(makers))]
