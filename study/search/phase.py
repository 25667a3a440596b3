"""The search that goes ahead of a study's cells, as the command's own process sees it."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from study.analysis.frames import typed
from study.atomic import replacing
from study.folder import SEARCH_PLAN, StudyFolder
from study.runner import Prepared, Session
from study.search.arms import Arm, is_complete
from study.search.journal import Attempt, Journal
from study.search.space import probes
from study.spec import StudySpec
from study.tracking.launch import mirroring

if TYPE_CHECKING:
    from study.api import Study

_POLL_SECONDS = 0.3


def search_first(study: "Study", prepared: Prepared, session: Session) -> None:
    """Spend what is left of the search's budget, and write its tables."""
    folder, arms = study.folder, prepared.arms
    if not is_complete(arms, Journal.load(folder)):
        _search(study, prepared, session)
    _write_tables(folder, Journal.load(folder), arms, study.spec)


def _search(study: "Study", prepared: Prepared, session: Session) -> None:
    folder, select, say = study.folder, study.spec.select, session.display.say
    arms, planner = prepared.arms, prepared.planner.fresh()
    points = [probe for arm in arms for probe in probes(arm.point, study.spec)]
    needs = Prepared(planner.plan(folder.name, points, study.demo, repeats=1), planner, folder)
    fits = needs.plan.fits
    needs.check(list(fits))
    if not (folder.path / "plan.json").exists():
        prepared.save()
    folder.save_plan(needs.plan, SEARCH_PLAN)
    awaited = {fit.start for fit in fits.values() if fit.awaits} - set(needs.watcher().with_status("finished"))
    if pretrainings := {key: fit for key, fit in fits.items() if key in awaited}:
        plan = needs.plan.model_copy(update={"fits": pretrainings, "cells": {}, "trials": []})
        session.train(Prepared(plan, planner, folder), list(pretrainings))
    session.ready(needs, list(fits))

    def ended() -> list[Attempt]:
        journal = Journal.load(folder)
        return [attempt for arm in arms for attempt in journal.ended(arm.id, arm.budget)]

    told, budget = {attempt.id for attempt in ended()}, sum(arm.budget for arm in arms)
    say(f"Search{' on SYNTHETIC data' * study.demo}: {budget - len(told)} of {budget} trials to go")
    data = None if study.data is None else str(study.data)
    with mirroring(folder, say, mirror="study.tracking.search:SearchMirror"):
        session.trainer.submit("study.execution.search:run_search", needs.plan, file=str(study.file), data=data)
        busy = True
        while busy:
            time.sleep(_POLL_SECONDS)
            busy = session.trainer.busy()
            for attempt in (attempt for attempt in ended() if attempt.id not in told):
                told.add(attempt.id)
                outcome = attempt.error or f"val {select} {attempt.value:.3f}"
                say(f"[{len(told)}/{budget}] {attempt.arm} {attempt.status}, {outcome}: {_text(attempt.params)}")


def _text(params: dict[str, object]) -> str:
    values = (
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in params.items()
    )
    return ", ".join(values) or "nothing to search"


def _write_tables(folder: StudyFolder, journal: Journal, arms: Sequence[Arm], spec: StudySpec) -> None:
    """A trial's row has all its parameters, since a default can follow from a proposal."""
    trials = [
        {"trial": a.id, "arm": a.arm, "number": a.number, "status": a.status}
        | arm.point.having(a.params, spec).resolved.params
        | {f"val_{spec.select}": a.value, "steps_trained": a.steps, "seconds": a.seconds, "error": a.error}
        for arm in arms
        for a in journal.ended(arm.id, arm.budget)
    ]
    shares = [(arm.point.name, *share) for arm in arms for share in journal.importances.get(arm.id, {}).items()]
    tables = {
        "search": typed(trials) if trials else pd.DataFrame(columns=["trial", "arm", "number", "status"]),
        "search_importances": pd.DataFrame(shares, columns=["arm", "parameter", "importance"]),
    }
    for name, table in tables.items():
        with replacing(folder.path / f"{name}.parquet") as path:
            table.to_parquet(path, index=False)
