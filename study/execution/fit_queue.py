"""Hands packs of fits to Ray Tune. Tune asks a `Searcher` for its trials, so the queue is one."""

import itertools
from typing import Any

from ray.tune.search import Searcher

from study.execution.cluster import Cluster
from study.execution.packing import Pack, Packer


class PackQueue(Searcher):
    """Makes a Tune trial of each pack, until none is running and no more can become ready."""

    reports_rounds = False

    def __init__(self, cluster: Cluster, packer: Packer) -> None:
        super().__init__()
        self.cluster = cluster
        self.packer = packer
        self.running: dict[str, Pack] = {}

    def next_pack(self) -> Pack | None:
        """The pack to start now, if any."""
        raise NotImplementedError

    def pack_ended(self, pack: Pack, setback: str | None) -> None:
        self.packer.settle(pack, setback)

    def suggest(self, trial_id: str) -> Any:
        self.packer.request, self.packer.slots = self.cluster.request, self.cluster.slots
        if len(self.running) >= self.cluster.open_trials or (pack := self.next_pack()) is None:
            return None if self.running else Searcher.FINISHED
        self.running[trial_id] = pack
        return self.cluster.config_for(pack, self.reports_rounds)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pack = self.running.pop(trial_id)
        result = result or {}
        if "refusal" not in result:
            self.pack_ended(pack, result.get("setback"))

    def save(self, checkpoint_path: str) -> None:
        """Tune calls this. All the state is in the store and in Optuna's database."""


class FitQueue(PackQueue):
    """The packs of data-parallel fits, or those of all the others."""

    def __init__(self, cluster: Cluster, packer: Packer, parallel: bool) -> None:
        super().__init__(cluster, packer)
        self._parallel = parallel

    def next_pack(self) -> Pack | None:
        # Each data-parallel trial has processes of its own that wait with it, so few are started ahead.
        if self._parallel and sum(pack.fits[0].workers for pack in self.running.values()) >= self.cluster.slots:
            return None
        return self.packer.take(self._parallel)


def train_keys(cluster: Cluster, keys: list[str]) -> None:
    """Data-parallel fits take turns with the rest, since an idle actor that Tune keeps for reuse would starve them."""
    packer = Packer(cluster.store, [cluster.plan.fits[key] for key in keys], cluster.request, cluster.slots)
    for parallel in itertools.cycle((True, False)):
        if not packer.waiting:
            return
        if packer.ready(parallel):
            cluster.tune(FitQueue(cluster, packer, parallel))
