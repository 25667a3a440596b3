"""Files that appear whole or not at all."""

import contextlib
import os
import platform
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:60]}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sweep(folder: Path) -> None:
    """Delete what killed writers left in `folder`. Whether one on another host lives can be told only by age."""
    import psutil

    for path in folder.glob(".*.????????-*-????????.partial"):
        host, pid, _ = path.suffixes[-2][1:].split("-")
        with contextlib.suppress(FileNotFoundError):
            is_old = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
            if is_old or (host == _HOST and not psutil.pid_exists(int(pid))):
                path.unlink()
