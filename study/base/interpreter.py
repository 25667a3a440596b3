"""Checks and settings for a Python process that runs medsweep."""

import atexit
import functools
import gc
import sys

from study.errors import StudyError


def require_supported_system() -> None:
    if sys.platform == "win32":
        raise StudyError("medsweep runs on Linux and macOS. On Windows, install it inside WSL.")


@functools.cache
def collect_garbage_rarely() -> None:
    """For our own processes only. With the default threshold, the collector takes a third of the import time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Or the process would spend a second at its exit on PyTorch's objects.
