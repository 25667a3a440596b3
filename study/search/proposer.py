"""Optuna's part of a search: TPE proposes values, and ASHA stops weak trials. Both see only validation scores."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from study.analysis.clinical import patient_codes
from study.analysis.trials import TrialReader
from study.config.sections import Range
from study.plan.fit import Fit
from study.plan.plan import Plan
from study.plan.planner import Planner
from study.search.cell_search import CellSearch
from study.search.database import read_database
from study.search.journal import DATABASE, Attempt, Journal
from study.search.optuna_trials import attempt_of, trial_of
from study.search.space import propose

# A trial must be in the best third of its cell's trials after 12% of its steps, and again after 36%.
_FIRST_RUNG_PERCENT, _KEEP_ONE_IN = 12, 3
_RANDOM_TRIALS = 6


@dataclass
class Proposal:
    """`plan` holds its one trial, on the first repeat."""

    search: CellSearch
    trial: optuna.Trial
    plan: Plan
    best: float = -math.inf
    percent: int = -1
    steps: int = 0
    stopped: bool = False
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def fit(self) -> Fit:
        return self.plan.fits[self.plan.trials[0].fit]


class Proposer:
    """Keeps one Optuna study per cell, in memory. Trials that an earlier run failed or left open go first."""

    def __init__(self, planner: Planner, searches: list[CellSearch]) -> None:
        self._planner = planner
        self._patients = patient_codes(planner.datasets[None].cases["patient"])
        self._folder = planner.folder
        self._store = planner.folder.output.store
        self._searches = [search for search in searches if search.budget]
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._waiting: list[CellSearch] = []
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        journal = Journal.load(self._folder)
        unknown = [search for search in self._searches if not journal.of(search.id)]
        journal.earlier += read_database(self._folder.path / DATABASE, unknown)
        self._studies = {search.id: self._open(search, journal.of(search.id)) for search in self._searches}
        self._earlier = [a for a in journal.earlier + journal.attempts if a.search not in self._studies]
        for search in self._searches:
            for trial in self._studies[search.id].trials:
                self._note(search, trial)
                if trial.state == TrialState.WAITING and trial.number < search.budget:
                    self._waiting.append(search)

    def _open(self, search: CellSearch, attempts: list[Attempt]) -> optuna.Study:
        spec = self._planner.spec
        assert spec.search
        asha = optuna.pruners.SuccessiveHalvingPruner(_FIRST_RUNG_PERCENT, _KEEP_ONE_IN)
        pruner = asha if spec.search.stop_early else optuna.pruners.NopPruner()
        study = optuna.create_study(direction="maximize", pruner=pruner)
        for attempt in attempts:
            is_retried = attempt.status == "failed" and attempt.number < search.budget
            study.add_trial(trial_of(attempt.reopened() if is_retried else attempt, spec.search.space))
        return study

    def ask(self) -> Proposal | None:
        """A proposal for the cell that has had the fewest; None once every budget is spent."""
        if self._waiting:
            search = self._waiting.pop(0)
        else:
            asked = Counter(search_id for search_id, _ in self._attempts)
            unspent = [search for search in self._searches if asked[search.id] < search.budget]
            if not unspent:
                return None
            search = min(unspent, key=lambda search: asked[search.id])
        study = self._studies[search.id]
        trial = study.ask()
        # Each trial has its own seed, so that a resumed search proposes what an undisturbed one would.
        seed = (self._planner.spec.seed + 1_000_003 * trial.number) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)

        def choose(name: str, dimension: Range | list[Any], is_whole: bool) -> Any:
            if not isinstance(dimension, Range):
                return trial.suggest_categorical(name, dimension)
            if is_whole:
                return trial.suggest_int(name, int(dimension.low), int(dimension.high), log=dimension.log)
            return trial.suggest_float(name, dimension.low, dimension.high, log=dimension.log)

        spec = self._planner.spec
        point = search.point.having(propose(search.point, spec, choose), spec)
        proposal = Proposal(search, trial, self._planner.plan([point], repeats=1))
        trial.set_user_attr("fit", proposal.fit.key)
        if curve := self._frozen(proposal).intermediate_values:
            proposal.percent, proposal.best = max(curve.items())
            proposal.history = trial.user_attrs.get("history", [])
        self._publish(proposal)
        return proposal

    def observe(self, proposal: Proposal, row: dict[str, float]) -> bool:
        """Takes a round's row of history, and tells whether the fit should stop there."""
        fit = proposal.fit
        proposal.steps = int(row["step"])
        proposal.best = max(proposal.best, row.get(f"val_{fit.select}", -math.inf))
        percent = 100 * proposal.steps // fit.steps
        if math.isfinite(proposal.best) and percent > proposal.percent:
            proposal.percent = percent
            proposal.trial.report(proposal.best, percent)
            proposal.history.append({key: row[key] for key in ("epoch", f"val_{fit.select}") if key in row})
            proposal.trial.set_user_attr("history", proposal.history)
            proposal.stopped = percent < 100 and proposal.trial.should_prune()
            self._publish(proposal)
        return proposal.stopped

    def tell(self, proposal: Proposal) -> None:
        """Call when its fit has ended, or was in the store already. A stopped fit leaves nothing in the store."""
        fit, trial = proposal.fit, proposal.trial
        study = self._studies[proposal.search.id]
        result = TrialReader(self._store, proposal.plan, self._patients).read_fit(proposal.plan.trials[0])
        select = self._planner.spec.select
        value = result.metrics.get(f"val_{select}", math.nan)
        if record := self._store.record(fit.key):
            for row in record.history:
                self.observe(proposal, row)  # A cached fit's curve still sets the bar for the others.
        trial.set_user_attr("steps", proposal.steps)
        if math.isfinite(value):
            study.tell(trial, value)
        elif proposal.stopped and result.status != "finished":
            study.tell(trial, state=TrialState.PRUNED)
        else:
            trial.set_user_attr("error", result.error or f"its validation {select} is undefined")
            study.tell(trial, state=TrialState.FAIL)
        self._store.drop_unfinished(fit.key)
        self._publish(proposal)

    def conclude(self) -> None:
        importances = {search.id: _importances(self._studies[search.id], search.budget) for search in self._searches}
        self._save(importances)

    def _frozen(self, proposal: Proposal) -> FrozenTrial:
        return self._studies[proposal.search.id].get_trials(deepcopy=False)[proposal.trial.number]

    def _publish(self, proposal: Proposal) -> None:
        self._note(proposal.search, self._frozen(proposal))
        self._save({})

    def _save(self, importances: dict[str, dict[str, float]]) -> None:
        attempts = list(self._attempts.values())
        Journal(attempts=attempts, earlier=self._earlier, importances=importances).save(self._folder)

    def _note(self, search: CellSearch, trial: FrozenTrial) -> None:
        self._attempts[search.id, trial.number] = attempt_of(search, trial)


def _importances(study: optuna.Study, budget: int) -> dict[str, float]:
    """Stopped trials count with the score that they reached: they are most of the evidence on what is bad."""
    scored = optuna.create_study(direction="maximize")
    for trial in study.trials[:budget]:
        if trial.value is not None:
            scored.add_trial(
                optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
            )
    if len({trial.value for trial in scored.trials}) < 3:
        return {}
    return {name: float(share) for name, share in optuna.importance.get_param_importances(scored).items()}
