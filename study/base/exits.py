"""Keeps a `sys.exit` in a user's method from ending the process that runs it."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class Exited(Exception):
    """A user's code called `sys.exit`."""


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turn the block's `sys.exit` into `Exited`. One that a signal's handler called still ends the process."""
    try:
        yield
    except SystemExit as error:
        handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
        if any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__)):
            raise
        raise Exited(f"it called sys.exit({'' if error.code is None else repr(error.code)})") from error
