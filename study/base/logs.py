"""Keeps logs small while other processes write to them."""

import os
import stat
from pathlib import Path

MOST_BYTES = 10_000_000


def shorten_log(path: Path) -> None:
    """Cut a log that is over the limit to its last tenth. Its writers must have opened it for appending."""
    if path.stat().st_size > MOST_BYTES:
        with path.open("a+b") as log:
            log.seek(-MOST_BYTES // 10, os.SEEK_END)
            tail = log.read(MOST_BYTES // 10)
            log.truncate(0)
            log.write(b"[Earlier lines were dropped, to keep this log small.]\n" + tail)


def empty_if_large(descriptor: int) -> None:
    """For an inherited stdout or stderr, which cannot be read back. Its writers share the position in the file."""
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_size > MOST_BYTES:
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)
