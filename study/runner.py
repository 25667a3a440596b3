"""Carries out a plan: Ray Tune trains and MLflow mirrors, each in a process of its own, while this one watches."""

import time
from dataclasses import dataclass

from filelock import FileLock, Timeout

from study.analysis.files import write_inputs, write_results, write_trials
from study.analysis.results import Results, collect_results
from study.console.display import Display
from study.errors import StudyError
from study.execution.launch import training
from study.fit import recipe_of
from study.folder import StudyFolder
from study.plan import Plan
from study.planner import Planner
from study.progress import Watcher
from study.tracking.launch import mirroring
from trainables.registry import load_method

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    planner: Planner
    folder: StudyFolder

    def watcher(self) -> Watcher:
        watcher = Watcher(self.folder.output.store, self.plan.fits)
        watcher.poll()
        return watcher

    def counts(self, watcher: Watcher) -> dict[str, int]:
        """`stale` counts the missing fits that the store has from other training code."""
        cached = set(watcher.with_status("finished"))
        recipes = {recipe_of(key) for key in self.folder.output.store.keys("records") - set(self.plan.fits)}
        return {
            "cells": len(self.plan.cells),
            "trials": len(self.plan.trials),
            "fits": len(self.plan.fits),
            "cached": len(cached),
            "stale": sum(recipe_of(key) in recipes for key in self.plan.fits if key not in cached),
        }

    def check(self, keys: list[str]) -> None:
        """Refuse now whatever would fail these fits later."""
        for fit in (self.plan.fits[key] for key in keys):
            try:
                load_method(fit.method).Config(**fit.params).check()
            except ValueError as error:
                raise StudyError(f"For {fit.name}, {error}{'' if str(error).endswith('?') else '.'}") from None


def run_study(prepared: Prepared, quiet: bool) -> Results:
    plan, folder = prepared.plan, prepared.folder
    display = Display(plan, folder, quiet)
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        display.say(f"Waiting for another run of {plan.name} in this output folder to end.")
        lock.acquire()
    try:
        return _run(prepared, display)
    finally:
        lock.release()


def _run(prepared: Prepared, display: Display) -> Results:
    plan, folder, store = prepared.plan, prepared.folder, prepared.folder.output.store
    watcher = prepared.watcher()
    missing = [key for key, state in watcher.states.items() if state.status != "finished"]
    prepared.check(missing)
    for start in {plan.fits[key].start for key in missing} & set(prepared.planner.downloads):
        prepared.planner.downloads[str(start)].fetch(store)
    display.introduce(prepared.counts(watcher))

    for key in missing:
        store.delete("progress", key)  # An earlier failure is tried again.
    watcher = prepared.watcher() if missing else watcher
    folder.save_plan(plan)
    write_inputs(folder, prepared.planner.datasets[None], prepared.planner.splits)
    with mirroring(folder, display.say):
        if missing:
            with training(folder, missing) as trainer, display.following(watcher) as refresh:
                while not all(state.ended for state in watcher.states.values()):
                    time.sleep(_POLL_SECONDS)
                    trainer.check()
                    refresh(watcher.poll(), trainer.resources())
        results = collect_results(folder, plan)
        write_results(folder, results)
    write_trials(folder, results)
    display.conclude(results)
    return results
