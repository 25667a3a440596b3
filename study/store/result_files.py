"""The files in a study's folder, and the list of those that medsweep wrote from the results."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from study.base.atomic import write_text

PLAN = "plan.json"
# What a running search needs in the store. The plan itself goes on describing the last results.
SEARCH_PLAN = ".search-plan.json"
# The keys in the store that a job in Slurm's queue will need.
QUEUED = ".queued.json"
SOURCE = "source.json"
HARDWARE = "hardware.json"
EARLIER = "earlier"
# These are saved with the plan, and the tables are made from them.
PLAN_TABLES = ("images.parquet", "splits.parquet", "cohorts.parquet")
SEARCH_TABLES = ("search.parquet", "search_importances.parquet")
TRIALS = "trials.parquet"
WRITTEN = ".written.json"


@dataclass(frozen=True)
class Written:
    """`of` is the state that the tables and the report were written from, and `files` has their sizes by name."""

    of: str | None = None
    files: dict[str, int | None] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Written":
        try:
            return cls(**json.loads((folder / WRITTEN).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def save(self, folder: Path) -> None:
        write_text(folder / WRITTEN, json.dumps(asdict(self)))


def withdraw_results(folder: Path) -> None:
    """Delete the tables, figures and pages that medsweep wrote, and no file of the user's."""
    for name in (*Written.load(folder).files, TRIALS):
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            (folder / name).unlink(missing_ok=True)
    (folder / WRITTEN).unlink(missing_ok=True)


def earlier_runs(folder: Path) -> list[Path]:
    """The folders of a study's earlier runs, the oldest first."""
    runs = (path for path in (folder / EARLIER).glob("*") if path.name.isdecimal() and (path / PLAN).exists())
    return sorted(runs, key=lambda path: int(path.name))
