"""A frozen encoder's features, computed once however many processes want them at the same moment."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
from filelock import FileLock, Timeout

from study.data.cache import Cache
from study.digest import digest


def pooled(cache: Cache, code: str, name: str, makers: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    """A `trainables.feed.Pool`. Each process makes the parts that none has begun, and then waits for the others'."""
    parts: dict[int, np.ndarray] = {}
    for waits in (False, True):
        for number, make in enumerate(makers):
            if number not in parts:
                key = digest(code, name, number)
                with contextlib.suppress(Timeout), FileLock(cache.notes / f"{key}.lock", blocking=waits):
                    parts[number] = (cache.read(key) or cache.write(key, {"features": make()}))["features"]
    return [parts[number] for number in range(len(makers))]
