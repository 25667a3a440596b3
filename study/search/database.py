"""Optuna's database of a search. Whatever it has lost is put back from the journal."""

import contextlib
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from study.config.sections import Range
from study.search.cell_search import CellSearch
from study.search.journal import Attempt
from study.store.output import sqlite_uri

_STATES = {
    "running": TrialState.RUNNING,
    "finished": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_STATUS = {state: status for status, state in _STATES.items()} | {TrialState.WAITING: "running"}

Space = Mapping[str, Range | list[Any]]


def open_database(path: Path) -> optuna.storages.BaseStorage:
    """One that cannot be read from end to end is replaced by an empty one."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return _read_whole(path)
    except Exception:  # The kind of error depends on which byte is wrong.
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        return _read_whole(path)


def _read_whole(path: Path) -> optuna.storages.BaseStorage:
    with contextlib.closing(sqlite3.connect(path)) as connection:
        if connection.execute("PRAGMA integrity_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError(f"{path} is damaged")
    storage = optuna.storages.RDBStorage(sqlite_uri(path))
    for name in optuna.get_all_study_names(storage):
        optuna.load_study(study_name=name, storage=storage).get_trials(deepcopy=False)
    return storage


def open_study(
    storage: optuna.storages.BaseStorage, search: CellSearch, space: Space, journalled: Sequence[Attempt]
) -> optuna.Study:
    """The cell's study, in which the trials that failed or were left open wait to be proposed again.

    Optuna cannot reopen a failed trial, so the study is then written anew. The journal outlives a kill meanwhile.
    """
    name = f"{search.point.name} ({search.id})"
    study = optuna.create_study(study_name=name, storage=storage, direction="maximize", load_if_exists=True)
    stored = study.trials
    trials = {trial.number: trial for trial in stored}
    for attempt in journalled:
        known = trials.get(attempt.number)
        if known is None or (_has_result(attempt) and not _has_result(attempt_of(search, known))):
            trials[attempt.number] = _trial_of(attempt, space)
    wanted = [_reopened(trial) if number < search.budget else trial for number, trial in sorted(trials.items())]
    if wanted != stored:
        optuna.delete_study(study_name=name, storage=storage)
        study = optuna.create_study(study_name=name, storage=storage, direction="maximize")
        study.add_trials(wanted)
    return study


def _distribution_of(dimension: Range | list[Any], is_whole: bool) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if is_whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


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
        seconds=trial.user_attrs.get("seconds", trial.duration.total_seconds() if trial.duration else 0),
        error=trial.user_attrs.get("error"),
        curve=trial.intermediate_values,
        optuna=trial.system_attrs,
    )


def _has_result(attempt: Attempt) -> bool:
    return attempt.status in ("finished", "stopped")


def _trial_of(attempt: Attempt, space: Space) -> FrozenTrial:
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


def _reopened(trial: FrozenTrial) -> FrozenTrial:
    """It keeps its values. One that was left open keeps its curve too, since it goes on from its checkpoint."""
    if trial.state in (TrialState.COMPLETE, TrialState.PRUNED):
        return trial
    goes_on = trial.state != TrialState.FAIL
    return optuna.create_trial(
        state=TrialState.WAITING,
        params=trial.params,
        distributions=trial.distributions,
        user_attrs={
            name: trial.user_attrs[name] for name in ("fit", "history") if name in trial.user_attrs and goes_on
        },
        system_attrs=trial.system_attrs if goes_on else {},
        intermediate_values=trial.intermediate_values if goes_on else {},
    )
