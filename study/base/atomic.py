"""Files and folders that appear whole or not at all."""

import contextlib
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_ABANDONED_SECONDS = 24 * 3600
# A draft's name has the host and the process that write it. In stores of format 1, a draft of pixels has neither.
_DRAFT = re.compile(r"\.(?:.*\.(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}|[0-9a-f]{32})\.partial")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An unused hidden path beside `path`, for a file or a folder. Whatever is there after the block is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:60]}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
    finally:
        _delete(draft)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` if the block succeeds."""
    with draft_of(path) as draft:
        yield draft
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def sweep(folder: Path) -> None:
    """Delete the drafts that killed processes left in `folder`. Those of other hosts are deleted after a day."""
    import psutil

    for path in folder.glob(".*.partial"):
        if writer := _DRAFT.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                is_old = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                if is_old or (writer["host"] == _HOST and not psutil.pid_exists(int(writer["pid"]))):
                    _delete(path)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
