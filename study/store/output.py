"""Where things are in the output folder."""

import contextlib
import functools
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study.base.atomic import write_text
from study.errors import StudyError, suggestion
from study.store.entries import Store
from study.store.filesystem import Files, is_remote

DEFAULT_OUT = "runs"
PLAN = "plan.json"
# What a running search needs in the store. The plan itself goes on describing the last results.
SEARCH_PLAN = ".search-plan.json"
_HEARTBEAT_SECONDS = 30


@dataclass(frozen=True)
class Output:
    """What `--out` names: one store and one MLflow database, for any number of studies."""

    location: str

    @classmethod
    def at(cls, out: str | Path | None) -> "Output":
        out = out or os.environ.get("STUDY_OUT") or DEFAULT_OUT
        output = cls(str(out if is_remote(out) else Path(out).expanduser().absolute()))
        if output.path.is_file():
            raise StudyError(f"--out must be a folder, and {output.path} is a file.")
        return output

    @functools.cached_property
    def files(self) -> Files:
        return Files(self.location)

    @property
    def path(self) -> Path:
        """The folder itself or, if that is in a bucket, this machine's working copy of it."""
        return self.files.local

    @functools.cached_property
    def store(self) -> Store:
        return Store(self.files.location_of("store"))

    @property
    def tuned(self) -> Path:
        """Holds a file for each fit of a user's own Tuner. Those fits have no plan to protect them from `clean`."""
        return self.path / "tune" / "fits"

    @property
    def fit_locks(self) -> Path:
        """Holds a lock for each fit that is being trained outside a study's run."""
        return self.path / ".locks"

    @property
    def database(self) -> Path | None:
        """MLflow's database, unless the user has a server or a database of their own."""
        return None if os.environ.get("MLFLOW_TRACKING_URI") else self.path / "mlflow.db"

    @property
    def tracking_uri(self) -> str:
        return sqlite_uri(self.database) if self.database else os.environ["MLFLOW_TRACKING_URI"]

    def studies(self) -> list[str]:
        """The names of the studies that have run here, the latest first."""
        plans = {}
        for name in (name for name, info in self.files.listing("").items() if not info.is_file):
            with contextlib.suppress(PermissionError):  # Someone else's folder, such as lost+found.
                plans[name] = self.files.info(f"{name}/{PLAN}")
        return sorted((name for name in plans if plans[name].is_file), key=lambda name: -plans[name].mtime_ns)

    def existing(self, study: str) -> "StudyFolder":
        """The folder of a study that has run here, given its name or its file."""
        names = self.studies()
        for name in (study, Path(study).stem, f"{Path(study).stem}-demo"):
            if name in names:
                folder = StudyFolder(self, name)
                if not folder.is_locked():
                    folder.fetch()
                return folder
        raise StudyError(f"No study {study!r} has run in {self.location}{suggestion(study, names)}")


def is_locked(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # A folder that can only be read.
        return False


def sqlite_uri(database: Path) -> str:
    """The characters that an address gives a meaning are escaped."""
    return f"sqlite:///{str(database).replace('%', '%25').replace('?', '%3F')}"


@dataclass(frozen=True)
class StudyFolder:
    output: Output
    name: str

    def __post_init__(self) -> None:
        if self.name in ("store", "mlflow-artifacts"):
            raise StudyError(f"A study cannot be called {self.name!r}, which the output folder uses; rename its file.")

    @property
    def path(self) -> Path:
        return self.output.path / self.name

    @property
    def location(self) -> str:
        return self.output.files.location_of(self.name)

    def fetch(self) -> None:
        """Bring the working copy up to date with the bucket, if the output is in one."""
        self.output.files.download(self.name)

    def publish(self) -> None:
        """Copy the working copy to the bucket, if the output is in one. MLflow's ids hold on this machine only."""
        files = (file for file in self.path.rglob("[!.]*") if file.is_file() and file.name != "mlflow.json")
        self.output.files.upload(file.relative_to(self.output.path).as_posix() for file in files)

    @property
    def is_searching(self) -> bool:
        """Whether a search has begun, and its best are not yet in the plan."""
        return (self.path / SEARCH_PLAN).exists()

    def save_mlflow_ids(self, experiment: str, runs: dict[str, str], **more: str) -> None:
        write_text(self.path / "mlflow.json", json.dumps({"experiment": experiment, "runs": runs, **more}))

    def mlflow_ids(self) -> dict[str, Any]:
        """What `save_mlflow_ids` last saved. It is empty if the file is lost, and the mirror then writes it again."""
        try:
            return json.loads((self.path / "mlflow.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def mlflow_runs(self) -> dict[str, str]:
        """MLflow's run id for each trial that it has."""
        return self.mlflow_ids().get("runs", {})

    @contextlib.contextmanager
    def running(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Locks the study for this process. The system releases the lock however the process ends."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        if self.is_locked():
            on_wait()
        with FileLock(self.path / ".lock"), self._heartbeat():
            yield

    def is_locked(self) -> bool:
        return is_locked(self.path / ".lock")

    def is_running(self) -> bool:
        """In a bucket, a run on another machine counts too, for up to two minutes after it was killed."""
        if (beat := self.output.files.info(f"{self.name}/.running")).is_file:
            return time.time() - beat.mtime_ns / 1e9 < 4 * _HEARTBEAT_SECONDS
        return self.is_locked()

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """Other machines cannot see a lock, so a run in a bucket keeps touching a file there."""
        bucket = self.output.files
        if not bucket.is_remote:
            yield
            return
        name = f"{self.name}/.running"
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_HEARTBEAT_SECONDS):
                with contextlib.suppress(OSError):
                    bucket.write(name, b"")

        bucket.write(name, b"")
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            with contextlib.suppress(OSError):
                bucket.delete(name)
