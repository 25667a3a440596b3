"""Which study file each folder of results belongs to, so that lung/study.yaml and skin/study.yaml stay two studies."""

import contextlib
import itertools
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from study.base.atomic import write_text
from study.base.hashing import digest, file_digest
from study.store.filesystem import Files
from study.store.result_files import PLAN, SOURCE

# `--cluster` sends a study's file to a new folder under this one for each command. See `job_name`.
CLUSTER_JOBS = "medsweep-jobs"
# Each installation has its own copy of the shipped studies.
_SHIPPED = "search_spaces"


@dataclass(frozen=True)
class Source:
    """The file that last ran a study. Format 1 recorded only its folder.

    Attributes:
        name: The name that the study asked for. Its folder has another if that was taken.
        file: The file's absolute path.
        from_output: Its path from the output folder, which holds when the two are moved or copied together.
        content: A hash of its bytes.
    """

    name: str
    file: str
    from_output: str | None = None
    content: str | None = None

    def places(self, output: Files) -> list[Path]:
        beside = [(output.local.resolve() / self.from_output).resolve()] if self.from_output else []
        return [Path(self.file), *beside]

    def was_moved_to(self, file: Path) -> bool:
        old = Path(self.file)
        if old.parent.name == file.parent.name == _SHIPPED:
            return True
        if CLUSTER_JOBS in set(old.parts) & set(file.parts):
            return _origin(old) in ("", _origin(file))  # Format 1 did not record it.
        if os.path.exists(old):  # noqa: PTH110 - Path.exists raises for a folder of another user.
            return False
        if not file.is_file():
            return self.content is None
        return self.content in (None, file_digest(file))


def job_name(file: Path, content: str) -> str:
    """`<folder>-<path>-<content>`. Its first two parts tell which of the user's files it is, whatever that holds."""
    folder = re.sub(r"[^\w-]", "", file.resolve().parent.name, flags=re.ASCII).strip("-")[:40] or "study"
    return f"{folder}-{digest(str(file.resolve()))[:8]}-{content}"


def _origin(file: Path) -> str:
    """The first two parts of the `job_name` in the path of a file that `--cluster` has sent."""
    return file.parts[file.parts.index(CLUSTER_JOBS) + 1].rpartition("-")[0] if CLUSTER_JOBS in file.parts else ""


def record_source(output: Files, folder: str, name: str, file: Path) -> None:
    file = file.resolve()
    from_output = None if output.is_remote else os.path.relpath(file, output.local.resolve())
    source = Source(name, str(file), from_output, file_digest(file) if file.is_file() else None)
    write_text(output.local / folder / SOURCE, json.dumps(asdict(source)))


def read_source(output: Files, folder: str, file_name: str = "") -> Source | None:
    """`file_name` stands in for the one that format 1 did not record."""
    unreadable = (FileNotFoundError, NotADirectoryError, PermissionError, ValueError, TypeError, KeyError)
    with contextlib.suppress(*unreadable):
        return Source(**json.loads(output.read(f"{folder}/{SOURCE}")))
    with contextlib.suppress(*unreadable):
        return Source(folder, str(Path(json.loads(output.read(f"{folder}/{PLAN}"))["imports"]).resolve() / file_name))
    return None


def folder_of(output: Files, name: str, file: Path) -> str | None:
    """The folder in which `file` has run as the study `name`, if it has."""
    file = file.resolve()
    folders = sorted(folder for folder, info in output.listing("").items() if name in folder and not info.is_file)
    found = {folder: read_source(output, folder, file.name) for folder in folders}
    sources = {folder: source for folder, source in found.items() if source and source.name == name}
    in_place = (folder for folder, source in sources.items() if file in source.places(output))
    moved = (folder for folder, source in sources.items() if source.was_moved_to(file))
    return next(itertools.chain(in_place, moved), None)


def free_folder(output: Files, name: str, file: Path) -> str:
    """`name`, or if another study has that, a name with the folder of `file` in it, such as skin-study."""
    home = _origin(file.resolve()).rpartition("-")[0] or file.resolve().parent.name.lstrip(".")
    longer = f"{home}-{name}"
    folders = itertools.chain([name, longer], (f"{longer}-{number}" for number in itertools.count(2)))
    return next(folder for folder in folders if read_source(output, folder) is None)
