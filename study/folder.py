"""Where things are in the output folder."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.atomic import write_text
from study.errors import StudyError, suggestion
from study.remote import Bucket, is_remote, join, working_copy

if TYPE_CHECKING:
    from study.plan import Plan
    from study.store import Store

DEFAULT_OUT = "runs"
# What a search needs in the store; the plan proper goes on describing the last results. Hidden files are not published.
SEARCH_PLAN = ".search-plan.json"
_HEARTBEAT_SECONDS = 30


@dataclass(frozen=True)
class Output:
    """What `--out` names: one store and one MLflow database, for any number of studies.

    With a `url`, the store and the results are on S3, and `path` is this machine's working copy of the rest.
    """

    path: Path
    url: str | None = None

    @classmethod
    def at(cls, out: str | Path | None) -> "Output":
        out = out or os.environ.get("STUDY_OUT") or DEFAULT_OUT
        if is_remote(out):
            return cls(working_copy(str(out)), str(out))
        if "://" in str(out):
            raise StudyError(f"--out must be a folder or an s3:// address, not {out!r}.")
        path = Path(out).expanduser().absolute()
        if path.exists() and not path.is_dir():
            raise StudyError(f"--out must be a folder, and {path} is a file.")
        return cls(path)

    @property
    def location(self) -> str:
        return self.url or str(self.path)

    @property
    def store(self) -> "Store":
        from study.store import Store

        return Store(join(self.url, "store") if self.url else self.path / "store")

    @property
    def tuned(self) -> Path:
        """A file for each fit of a user's own Tuner, which has no plan to keep it from being cleaned."""
        return self.path / "tune" / "fits"

    @property
    def database(self) -> Path | None:
        """MLflow's database, unless the user has a server or a database of their own."""
        return None if os.environ.get("MLFLOW_TRACKING_URI") else self.path / "mlflow.db"

    @property
    def tracking_uri(self) -> str:
        return sqlite_uri(self.database) if self.database else os.environ["MLFLOW_TRACKING_URI"]

    def studies(self) -> list[str]:
        """The latest to run comes first."""
        if self.url:
            bucket = Bucket(self.url)
            plans = {name: bucket.info(f"{name}/plan.json") for name in bucket.names("")}
            times = {name: info.mtime_ns for name, info in plans.items() if info.is_file}
        else:
            times = {path.parent.name: path.stat().st_mtime_ns for path in self.path.glob("*/plan.json")}
        return sorted(times, key=lambda name: -times[name])

    def existing(self, study: str) -> "StudyFolder":
        """The folder of a study that has run here, given its name or its file."""
        names = self.studies()
        for name in (study, Path(study).stem, f"{Path(study).stem}-demo"):
            if name in names:
                folder = StudyFolder(self, name)
                if self.url and not folder.is_locked():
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
        return join(self.output.url, self.name) if self.output.url else str(self.path)

    def fetch(self) -> None:
        if self.output.url:
            Bucket(self.output.url).download_folder(self.name, self.path)

    def publish(self) -> None:
        """Copy the working copy's files to S3, if the output is there. MLflow's ids hold on this machine alone."""
        if self.output.url:
            files = [file for file in self.path.rglob("[!.]*") if file.is_file() and file.name != "mlflow.json"]
            Bucket(self.output.url).upload_all(files, self.output.path)

    def save_plan(self, plan: "Plan", name: str = "plan.json") -> None:
        write_text(self.path / name, plan.model_dump_json())

    def load_plan(self, name: str = "plan.json") -> "Plan":
        from study.plan import FORMAT, Plan

        with contextlib.suppress(ValueError):
            if (plan := Plan.model_validate_json((self.path / name).read_bytes())).format <= FORMAT:
                return plan
        raise StudyError(f"The plan in {self.location} is damaged, or from a newer medsweep; run that study again.")

    @property
    def is_searching(self) -> bool:
        """Whether a search has begun, and its best are not yet in the plan."""
        return (self.path / SEARCH_PLAN).exists()

    def save_mlflow_ids(self, experiment: str, runs: dict[str, str], **more: str) -> None:
        write_text(self.path / "mlflow.json", json.dumps({"experiment": experiment, "runs": runs, **more}))

    def mlflow_ids(self) -> dict[str, Any]:
        """What was last saved, if anything: the mirror can always write it again."""
        try:
            return json.loads((self.path / "mlflow.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def mlflow_runs(self) -> dict[str, str]:
        """MLflow's run id for each trial that it has."""
        return self.mlflow_ids().get("runs", {})

    @contextlib.contextmanager
    def running(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Holds the study for this process. The system lets go of it however the process ends."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        if self.is_locked():
            on_wait()
        with FileLock(self.path / ".lock"), self._heartbeat():
            yield

    def is_locked(self) -> bool:
        return is_locked(self.path / ".lock")

    def is_running(self) -> bool:
        """On S3 a run on another machine counts too, for up to two minutes after it was killed."""
        if self.output.url and (beat := Bucket(self.output.url).info(f"{self.name}/.running")).is_file:
            return time.time() - beat.mtime_ns / 1e9 < 4 * _HEARTBEAT_SECONDS
        return self.is_locked()

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        if not self.output.url:
            yield
            return
        bucket, name, ended = Bucket(self.output.url), f"{self.name}/.running", threading.Event()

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
