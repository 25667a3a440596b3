"""Progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 15.0


def counted(items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    """A terminal gets one line that is rewritten and then cleared; a log gets a line now and then."""
    live, began, shown = sys.stderr.isatty(), time.monotonic(), False
    due = began + _QUIET_SECONDS
    try:
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if done == 1:
                began, due = now, max(due, now + _QUIET_SECONDS / 2)  # Starting up says nothing about the pace.
            if now > due and min(total // 100, 500) < done < total:
                line = f"{doing}: {done / total:.0%}, about {(now - began) * (total / done - 1):.0f} s left"
                print(f"\r{line}\x1b[K" if live else f"{line}\n", end="", file=sys.stderr, flush=True)
                due, shown = now + (0.2 if live else _LOG_SECONDS), True
    finally:
        if live and shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
