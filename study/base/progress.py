"""Progress on standard error, for work that turns out to be long."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 15.0


@contextmanager
def progress_bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances the bar. A terminal gets a live bar, and a log file a line now and then."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, redirect_stdout=False)
    task = progress.add_task(description, total=total)
    due = time.monotonic() + (_QUIET_SECONDS if console.is_terminal else _LOG_SECONDS)

    def advance(amount: float) -> None:
        nonlocal due
        progress.advance(task, amount)
        if time.monotonic() > due:
            due = time.monotonic() + _LOG_SECONDS
            if console.is_terminal:
                progress.start()
            else:
                console.print(progress.get_renderable())

    try:
        yield advance
    finally:
        progress.live.stop()


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    with progress_bar(description, total) as advance:
        for item in items:
            yield item
            advance(1)
