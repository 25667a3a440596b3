"""Runs the jobs that score external cohorts as Ray Tune trials."""

import json
from collections import Counter
from typing import Any

from ray.tune.search import Searcher

from study.execution.cluster import Cluster
from study.execution.packing import Pack, Terms
from study.execution.trainable import evaluate_pack
from study.plan.cohort import Evaluation

_MOST_IN_A_TRIAL = 32
_MOST_TRIES = 3


def run_evaluations(cluster: Cluster, jobs: list[Evaluation]) -> None:
    cluster.tune(_EvaluationQueue(cluster, jobs), trainable=evaluate_pack)


class _EvaluationQueue(Searcher):
    """The jobs that a dead worker leaves are tried again, each in a trial of its own."""

    def __init__(self, cluster: Cluster, jobs: list[Evaluation]) -> None:
        super().__init__()
        self._cluster = cluster
        size = min(max(len(jobs) // cluster.open_trials, 1), _MOST_IN_A_TRIAL)
        self._waiting = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        self._running: dict[str, list[Evaluation]] = {}
        self._tries: Counter[str] = Counter()

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting or len(self._running) >= self._cluster.open_trials:
            return None if self._running else Searcher.FINISHED
        jobs = self._running[trial_id] = self._waiting.pop(0)
        config = self._cluster.config_for(Pack([job.fit for job in jobs], Terms()), reports_rounds=False)
        return {**config, "workers": 1, "pixels": json.dumps([job.pixels for job in jobs])}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        store, jobs = self._cluster.store, self._running.pop(trial_id)
        for job in jobs if error or "setback" in (result or {}) else ():
            entry = store.read("evaluations", job.key)
            self._tries[job.key] += 1
            if entry and entry.arrays:
                continue
            if self._tries[job.key] < _MOST_TRIES:
                self._waiting.append([job])
            elif entry is None:
                store.fail_evaluation(job.fit.key, job.key, "its process kept dying; see ray.log")

    def save(self, checkpoint_path: str) -> None:
        """Tune calls this. All the state is in the store."""
