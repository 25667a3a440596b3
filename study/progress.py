"""Follows a plan's fits through the store. The console, the MLflow mirror and `study status` all look here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from study.store import Store

Status = Literal["pending", "running", "finished", "failed"]


@dataclass(frozen=True)
class FitState:
    """`facts` are those of the record, or else of the latest progress: `history`, `done`, `error` and so on."""

    status: Status = "pending"
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def ended(self) -> bool:
        return self.status in ("finished", "failed")


class Watcher:
    def __init__(self, store: Store, keys: Iterable[str]) -> None:
        self._store = store
        self.states = dict.fromkeys(keys, FitState())

    def poll(self) -> list[str]:
        """Bring `states` up to date, and return the keys whose state changed."""
        # Progress is listed first: a fit that ends in between is then still seen in one of the two.
        under_way, recorded = self._store.keys("progress"), self._store.keys("records")
        changed = []
        for key, old in self.states.items():
            if old.status == "finished":
                continue
            if key in recorded and (record := self._store.read("records", key)):
                new = FitState("finished", record.facts)
            elif key in under_way and (progress := self._store.read("progress", key)):
                new = FitState("failed" if "error" in progress.facts else "running", progress.facts)
            else:
                continue
            if new != old:
                self.states[key] = new
                changed.append(key)
        return changed

    def with_status(self, status: Status) -> list[str]:
        return [key for key, state in self.states.items() if state.status == status]


def note_progress(store: Store, key: str, **facts: Any) -> None:
    progress = store.read("progress", key)
    store.write("progress", key, {"history": [], "done": 0, **(progress.facts if progress else {}), **facts}, {})


def record_failure(store: Store, key: str, cause: str) -> None:
    note_progress(store, key, error=cause)
