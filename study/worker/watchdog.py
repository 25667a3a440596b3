"""Tells `watchdog_main` what this process is doing, and how long that may take. Crashes are put down to their fit."""

import faulthandler
import functools
import itertools
import math
import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from study.base.processes import module_command, module_variables
from study.store.entries import Store
from study.worker import watchdog_main
from study.worker.last_words import last_words_file
from trainables.engine.loop import Run

_TIMES_THE_SLOWEST = 30
# For work whose length is not known, in multiples of the method's `slow_step_seconds`.
_IDLE_FACTOR = 5
_FIRST_STEP_FACTOR = 60
_STDERR = 2


class Watchdog:
    """Starts the process that may kill this one, so only a process that does nothing but train may have one."""

    def __init__(self) -> None:
        self._counts = itertools.count()
        with tempfile.TemporaryFile() as file:
            file.truncate(watchdog_main.BEAT.size)
            self._shared = mmap.mmap(file.fileno(), 0)
            self.begin(_STDERR, b"", math.inf, math.inf)
            command = module_command(watchdog_main, [str(os.getpid())])
            self._process = subprocess.Popen(command, stdin=file, env=module_variables())

    def begin(self, descriptor: int, path: bytes, idle_limit: float, work_limit: float) -> None:
        """A piece of work begins, for the fit whose last words go to this file."""
        faulthandler.enable(descriptor, all_threads=False)
        watchdog_main.BEAT.pack_into(self._shared, 0, next(self._counts), idle_limit, work_limit, path)


@functools.cache
def process_watchdog() -> Watchdog:
    return Watchdog()


@dataclass
class Watch:
    """One fit's use of the watchdog. Without a watchdog it does nothing."""

    watchdog: Watchdog | None = None
    descriptor: int = _STDERR
    path: bytes = b""

    def allow(self, idle_limit: float = math.inf, work_limit: float = math.inf) -> None:
        if self.watchdog:
            self.watchdog.begin(self.descriptor, self.path, idle_limit, work_limit)

    def allow_while_working(self, run: Run) -> None:
        self.allow(_IDLE_FACTOR * run.method.slow_step_seconds)

    def steps(self, run: Run) -> Iterator[None]:
        """`run.steps()`. A step that ends in a validation has a pace of its own."""
        least = run.method.slow_step_seconds
        slowest: dict[bool, float] = {}
        steps = run.steps()
        while True:
            validates = run.schedule.ends_round(run.position.step + 1)
            if validates in slowest:
                limit = max(least, _TIMES_THE_SLOWEST * slowest[validates])
                self.allow(limit, limit)
            else:
                self.allow(_IDLE_FACTOR * least, math.inf if validates else _FIRST_STEP_FACTOR * least)
            began = time.monotonic()
            try:
                next(steps)
            except StopIteration:
                return
            slowest[validates] = max(slowest.get(validates, 0), time.monotonic() - began)
            self.allow()  # Saving waits for the store, and reporting for Tune.
            yield


@contextmanager
def watching(watchdog: Watchdog | None, store: Store, key: str) -> Iterator[Watch]:
    """Until the watch sets a limit there is none: a fit that starts may wait for pixels, or for another's features."""
    if watchdog is None:
        yield Watch()
        return
    with last_words_file(store, key) as path, path.open("ab") as file:
        watch = Watch(watchdog, file.fileno(), os.fsencode(path))
        watch.allow()
        try:
            yield watch
        finally:
            Watch(watchdog).allow()
