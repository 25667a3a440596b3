"""Where things are in the output folder."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from study.base.atomic import write_text
from study.errors import StudyError, suggestion
from study.store.entries import Store
from study.store.filesystem import Files, is_remote
from study.store.locks import Heartbeats, is_locked, locked
from study.store.result_files import HARDWARE, PLAN, SEARCH_PLAN
from study.store.sources import folder_of, free_folder, read_source
from study.store.working_copy import WorkingCopy

DEFAULT_OUT = "runs"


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
        database, given = self.path / "mlflow.db", os.environ.get("MLFLOW_TRACKING_URI")
        # `mlflow.set_tracking_uri` sets the variable too, as when a notebook has loaded a registered model.
        is_ours = not given or Path(unquote(given.removeprefix("sqlite:///"))).resolve() == database.resolve()
        return database if is_ours else None

    @property
    def artifacts(self) -> Path:
        """Holds the files of MLflow's runs and models."""
        return self.path.resolve() / "mlflow-artifacts"

    @property
    def tracking_uri(self) -> str:
        return sqlite_uri(self.database) if self.database else os.environ["MLFLOW_TRACKING_URI"]

    def create(self) -> None:
        """A new folder is its owner's alone, since it will hold images and patient ids. An existing one is left."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def studies(self) -> list[str]:
        """The names of the studies that have run here, the latest first."""
        plans = {}
        for name in (name for name, info in self.files.listing("").items() if not info.is_file):
            with contextlib.suppress(PermissionError):  # Someone else's folder, such as lost+found.
                plans[name] = self.files.info(f"{name}/{PLAN}")
        return sorted((name for name in plans if plans[name].is_file), key=lambda name: -plans[name].mtime_ns)

    def existing(self, study: str) -> "StudyFolder":
        """The folder of a study that has run here, given its name or its file."""
        names, file = self.studies(), Path(study).expanduser()
        found = [study] if study in names else []
        if not found and (file.is_file() or file.name != study):
            found = [folder_of(self.files, name, file) or "" for name in (file.stem, f"{file.stem}-demo")]
        elif not found:
            found = [file.stem, f"{file.stem}-demo"]
        for name in (name for name in found if name in names):
            folder = StudyFolder(self, name, file.absolute().parent if name != study and file.is_file() else None)
            if not folder.is_locked():
                folder.fetch()
            return folder
        if file.stem in names:
            raise StudyError(
                f"{study} has not run in {self.location}: the study {file.stem!r} there came from another file. "
                f"Run it first, or give the name {file.stem!r} to mean that one."
            )
        raise StudyError(f"No study {study!r} has run in {self.location}{suggestion(study, names)}")

    def folder_for(self, name: str, file: Path) -> "StudyFolder":
        """Where the study in `file` has its results, or will have."""
        return StudyFolder(self, folder_of(self.files, name, file) or free_folder(self.files, name, file))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away, from before a run has a plan that names its pixels and splits."""
        with locked(self.path / ".in-use.lock", lambda: None, shared=True), self._users.beating():
            yield

    @contextlib.contextmanager
    def unused(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Waits until nothing has the folder `in_use`. Runs that start on this machine then wait for the block."""
        with locked(self.path / ".in-use.lock", on_wait), self._users.alone(on_wait):
            yield

    @property
    def _users(self) -> Heartbeats:
        return Heartbeats(self.files, "store/.in-use")


def sqlite_uri(database: Path) -> str:
    """The characters that an address gives a meaning are escaped."""
    return f"sqlite:///{str(database).replace('%', '%25').replace('?', '%3F')}"


@dataclass(frozen=True)
class StudyFolder:
    """`named_home` is the folder of the study's file, if the user has named that file."""

    output: Output
    name: str
    named_home: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.name in ("store", "mlflow-artifacts"):
            raise StudyError(f"A study cannot be called {self.name!r}, which the output folder uses; rename its file.")

    @property
    def path(self) -> Path:
        return self.output.path / self.name

    @property
    def location(self) -> str:
        return self.output.files.location_of(self.name)

    def home(self) -> Path | None:
        """The folder that has the study's file now, which may have moved since its run."""
        source = read_source(self.output.files, self.name)
        places = source.places(self.output.files) if source else []
        return self.named_home or next((place.parent for place in places if place.is_file()), None)

    def fetch(self) -> None:
        """Bring the working copy up to date with the bucket, if the output is in one."""
        if self.output.files.is_remote:
            WorkingCopy(self.output.files, self.name).fetch()

    def publish(self) -> None:
        """Bring the bucket up to date with the working copy, if the output is in one."""
        if self.output.files.is_remote:
            WorkingCopy(self.output.files, self.name).publish()

    @property
    def is_searching(self) -> bool:
        """Whether a search has begun, and its best are not yet in the plan."""
        return (self.path / SEARCH_PLAN).exists()

    def save_mlflow_ids(self, experiment: str, runs: dict[str, str], **more: str) -> None:
        write_text(self.path / "mlflow.json", json.dumps({"experiment": experiment, "runs": runs, **more}))

    def mlflow_ids(self) -> dict[str, Any]:
        """What `save_mlflow_ids` last saved. It is empty if the file is lost, and the mirror then writes it again."""
        return self._read("mlflow.json")

    def mlflow_runs(self) -> dict[str, str]:
        """MLflow's run id for each trial that it has."""
        return self.mlflow_ids().get("runs", {})

    def save_hardware(self, cpus: int, gpus: int) -> None:
        write_text(self.path / HARDWARE, json.dumps({"cpus": cpus, "gpus": gpus}))

    def hardware(self) -> dict[str, int]:
        """The `cpus` and `gpus` that the latest run to start Ray could use. It is empty if none has."""
        return self._read(HARDWARE)

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.path / name).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    @contextlib.contextmanager
    def running(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Locks the study for this process. The system releases the lock however the process ends."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        once = functools.cache(on_wait)
        if self.is_locked():
            once()
        with FileLock(self.path / ".lock"), self._heartbeats.alone(once):
            yield

    def is_locked(self) -> bool:
        return is_locked(self.path / ".lock")

    def is_running(self) -> bool:
        """In a bucket, a run on another machine counts too, for up to two minutes after it was killed."""
        return self.is_locked() or self._heartbeats.elsewhere()

    @property
    def _heartbeats(self) -> Heartbeats:
        return Heartbeats(self.output.files, f"{self.name}/.heartbeats")
