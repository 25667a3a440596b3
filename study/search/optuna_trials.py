"""Turns the journal's attempts into Optuna's trials, and back."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from study.config.sections import Range
from study.search.cell_search import CellSearch
from study.search.journal import Attempt

_STATES = {
    "running": TrialState.WAITING,
    "finished": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_STATUS = {state: status for status, state in _STATES.items()} | {TrialState.RUNNING: "running"}

Space = Mapping[str, Range | list[Any]]


def attempt_of(search: CellSearch, trial: FrozenTrial) -> Attempt:
    return Attempt(
        search=search.id,
        arm=search.point.name,
        number=trial.number,
        status=_STATUS[trial.state],  # type: ignore[arg-type]
        params=trial.params,
        fit=trial.user_attrs.get("fit", ""),
        value=trial.value,
        history=trial.user_attrs.get("history", []),
        steps=trial.user_attrs.get("steps", 0),
        seconds=trial.user_attrs.get("seconds") or (trial.duration.total_seconds() if trial.duration else 0),
        error=trial.user_attrs.get("error"),
        curve=trial.intermediate_values,
        optuna=trial.system_attrs,
    )


def trial_of(attempt: Attempt, space: Space) -> FrozenTrial:
    """One that was left open waits to be proposed again, with its values and its curve."""
    params = attempt.params
    return optuna.create_trial(
        state=_STATES[attempt.status],
        value=attempt.value,
        params=params,
        distributions={name: _distribution_of(space[name], isinstance(params[name], int)) for name in params},
        user_attrs={name: getattr(attempt, name) for name in ("fit", "history", "steps", "seconds", "error")},
        system_attrs=attempt.optuna,
        intermediate_values=attempt.curve,
    )


def _distribution_of(dimension: Range | list[Any], is_whole: bool) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if is_whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
