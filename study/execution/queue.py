"""Hands Ray Tune the packs of a plan's fits."""

import itertools
from typing import Any

from ray.tune.search import Searcher

from study.execution.cluster import Cluster
from study.execution.packing import Pack, Packer
from study.folder import StudyFolder


def train_keys(folder: StudyFolder, cluster: Cluster, keys: list[str]) -> None:
    """Data-parallel fits take turns with the rest: an idle actor that Tune keeps for reuse would starve them."""
    fits = cluster.plan.fits
    packer = Packer(cluster.store, [fits[key] for key in keys], cluster.request, cluster.slots)
    for parallel in itertools.cycle((True, False)):
        if first := packer.take(parallel):
            cluster.tune(FitQueue(cluster, packer, first))
        elif not packer.waiting:
            return


class FitQueue(Searcher):
    """Suggests `first` and then packs of its kind, until no more can become ready."""

    def __init__(self, cluster: Cluster, packer: Packer, first: Pack) -> None:
        super().__init__()
        self._cluster, self._packer, self._parallel = cluster, packer, first.fits[0].workers > 1
        self._next: Pack | None = first
        self._running: dict[str, Pack] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        # Each data-parallel trial has processes of its own that wait with it, so few are started ahead.
        if self._parallel and sum(pack.fits[0].workers for pack in self._running.values()) >= self._cluster.slots:
            return None
        pack, self._next = self._next or self._packer.take(self._parallel), None
        if pack is None:
            return None if self._running else Searcher.FINISHED
        self._running[trial_id] = pack
        return self._cluster.config_for(pack.fits, pack.terms.lanes, pack.terms.room)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pack, result = self._running.pop(trial_id), result or {}
        if "refusal" not in result:
            self._packer.settle(pack, result.get("setback"))

    def save(self, checkpoint_path: str) -> None:
        """Tune calls this; the store is all the state there is."""
