"""Follows fits through the store. The console, the MLflow mirror and `study status` all use this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from study.store.entries import Store
from study.store.records import Progress

Status = Literal["pending", "running", "finished", "failed"]


@dataclass(frozen=True)
class FitState:
    """`progress` is the fit's `Record` once it has finished, without the arrays."""

    status: Status = "pending"
    progress: Progress = field(default_factory=Progress)

    @property
    def ended(self) -> bool:
        return self.status in ("finished", "failed")


class Watcher:
    def __init__(self, store: Store, keys: Iterable[str]) -> None:
        self._store = store
        self.states = dict.fromkeys(keys, FitState())

    def poll(self) -> list[str]:
        """Bring `states` up to date, and return the keys whose state changed."""
        # Progress is listed first: a fit that ends in between is then still seen in one of the two lists.
        under_way = self._store.keys("progress")
        recorded = self._store.keys("records").intersection(self.unfinished())
        records = {
            key: replace(record, outputs={}, notes={}) for key in recorded if (record := self._store.record(key))
        }
        finished = self._store.with_weights(records)
        changed = []
        for key, old in self.states.items():
            if old.status == "finished":
                continue
            if key in finished:
                new = FitState("finished", records[key])
            elif key in under_way and (progress := self._store.progress(key)):
                new = FitState("running" if progress.error is None else "failed", progress)
            else:
                continue
            if new != old:
                self.states[key] = new
                changed.append(key)
        return changed

    def with_status(self, status: Status) -> list[str]:
        return [key for key, state in self.states.items() if state.status == status]

    def unfinished(self) -> list[str]:
        return [key for key, state in self.states.items() if state.status != "finished"]
