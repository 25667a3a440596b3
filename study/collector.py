"""Python's cycle collector, in the processes that are ours. It would take a third of the time of their imports."""

import atexit
import functools
import gc


@functools.cache
def collect_rarely() -> None:
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Or the end of the process would search all of PyTorch's objects, for a second.
