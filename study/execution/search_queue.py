"""Runs a search's proposals as Ray Tune trials.

Tune's own OptunaSearch will not do: it gives Optuna a trial's last score rather than its best, and records a
stopped trial as complete.
"""

from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from study.execution.cluster import Cluster
from study.execution.fit_queue import PackQueue
from study.execution.packing import Pack, Packer
from study.plan.planner import Planner
from study.search.cell_search import cell_searches
from study.search.proposer import Proposal, Proposer


def run_search(cluster: Cluster, planner: Planner) -> None:
    proposer = Proposer(planner, cell_searches(planner))
    queue = _SearchQueue(cluster, proposer)
    cluster.tune(queue, _Stopper(queue))
    proposer.conclude()


class _SearchQueue(PackQueue):
    """Each pack is one fit. Proposals that need the same fit, as equal choices do, share its Tune trial."""

    reports_rounds = True

    def __init__(self, cluster: Cluster, proposer: Proposer) -> None:
        super().__init__(cluster, Packer(cluster.store, [], cluster.request, cluster.slots))
        self._proposer = proposer
        self._proposals: dict[str, list[Proposal]] = {}

    def next_pack(self) -> Pack | None:
        # A proposal made before a slot is free would learn nothing from the trials that end meanwhile.
        if len(self.running) >= self.cluster.slots:
            return None
        while (pack := self.packer.take(False) or self.packer.take(True)) is None:
            if (proposal := self._proposer.ask()) is None:
                return None
            if self.cluster.store.record(proposal.fit.key):
                self._proposer.tell(proposal)
            elif proposal.fit.key in self._proposals:
                self._proposals[proposal.fit.key].append(proposal)
            else:
                self._proposals[proposal.fit.key] = [proposal]
                self.packer.add(proposal.fit)
        return pack

    def should_stop(self, trial_id: str, row: dict[str, Any]) -> bool:
        [fit] = self.running[trial_id].fits
        verdicts = [self._proposer.observe(proposal, row) for proposal in self._proposals[fit.key]]
        return all(verdicts)

    def pack_ended(self, pack: Pack, setback: str | None) -> None:
        [fit] = pack.fits
        if not all(proposal.stopped for proposal in self._proposals[fit.key]):
            super().pack_ended(pack, setback)
        if fit not in self.packer.waiting:
            for proposal in self._proposals.pop(fit.key):
                self._proposer.tell(proposal)


class _Stopper(FIFOScheduler):
    def __init__(self, queue: _SearchQueue) -> None:
        super().__init__()
        self._queue = queue

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        return self.STOP if "step" in result and self._queue.should_stop(trial.trial_id, result) else self.CONTINUE
