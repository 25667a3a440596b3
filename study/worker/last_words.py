"""Why a fit's process died. Each running fit has a file, which is written only if that fit crashes or hangs.

A crashing process cannot use the store, so these are plain files beside it. With a store in a bucket they stay on the
worker's node, and the driver finds only those of its own node.
"""

import re
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from study.base.atomic import draft_of
from study.store.entries import Store

_CRASH = re.compile(r"Fatal Python error: (.+)")
_FRAME = re.compile(r'File "(.+)", line (\d+)')


def last_words_file(store: Store, key: str) -> AbstractContextManager[Path]:
    """It is a draft, so one that a killed run leaves is swept."""
    return draft_of(store.files.local / "progress" / f"{key}.death")


def take_last_words(store: Store, key: str) -> str | None:
    """The cause, if this fit ended its process. The whole text goes to the log, and the file is deleted."""
    text = ""
    for path in (store.files.local / "progress").glob(f".{key}.death.*"):
        text += path.read_text(errors="replace")
        path.unlink(missing_ok=True)
    if not text:
        return None
    print(text, file=sys.stderr)
    if (crash := _CRASH.search(text)) is None:
        return text.splitlines()[0]
    frame = _FRAME.search(text)
    place = f" at {Path(frame[1]).name}, line {frame[2]}" if frame else ""
    return f"its process crashed ({crash[1]}){place}; see ray.log"
