"""Where things are in the output folder."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from study.atomic import write_text
from study.errors import StudyError, suggestion

if TYPE_CHECKING:
    from study.plan import Plan
    from study.store import Store


@dataclass(frozen=True)
class Output:
    """What `--out` names: one store and one MLflow database, for any number of studies."""

    path: Path

    @classmethod
    def at(cls, out: str | Path) -> "Output":
        path = Path(out).expanduser().absolute()
        if path.exists() and not path.is_dir():
            raise StudyError(f"--out must be a folder, and {path} is a file.")
        return cls(path)

    @property
    def store(self) -> "Store":
        from study.store import Store

        return Store(self.path / "store")

    @property
    def tracking_uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.path / 'mlflow.db'}"

    def studies(self) -> list[str]:
        """The latest to run comes first."""
        plans = sorted(self.path.glob("*/plan.json"), key=lambda path: -path.stat().st_mtime)
        return [path.parent.name for path in plans]

    def existing(self, study: str) -> "StudyFolder":
        """The folder of a study that has run here, given its name or its file."""
        names = self.studies()
        for name in (study, Path(study).stem, f"{Path(study).stem}-demo"):
            if name in names:
                return StudyFolder(self, name)
        raise StudyError(f"No study {study!r} has run in {self.path}{suggestion(study, names)}")


@dataclass(frozen=True)
class StudyFolder:
    output: Output
    name: str

    @property
    def path(self) -> Path:
        return self.output.path / self.name

    def save_plan(self, plan: "Plan") -> None:
        write_text(self.path / "plan.json", plan.model_dump_json())

    def load_plan(self) -> "Plan":
        from study.plan import Plan

        return Plan.model_validate_json((self.path / "plan.json").read_bytes())

    def save_mlflow_ids(self, experiment: str, runs: dict[str, str]) -> None:
        write_text(self.path / "mlflow.json", json.dumps({"experiment": experiment, "runs": runs}))

    def mlflow_runs(self) -> dict[str, str]:
        """MLflow's run id for each trial that it has."""
        path = self.path / "mlflow.json"
        return json.loads(path.read_bytes())["runs"] if path.exists() else {}
