"""Runs a search's proposals as Ray Tune trials.

Tune's own OptunaSearch will not do: it gives Optuna a trial's last score rather than its best, and records a
stopped trial as complete.
"""

from pathlib import Path
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.api import Study
from study.execution.cluster import Cluster
from study.execution.packing import Pack, Packer
from study.folder import StudyFolder
from study.search.arms import find_arms
from study.search.proposer import Proposal, Proposer


class _ProposalSearcher(Searcher):
    """Proposals that need the same fit, as equal choices do, share one Tune trial. Each pack is one fit."""

    def __init__(self, proposer: Proposer, cluster: Cluster) -> None:
        super().__init__()
        self._proposer, self._cluster = proposer, cluster
        self._packer = Packer(cluster.store, [], cluster.request, cluster.slots)
        self._proposals: dict[str, list[Proposal]] = {}
        self._running: dict[str, Pack] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        # A proposal made before a slot is free would learn nothing from the trials that end meanwhile.
        if len(self._running) >= self._cluster.slots:
            return None
        while (pack := self._packer.take(False) or self._packer.take(True)) is None:
            if (proposal := self._proposer.ask()) is None:
                return None if self._running else Searcher.FINISHED
            if self._cluster.store.read("records", proposal.fit.key):
                self._proposer.tell(proposal)
            elif proposal.fit.key in self._proposals:
                self._proposals[proposal.fit.key].append(proposal)
            else:
                self._proposals[proposal.fit.key] = [proposal]
                self._packer.add(proposal.fit)
        self._running[trial_id] = pack
        return self._cluster.config_for(pack.fits, pack.terms.lanes, pack.terms.room) | {"report": True}

    def should_stop(self, trial_id: str, row: dict[str, Any]) -> bool:
        [fit] = self._running[trial_id].fits
        verdicts = [self._proposer.observe(proposal, row) for proposal in self._proposals[fit.key]]
        return all(verdicts)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pack, result = self._running.pop(trial_id), result or {}
        [fit] = pack.fits
        if "refusal" in result:
            return
        if not all(proposal.stopped for proposal in self._proposals[fit.key]):
            self._packer.settle(pack, result.get("setback"))
        if fit not in self._packer.waiting:
            for proposal in self._proposals.pop(fit.key):
                self._proposer.tell(proposal)

    def save(self, checkpoint_path: str) -> None:
        """Tune calls this; Optuna's database is all the state there is."""


class _Stopper(FIFOScheduler):
    def __init__(self, searcher: _ProposalSearcher) -> None:
        super().__init__()
        self._searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        return self.STOP if "step" in result and self._searcher.should_stop(trial.trial_id, result) else self.CONTINUE


def run_search(folder: StudyFolder, cluster: Cluster, file: str, data: str | None) -> None:
    plan = cluster.plan
    study = Study.from_spec(plan.spec, Path(file), data, folder, plan.synthetic)
    planner = study.planner()
    proposer = Proposer(folder, planner, find_arms(study.points, planner))
    searcher = _ProposalSearcher(proposer, cluster)
    cluster.tune(searcher, _Stopper(searcher))
    proposer.conclude()
