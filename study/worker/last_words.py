"""Why a fit's process died. Each running fit has a file, which is written only if that fit crashes or hangs.

A crashing process cannot use the store, so these are plain files beside it. With a store in a bucket they stay on the
worker's node, until the fit's next try on that node copies them to where the driver finds them.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from study.base.atomic import draft_of
from study.store.entries import Store

_CRASH = re.compile(r"Fatal Python error: (.+)")
_FRAME = re.compile(r'File "(.+)", line (\d+)')


@contextlib.contextmanager
def last_words_file(store: Store, key: str) -> Iterator[Path]:
    """It is a draft, so one that a killed run leaves is swept."""
    if earlier := _take_from_this_node(store, key):
        store.files.write(_name(key), earlier)
    try:
        with draft_of(store.files.local / _name(key)) as path:
            yield path
    finally:
        if earlier:  # This try has not ended its process.
            store.files.delete(_name(key))


def take_last_words(store: Store, key: str) -> str | None:
    """The cause, if this fit ended its process. The whole text goes to the log, and the file is deleted."""
    data = _take_from_this_node(store, key)
    with contextlib.suppress(FileNotFoundError):
        data += store.files.read(_name(key))
        store.files.delete(_name(key))
    if not (text := data.decode(errors="replace")):
        return None
    print(text, file=sys.stderr)
    if (crash := _CRASH.search(text)) is None:
        return text.splitlines()[0]
    frame = _FRAME.search(text)
    place = f" at {Path(frame[1]).name}, line {frame[2]}" if frame else ""
    return f"its process crashed ({crash[1]}){place}; see ray.log"


def _name(key: str) -> str:
    return f"progress/{key}.death"


def _take_from_this_node(store: Store, key: str) -> bytes:
    data = b""
    for path in (store.files.local / "progress").glob(f".{key}.death.*"):
        with contextlib.suppress(FileNotFoundError):  # Another study may be training the same fit.
            data += path.read_bytes()
            path.unlink()
    return data
