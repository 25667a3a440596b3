"""The process that ends a worker whose fit hangs, and caps its logs. `watchdog` starts it.

It is a process, because a worker that is stuck in C code may never let another of its threads run. Its stdin is a
file that both map, in which the worker describes the piece of work that it has begun.
"""

import contextlib
import mmap
import os
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from study.base.logs import empty_if_large

BEAT = struct.Struct("qdd1024s")
"""A count that rises with each piece of work, the two limits of `Silence.is_hang`, and its fit's `last_words_file`."""

_TICK_SECONDS = 0.25
# A blocked worker's other threads, such as Ray's, use less of a core than this.
_IDLE_SHARE = 0.05


@dataclass
class Silence:
    """The time since the worker began a piece of work."""

    seconds: float = 0
    _work: float = 0
    _idle_seconds: float = 0
    _idle_work: float = 0

    def is_hang(self, seconds: float, cpu_seconds: float, idle_limit: float, work_limit: float) -> bool:
        """Add a tick. It is a hang after `idle_limit` seconds of next to no work, or `work_limit` seconds of work.

        Work is counted on the processor, so a worker that waits its turn on a loaded machine gets longer.
        """
        self.seconds += seconds
        self._work += min(cpu_seconds, seconds)
        self._idle_seconds += seconds
        self._idle_work += cpu_seconds
        if self._idle_work > _IDLE_SHARE * idle_limit:
            self._idle_seconds = self._idle_work = 0
        return self._idle_seconds > idle_limit or self._work > work_limit


def main(pid: str) -> None:
    worker = psutil.Process(int(pid))
    shared = mmap.mmap(0, BEAT.size)
    beat = None
    silence = Silence()
    used = None
    while os.getppid() == worker.pid:
        time.sleep(_TICK_SECONDS)
        empty_if_large(1)
        empty_if_large(2)
        if (latest := BEAT.unpack(shared)) != beat:
            beat, silence, used = latest, Silence(), None
            continue
        _, idle_limit, work_limit, file = latest
        before, used = used, _cpu_seconds(worker)
        # Ticks are counted, and not the clock: no time passes while the whole job is suspended.
        if before is not None and silence.is_hang(_TICK_SECONDS, max(used - before, 0), idle_limit, work_limit):
            remedy = "if that is normal, raise its method's slow_step_seconds"
            cause = f"it hung, making no step for {silence.seconds:,.0f} s; {remedy}"
            with contextlib.suppress(OSError):
                Path(os.fsdecode(file.rstrip(b"\0"))).write_text(f"{cause}\n")
            worker.kill()
            return


def _cpu_seconds(worker: psutil.Process) -> float:
    """With the processes that the method has started."""
    total = 0.0
    for process in (worker, *worker.children(recursive=True)):
        if process.pid != os.getpid():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


if __name__ == "__main__":
    with contextlib.suppress(psutil.NoSuchProcess):
        main(*sys.argv[1:])
