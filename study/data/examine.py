"""The work on each image file, spread over every core. Worker processes import this module, so it stays light."""

import hashlib
import signal
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np

from study.data.decode import Source, decode
from study.data.preprocess import grey, render
from study.data.raster import ImageError
from study.data.signatures import signature, thumbnail
from trainables.view import View

# Threads start at once but share the interpreter's lock, which processes escape at the price of a second.
PROCESSES_FROM = 2000

_CHUNK_BYTES = 2**21
_MOST_WORKERS = 32
_IDLE_SECONDS = 30
_BLANK_LEVELS = 2


class Seen(NamedTuple):
    """`facts` are a row of `Survey`, but for the signature. `pixels` has an array a view."""

    facts: tuple
    signature: np.ndarray
    pixels: list[np.ndarray]


def examine(source: Source, views: list[View]) -> Seen | str:
    """What the image holds, or why it cannot be used."""
    try:
        raster = decode(source)
    except ImageError as error:
        return str(error)
    values, small = np.ascontiguousarray(raster.values), thumbnail(grey(raster.show()))
    # The thumbnail adds what the values lack: the file's own window and polarity.
    hasher = hashlib.sha256(f"{values.shape}".encode() + small.tobytes())
    hasher.update(values.data)
    height, width = values.shape[:2]
    blank = bool(np.ptp(small) < _BLANK_LEVELS)
    facts = (hasher.hexdigest()[:24].encode(), width, height, raster.format, values.ndim == 3, blank, raster.patient)
    return Seen(facts, signature(small), render(raster, views))


def examine_all(sources: Iterator[Source], total: int, views: list[View]) -> Generator[Seen | str, None, None]:
    """In order, with only a few chunks in flight."""
    import loky

    workers = min(loky.cpu_count(), _MOST_WORKERS)
    if total >= PROCESSES_FROM and workers > 1:
        # Unlike multiprocessing, loky neither forks a process with threads nor runs the user's script again.
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        pool = loky.ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, initializer=_begin_worker, env=threads)
    else:
        pool = ThreadPoolExecutor(workers)
    fitting = _CHUNK_BYTES // (1 + sum(view.image_size**2 for view in views))
    size = max(min(fitting, total // (16 * workers), 128), 1)
    waiting: deque[Future[list[Seen | str]]] = deque()
    with pool, warnings.catch_warnings(action="ignore"):  # Decoders remark on harmless oddities.
        try:
            while chunk := list(islice(sources, size)):
                waiting.append(pool.submit(_examine_chunk, chunk, views))
                if len(waiting) > 2 * workers:
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


def _begin_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    warnings.simplefilter("ignore")


def _examine_chunk(sources: list[Source], views: list[View]) -> list[Seen | str]:
    return [examine(source, views) for source in sources]
