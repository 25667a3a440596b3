"""Carries out a plan: Ray Tune trains and MLflow mirrors, each in a process of its own, while this one watches."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from study.analysis.files import write_inputs, write_results, write_trials
from study.analysis.results import Results, collect_results
from study.atomic import sweep
from study.console.display import Display
from study.errors import StudyError
from study.execution.launch import Trainer, find_address, training
from study.execution.shipping import methods_of
from study.fit import recipe_of
from study.folder import SEARCH_PLAN, StudyFolder
from study.plan import Plan
from study.planner import Planner
from study.progress import Watcher
from study.remote import Unreachable
from study.search.arms import Arm
from study.tracking.launch import mirroring
from trainables import Task
from trainables.parallel import check_parallel
from trainables.registry import load_method

_TRAIN = "study.execution.queue:train_keys"


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    planner: Planner
    folder: StudyFolder
    arms: Sequence[Arm] = ()

    def watcher(self) -> Watcher:
        watcher = Watcher(self.folder.output.store, self.plan.fits)
        watcher.poll()
        return watcher

    def save(self) -> None:
        """Make this the plan that other commands and the mirror read."""
        write_inputs(self.folder, self.planner.datasets[None], self.planner.splits)
        self.folder.save_plan(self.plan)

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
        fits = (self.plan.fits[key] for key in keys)
        for fit in {(fit.method, repr(fit.params), fit.workers): fit for fit in fits}.values():
            method = load_method(fit.method)
            try:
                (config := method.Config(**fit.params)).check()
                if fit.workers > 1:
                    check_parallel(method(config, Task(**fit.task)), fit.workers)
            except ValueError as error:
                raise StudyError(f"For {fit.name}, {error}{'' if str(error).endswith('?') else '.'}") from None


class Session:
    """One run's hold on a study: its console, and a Ray that starts when first needed."""

    def __init__(self, prepared: Prepared, display: Display, address: str | None, stack: ExitStack) -> None:
        self.display = display
        self._folder, self._address, self._stack = prepared.folder, address, stack
        self._methods = methods_of(prepared.plan.spec)
        self._trainer: Trainer | None = None

    @property
    def trainer(self) -> Trainer:
        return self._trainer or self._start_ray()

    def _start_ray(self) -> Trainer:
        self._trainer = self._stack.enter_context(training(self._folder, self._address, self._methods))
        return self._trainer

    def ready(self, prepared: Prepared, keys: list[str]) -> None:
        """Put all that the fits `keys` need into the store."""
        plan, store = prepared.plan, self._folder.output.store
        prepared.check(keys)
        if keys and not self._trainer:
            self._start_ray()  # It starts while the rest is done.
        for start in {plan.fits[key].start for key in keys} & set(prepared.planner.downloads):
            prepared.planner.downloads[str(start)].fetch(store, self.display.say)
        store.share_pixels({plan.fits[key].pixels for key in keys})
        for key in store.keys("progress") & set(keys):
            store.delete("progress", key)  # An earlier failure is tried again.

    def train(self, prepared: Prepared, keys: list[str]) -> None:
        self.ready(prepared, keys)
        if keys:
            self.trainer.submit(_TRAIN, prepared.plan, keys=keys)
            self._watch(prepared, keys)

    def complete(self, prepared: Prepared) -> Results:
        """Train what the plan lacks, and write its results."""
        plan, folder = prepared.plan, self._folder
        watcher = _sound_fits(prepared)
        missing = [key for key, state in watcher.states.items() if state.status != "finished"]
        self.ready(prepared, missing)
        self.display.introduce(plan, prepared.counts(watcher))
        if missing:
            self.trainer.submit(_TRAIN, plan, keys=missing)
        prepared.save()
        (folder.path / SEARCH_PLAN).unlink(missing_ok=True)
        with mirroring(folder, self.display.say, live=bool(missing)):
            try:
                if missing:
                    folder.publish()
                    self._watch(prepared, missing)
            finally:
                self._stack.close()  # Training ends before the mirror says that it has.
                self._trainer = None
            _tidy(prepared)
            results = collect_results(folder, plan)
            write_results(folder, results)
        write_trials(folder, results)
        folder.publish()
        self.display.conclude(results)
        return results

    def _watch(self, prepared: Prepared, keys: list[str]) -> None:
        watcher, pause = prepared.watcher(), 2 if self._folder.output.url else 0.2 + len(keys) / 5000
        with self.display.following(prepared.plan, watcher) as refresh:
            is_busy = True
            while is_busy and not all(watcher.states[key].ended for key in keys):
                time.sleep(pause)
                is_busy = self.trainer.busy()
                with suppress(Unreachable):  # If it lasts, the driver says so.
                    refresh(watcher.poll(), self.trainer.resources)


@contextmanager
def open_session(prepared: Prepared, quiet: bool, address: str | None = None) -> Iterator[Session]:
    folder, display = prepared.folder, Display(prepared.folder, quiet)
    address = find_address(address)
    waiting = f"Waiting for another run of {folder.name} in this output folder to end."
    with folder.running(lambda: display.say(waiting)), ExitStack() as stack:
        if not (folder.path / "plan.json").exists():
            folder.fetch()  # A search begun on another machine goes on from its journal.
        folder.output.store.sweep()
        sweep(folder.path)
        yield Session(prepared, display, address, stack)


def _sound_fits(prepared: Prepared) -> Watcher:
    """A fit whose weights are lost is trained again. Sizes tell; weights that are about to be used are read."""
    store, fits, watcher = prepared.folder.output.store, prepared.plan.fits, prepared.watcher()
    finished = set(watcher.with_status("finished"))
    for key in {fit.start for fit in fits.values() if fit.key not in finished} & finished:
        store.read("weights", str(key))
    sizes = store.sizes("weights")
    lost = [key for key in finished if watcher.states[key].facts["weights_bytes"] != sizes.get(key)]
    for key in lost:
        store.delete("records", key)
    return _sound_fits(prepared) if lost else watcher


def _tidy(prepared: Prepared) -> None:
    """Finished fits keep only their chosen weights, even if their worker was killed as it ended."""
    store = prepared.folder.output.store
    store.sweep()
    for kind in ("checkpoints", "progress"):
        for key in store.keys(kind) & set(prepared.plan.fits):
            if store.read("records", key):
                store.delete(kind, key)
