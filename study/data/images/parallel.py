"""Spreads the work on image files over every core, for the audit and for predictions alike."""

import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

from study.data.images.decode import Source
from study.data.images.raster import ImageError

S = TypeVar("S")
T = TypeVar("T")

# Threads start at once but share the interpreter's lock. Processes escape it, at the price of a second.
PROCESSES_FROM = 2000

_CHUNK_BYTES = 2**21
_MOST_WORKERS = 32
_IDLE_SECONDS = 30


def map_images(
    function: Callable[[Source], T], sources: Iterator[Source], total: int, result_bytes: int
) -> Generator[T | str, None, None]:
    """`function` of each source in order, or the message of its `ImageError`."""
    return map_in_parallel(partial(_or_fault, function), sources, total, result_bytes)


def map_in_parallel(
    function: Callable[[S], T], items: Iterator[S], total: int, result_bytes: int
) -> Generator[T, None, None]:
    """`function` of each item in order. Only a few chunks are held at once."""
    import loky

    workers = min(loky.cpu_count(), _MOST_WORKERS)
    if total >= PROCESSES_FROM and workers > 1:
        # Unlike multiprocessing, loky neither forks a process with threads nor runs the user's script again.
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        pool = loky.ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, initializer=_begin_worker, env=threads)
    else:
        pool = ThreadPoolExecutor(workers)
    size = max(min(_CHUNK_BYTES // (1 + result_bytes), total // (16 * workers), 128), 1)
    waiting: deque[Future[list[T]]] = deque()
    with pool, warnings.catch_warnings(action="ignore"):  # Decoders remark on harmless oddities.
        try:
            while chunk := list(islice(items, size)):
                waiting.append(pool.submit(_map_chunk, function, chunk))
                if len(waiting) > 2 * workers:
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


def _begin_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    warnings.simplefilter("ignore")


def _map_chunk(function: Callable[[S], T], items: list[S]) -> list[T]:
    return [function(item) for item in items]


def _or_fault(function: Callable[[Source], T], source: Source) -> T | str:
    try:
        return function(source)
    except ImageError as error:
        return str(error)
