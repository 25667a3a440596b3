"""Runs a search's proposals as Ray Tune trials.

Tune's own OptunaSearch will not do: it gives Optuna a trial's last score rather than its best, and records a
stopped trial as complete.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.api import Study
from study.execution.cluster import Cluster
from study.folder import StudyFolder
from study.progress import record_failure
from study.search.arms import find_arms
from study.search.proposer import Proposal, Proposer

_ATTEMPTS = 3


class _ProposalSearcher(Searcher):
    """Proposals that need the same fit, as equal choices do, share one Tune trial."""

    def __init__(self, proposer: Proposer, folder: StudyFolder, cluster: Cluster) -> None:
        super().__init__()
        self._proposer, self._store, self._cluster = proposer, folder.output.store, cluster
        self._waiting: dict[str, list[Proposal]] = {}
        self._fit_of: dict[str, str] = {}
        self._deaths: Counter[str] = Counter()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        # A proposal made before a slot is free would learn nothing from the trials that end meanwhile.
        if len(self._fit_of) >= self._cluster.slots:
            return None
        while (key := next((key for key in self._waiting if key not in self._fit_of.values()), None)) is None:
            if (proposal := self._proposer.ask()) is None:
                return None if self._waiting else Searcher.FINISHED
            if self._store.read("records", proposal.fit.key):
                self._proposer.tell(proposal)
            else:
                self._waiting.setdefault(proposal.fit.key, []).append(proposal)
        self._fit_of[trial_id] = key
        return self._cluster.config_for([self._waiting[key][0].fit]) | {"report": True}

    def should_stop(self, trial_id: str, row: dict[str, Any]) -> bool:
        verdicts = [self._proposer.observe(proposal, row) for proposal in self._waiting[self._fit_of[trial_id]]]
        return all(verdicts)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        key = self._fit_of.pop(trial_id)
        if error:
            self._deaths[key] += 1
            if self._deaths[key] < _ATTEMPTS:
                return
            record_failure(self._store, key, "its process kept dying, as when memory runs out; see ray.log")
        for proposal in self._waiting.pop(key):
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
    plan = folder.load_plan()
    study = Study.from_spec(plan.spec, Path(file), data, folder, plan.synthetic)
    planner = study.planner()
    proposer = Proposer(folder, planner, find_arms(study.points, planner))
    searcher = _ProposalSearcher(proposer, folder, cluster)
    cluster.tune(searcher, _Stopper(searcher))
    proposer.conclude()
