"""Optuna's side of a search: TPE proposes, and ASHA stops the weak. Both see validation scores alone."""

import math
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from study.analysis.trials import TrialReader
from study.fit import Fit
from study.folder import StudyFolder, sqlite_uri
from study.plan import Plan
from study.planner import Planner
from study.search.arms import Arm
from study.search.journal import Attempt, Journal
from study.search.space import propose
from study.search.spec import Range

# A trial must be in the best third of its arm after 12% of its steps, and again after 36%.
_FIRST_RUNG_PERCENT, _KEEP_ONE_IN = 12, 3
_RANDOM_TRIALS = 6
_STATUS = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "finished",
    TrialState.PRUNED: "stopped",
    TrialState.FAIL: "failed",
}


@dataclass
class Proposal:
    """`plan` holds its one trial, on the first repeat."""

    arm: Arm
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
    """One Optuna study an arm, in the study's `optuna.db`. Trials that a killed run left open come first."""

    def __init__(self, folder: StudyFolder, planner: Planner, arms: list[Arm]) -> None:
        self._folder, self._planner, self._store = folder, planner, folder.output.store
        self._arms = [arm for arm in arms if arm.budget]
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = optuna.storages.RDBStorage(sqlite_uri(folder.path / "optuna.db"))
        self._studies = {arm.id: self._open(arm, storage) for arm in self._arms}
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._left_open: list[tuple[Arm, optuna.Trial]] = []
        for arm in self._arms:
            study = self._studies[arm.id]
            study_id = storage.get_study_id_from_name(study.study_name)
            for trial in study.trials:
                self._note(arm, trial)
                if trial.state == TrialState.RUNNING and trial.number < arm.budget:
                    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
                    self._left_open.append((arm, optuna.Trial(study, trial_id)))

    def _open(self, arm: Arm, storage: optuna.storages.BaseStorage) -> optuna.Study:
        spec = self._planner.spec
        assert spec.search
        asha = optuna.pruners.SuccessiveHalvingPruner(_FIRST_RUNG_PERCENT, _KEEP_ONE_IN)
        study = optuna.create_study(
            study_name=f"{arm.point.name} ({arm.id})",
            storage=storage,
            direction="maximize",
            pruner=asha if spec.search.stop_early else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        # With the first seed again, a resumed search would repeat its first proposals.
        seed = (spec.seed + 1_000_003 * len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        return study

    def ask(self) -> Proposal | None:
        """For the arm that has had the fewest; None once every budget is spent."""
        if self._left_open:
            arm, trial = self._left_open.pop(0)
        else:
            asked = {arm.id: sum(search == arm.id for search, _ in self._attempts) for arm in self._arms}
            unspent = [arm for arm in self._arms if asked[arm.id] < arm.budget]
            if not unspent:
                return None
            arm = min(unspent, key=lambda arm: asked[arm.id])
            trial = self._studies[arm.id].ask()

        def choose(name: str, dimension: Range | list[Any], is_whole: bool) -> Any:
            if not isinstance(dimension, Range):
                return trial.suggest_categorical(name, dimension)
            if is_whole:
                return trial.suggest_int(name, int(dimension.low), int(dimension.high), log=dimension.log)
            return trial.suggest_float(name, dimension.low, dimension.high, log=dimension.log)

        spec = self._planner.spec
        point = arm.point.having(propose(arm.point, spec, choose), spec)
        proposal = Proposal(arm, trial, self._planner.fresh().plan(self._folder.name, [point], False, repeats=1))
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
        fit, trial, study = proposal.fit, proposal.trial, self._studies[proposal.arm.id]
        result = TrialReader(self._store, proposal.plan).read(proposal.plan.trials[0])
        value = result.metrics.get(f"val_{fit.select}", math.nan)
        if record := self._store.read("records", fit.key):
            for row in record.facts["history"]:
                self.observe(proposal, row)  # A cached fit's curve still sets the bar for the others.
        trial.set_user_attr("steps", proposal.steps)
        if math.isfinite(value):
            study.tell(trial, value)
        elif proposal.stopped and result.status != "finished":
            study.tell(trial, state=TrialState.PRUNED)
        else:
            trial.set_user_attr("error", result.facts.get("error", f"its validation {fit.select} is undefined"))
            study.tell(trial, state=TrialState.FAIL)
        self._store.delete("checkpoints", fit.key)
        self._store.delete("progress", fit.key)
        self._publish(proposal)

    def conclude(self) -> None:
        importances = {arm.id: _importances(self._studies[arm.id], arm.budget) for arm in self._arms}
        Journal(attempts=list(self._attempts.values()), importances=importances).save(self._folder)

    def _frozen(self, proposal: Proposal) -> FrozenTrial:
        return self._studies[proposal.arm.id].get_trials(deepcopy=False)[proposal.trial.number]

    def _publish(self, proposal: Proposal) -> None:
        self._note(proposal.arm, self._frozen(proposal))
        Journal(attempts=list(self._attempts.values())).save(self._folder)

    def _note(self, arm: Arm, trial: FrozenTrial) -> None:
        self._attempts[arm.id, trial.number] = Attempt(
            search=arm.id,
            arm=arm.point.name,
            number=trial.number,
            status=_STATUS[trial.state],  # type: ignore[arg-type]
            params=trial.params,
            fit=trial.user_attrs.get("fit", ""),
            value=trial.value,
            history=trial.user_attrs.get("history", []),
            steps=trial.user_attrs.get("steps", 0),
            seconds=trial.duration.total_seconds() if trial.duration else 0,
            error=trial.user_attrs.get("error"),
        )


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
