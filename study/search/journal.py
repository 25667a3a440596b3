"""What a search has tried. Optuna's state is made from this file, which other processes read without Optuna."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel

from study.base.atomic import write_text
from study.errors import StudyError
from study.store.output import StudyFolder

DATABASE = "optuna.db"


@dataclass(frozen=True)
class Attempt:
    """A trial of a search. `search` is a `CellSearch.id`, `arm` its cell's name, and `value` its validation score.

    `curve` has its best score at each percent of its steps, and `optuna` Optuna's own notes. With these, a
    search goes on as if it had never stopped.
    """

    search: str
    arm: str
    number: int
    status: Literal["running", "finished", "stopped", "failed"]
    params: dict[str, Any]
    fit: str
    value: float | None
    history: list[dict[str, float]]
    steps: int
    seconds: float
    error: str | None
    curve: dict[int, float] = field(default_factory=dict)
    optuna: dict[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"search-{self.search}-{self.number}"

    def reopened(self) -> "Attempt":
        """The same values, to be trained from the start."""
        return replace(self, status="running", value=None, error=None, history=[], curve={}, optuna={})


class Journal(BaseModel):
    """`attempts` belong to the latest searches, and `earlier` to those that other settings have replaced.

    `importances` has Optuna's importance of each parameter, by search. `database` is the checksum of `optuna.db`,
    once these attempts have been copied into it.
    """

    format: int = 1
    attempts: list[Attempt] = []
    earlier: list[Attempt] = []
    importances: dict[str, dict[str, float]] = {}
    database: str | None = None

    @classmethod
    def load(cls, folder: StudyFolder) -> "Journal":
        path = folder.path / "search.json"
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValueError:
            raise StudyError(f"{path} is damaged; delete it and run the study, which writes it again.") from None

    def save(self, folder: StudyFolder) -> None:
        write_text(folder.path / "search.json", self.model_dump_json())

    def reopen(self, failed: list[Attempt]) -> "Journal":
        """The journal in which these attempts are still to end."""
        return Journal(attempts=[a.reopened() if a in failed else a for a in self.attempts], earlier=self.earlier)

    def of(self, search: str) -> list[Attempt]:
        """All that this search has tried, in order."""
        return sorted((a for a in self.attempts + self.earlier if a.search == search), key=lambda a: a.number)

    def ended(self, search: str, budget: int) -> list[Attempt]:
        """Those that failed are among them, though the next run tries them again."""
        return [a for a in self.attempts if a.search == search and a.number < budget and a.status != "running"]
