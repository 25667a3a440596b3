"""The search that comes before a study's cells, as the command's process sees it."""

import time

from study.errors import StudyError
from study.execution.messages import Search
from study.plan.planned import PlannedStudy
from study.runner.session import Session
from study.search.cell_search import CellSearch, cell_searches, is_complete
from study.search.journal import Attempt, Journal
from study.search.space import probes
from study.search.tables import write_search_tables
from study.store.output import PLAN, SEARCH_PLAN
from study.tracking.mirror_client import mirroring

_POLL_SECONDS = 0.3


def run_search_phase(planned: PlannedStudy, session: Session) -> None:
    """Spend what is left of the search's budget, retry the proposals that failed before, and write its tables."""
    searches = cell_searches(planned.planner)
    journal = Journal.load(planned.folder)
    if not is_complete(searches, journal) or _failed(searches, journal):
        _search(_prepare(planned, session), searches, session)
        journal = Journal.load(planned.folder)
    if not is_complete(searches, journal):
        raise StudyError("The search ended before all its trials had. The same command goes on from here.")
    for search in searches:
        if failed := _failed([search], journal):
            counts = f"{len(failed)} of {search.budget} proposals failed"
            session.display.say(f"{search.point.name}: {counts}, and the next run tries them again.")
    write_search_tables(planned.planner, searches)


def _failed(searches: list[CellSearch], journal: Journal) -> list[Attempt]:
    return [a for search in searches for a in journal.ended(search.id, search.budget) if a.status == "failed"]


def _prepare(planned: PlannedStudy, session: Session) -> PlannedStudy:
    """Put into the store what any proposal may need, pretrainings included. Returns a plan that needs all of it."""
    planner, folder = planned.planner, planned.folder
    points = [probe for point in planner.points for probe in probes(point, planner.spec)]
    probed = PlannedStudy(planner.plan(points, repeats=1), planner)
    fits = probed.plan.fits
    session.start_ray()
    probed.make_ready(list(fits), session.display.say)
    if not (folder.path / PLAN).exists():
        planned.save()
    probed.plan.save(folder, SEARCH_PLAN)
    awaited = {fit.start for fit in fits.values() if fit.awaits}
    if keys := [key for key in probed.watcher().unfinished() if key in awaited]:
        only = {"fits": {key: fits[key] for key in keys}, "cells": {}, "trials": []}
        pretrainings = PlannedStudy(probed.plan.model_copy(update=only), planner)
        session.start_training(pretrainings, keys)
        session.wait_for(pretrainings, keys)
    return probed


def _search(probed: PlannedStudy, searches: list[CellSearch], session: Session) -> None:
    folder, plan, say = probed.folder, probed.plan, session.display.say

    def ended() -> list[Attempt]:
        journal = Journal.load(folder)
        return [attempt for search in searches for attempt in journal.ended(search.id, search.budget)]

    journal = Journal.load(folder)
    journal.reopen(_failed(searches, journal)).save(folder)
    shown = {attempt.id for attempt in ended()}
    budget = sum(search.budget for search in searches)
    say(f"Search{' on SYNTHETIC data' if plan.synthetic else ''}: {budget - len(shown)} of {budget} trials to go")
    with mirroring(folder, say, search=True):
        driver = session.start_ray()
        driver.submit(Search(plan, probed.planner))
        is_busy = True
        while is_busy:
            time.sleep(_POLL_SECONDS)
            is_busy = driver.busy()
            for attempt in (attempt for attempt in ended() if attempt.id not in shown):
                shown.add(attempt.id)
                outcome = attempt.error or f"val {plan.spec.select} {attempt.value:.3f}"
                say(f"[{len(shown)}/{budget}] {attempt.arm} {attempt.status}, {outcome}: {_text(attempt.params)}")


def _text(params: dict[str, object]) -> str:
    values = (
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in params.items()
    )
    return ", ".join(values) or "nothing to search"
