"""Hands Ray Tune the fits: the longest first, and none before the pretraining that it awaits."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from ray.tune.search import Searcher

from study.fit import Fit
from study.progress import record_failure
from study.store import Store


class FitQueue(Searcher):
    def __init__(self, store: Store, fits: list[Fit], threads: int) -> None:
        super().__init__()
        self._store, self._threads = store, threads
        awaited = Counter(fit.start for fit in fits if fit.awaits)
        self._waiting = sorted(fits, key=lambda fit: (fit.key not in awaited, -fit.work))
        self._unfinished = {fit.key for fit in fits}
        self._running: dict[str, Fit] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        fit = next((fit for fit in self._waiting if fit.start not in self._unfinished), None)
        if fit is None:
            return None if self._waiting else Searcher.FINISHED
        self._waiting.remove(fit)
        self._running[trial_id] = fit
        return {"store": str(self._store.root), "fits": [asdict(fit)], "threads": self._threads}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        fit = self._running.pop(trial_id)
        if self._store.read("records", fit.key):
            self._unfinished.remove(fit.key)
            return
        if error:
            record_failure(self._store, fit.key, "its process kept dying, as when memory runs out; see ray.log")
        self._abandon_dependents(fit)

    def _abandon_dependents(self, failed: Fit) -> None:
        for fit in [fit for fit in self._waiting if fit.start == failed.key]:
            self._waiting.remove(fit)
            record_failure(self._store, fit.key, f"it awaits {failed.name}, which failed")
            self._abandon_dependents(fit)

    def save(self, checkpoint_path: str) -> None:
        """Tune calls this; the store is all the state there is."""
